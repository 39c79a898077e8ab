"""What a user can choose about scoring, apart from how the model samples."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from bibridge.modalities.picture.square import ImageCodec
from bibridge.runtime.errors import (
    BibridgeError,
    require_between,
    require_choice,
    require_count,
    warn,
)
from bibridge.runtime.limits import Limit, require_amount, require_within
from bibridge.tasks.captions.scoring import defaults
from bibridge.tasks.captions.scoring.panel import JudgeChoices, judge_names

_CHOICES = {"split": ("test", "validation", "train", "all"), "reference": ("originals", "reconstructions")}


_PAPER_IMAGE_SIZE = 256


@dataclass(frozen=True)
class Outside:
    """What concerns other models' samples."""

    paths: dict[str, Path]
    """Of their "images" and "captions", where those are to be scored."""
    image_size: int | None
    export: Path | None
    """The folder to write the rows to, for such models to work from."""
    encoding: str | None = None
    """Of the table of captions."""

    def size_beside(self, codec: ImageCodec | None) -> int:
        """Of the images that are scored or exported. `codec` is our own model's."""
        if self.image_size is None:
            return codec.size if codec else _PAPER_IMAGE_SIZE
        require_amount(Limit.IMAGE_SIZE, "image_size", self.image_size)
        if codec and codec.size != self.image_size and self.export is None:
            raise BibridgeError(
                f"A model is scored at its own size, {codec.size} pixels. Leave out --image-size."
            )
        return self.image_size


@dataclass(frozen=True)
class CaptionScoreOptions:
    split: str
    samples: int
    gallery: int
    reference: str
    judges: Mapping[str, str | None]
    dino_size: int
    sources: int
    variations: int
    strengths: tuple[float, ...]
    path_steps: int | None
    outside: Outside

    @classmethod
    def of(
        cls,
        split: str,
        *,
        samples: int = defaults.SAMPLES,
        gallery: int = defaults.GALLERY,
        reference: str = "originals",
        judge: JudgeChoices = (),
        dino_size: int = defaults.DINO_SIZE,
        sources: int = defaults.SOURCES,
        variations: int = defaults.VARIATIONS,
        strength: float | Iterable[float] = (),
        path_steps: int | None = None,
        images: str | Path | None = None,
        captions: str | Path | None = None,
        image_size: int | None = None,
        export: str | Path | None = None,
    ) -> Self:
        given = {"images": images, "captions": captions}
        paths = {kind: Path(path).expanduser() for kind, path in given.items() if path is not None}
        outside = Outside(paths, image_size, None if export is None else Path(export).expanduser())
        judges, strength = (
            judge_names(judge),
            tuple(strength) if isinstance(strength, Iterable) else (strength,),
        )
        rows = (split, samples, gallery, reference, judges, dino_size)
        if not sources and (strength or path_steps or variations != defaults.VARIATIONS):
            warn("--sources 0 makes no round trips, so --strength, --variations and --path-steps do nothing.")
        if dino_size != defaults.DINO_SIZE and not judges["dino"]:
            warn("The dino judge is switched off, so --dino-size does nothing.")
        return cls(*rows, sources, variations, strength_ladder(strength), path_steps, outside)

    def __post_init__(self) -> None:
        for name, choices in _CHOICES.items():
            require_choice(name, getattr(self, name), choices)
        for name, least in {
            "samples": 1,
            "gallery": 0,
            "dino_size": 1,
            "sources": 0,
            "variations": 2,
        }.items():
            require_count(name, getattr(self, name), least)
        require_within(Limit.IMAGE_SIZE, "dino_size", self.dino_size)
        require_within(Limit.COUNT, "variations", self.variations)
        if self.path_steps is not None:
            require_amount(Limit.SAMPLING_STEPS, "path_steps", self.path_steps)


def strength_ladder(strengths: float | Iterable[float]) -> tuple[float, ...]:
    """In order, and from 0, where a round trip loses only what the codec does."""
    chosen = list(strengths) if isinstance(strengths, Iterable) else [strengths]
    for strength in chosen:
        require_between("strength", strength, 0, 1)
    return tuple(sorted({0.0, *map(float, chosen or defaults.STRENGTHS)}))

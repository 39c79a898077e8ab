"""What a user can choose about scoring, apart from how the model samples."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bibridge.data.sources import SPLITS
from bibridge.modalities.picture.square import ImageCodec
from bibridge.runtime.errors import BibridgeError, require_between, require_choice, require_count, warn
from bibridge.runtime.limits import Limit, require_amount
from bibridge.tasks.captions.scoring import defaults
from bibridge.tasks.captions.scoring.panel import JudgeChoices, judge_names

_PAPER_IMAGE_SIZE = 256
_RECORDED = ("split", "samples", "gallery", "reference", "dino_size", "sources", "variations", "path_steps")


@dataclass
class CaptionScoreOptions:
    """The flags of `evaluate` of the same names."""

    split: str
    samples: int = defaults.SAMPLES
    gallery: int = defaults.GALLERY
    reference: str = "originals"
    judge: JudgeChoices = ()
    dino_size: int = defaults.DINO_SIZE
    sources: int = defaults.SOURCES
    variations: int = defaults.VARIATIONS
    strength: float | Iterable[float] = ()
    path_steps: int | None = None
    images: str | Path | None = None
    captions: str | Path | None = None
    image_size: int | None = None
    export: str | Path | None = None

    def __post_init__(self) -> None:
        require_choice("split", self.split, (*SPLITS, "all"))
        require_choice("reference", self.reference, ("originals", "reconstructions"))
        for name, least in {"samples": 1, "gallery": 0, "sources": 0}.items():
            require_count(name, getattr(self, name), least)
        require_amount(Limit.IMAGE_SIZE, "dino_size", self.dino_size)
        require_amount(Limit.COUNT, "variations", self.variations, least=2)
        if self.path_steps is not None:
            require_amount(Limit.SAMPLING_STEPS, "path_steps", self.path_steps)
        chosen = list(self.strength) if isinstance(self.strength, Iterable) else [self.strength]
        for strength in chosen:
            require_between("strength", strength, 0, 1)
        # From 0, where a round trip loses only what the codec does.
        self.strengths = sorted({0.0, *map(float, chosen or defaults.STRENGTHS)})
        self.judges = judge_names(self.judge)
        if not self.sources and (chosen or self.path_steps or self.variations != defaults.VARIATIONS):
            warn("--sources 0 makes no round trips, so --strength, --variations and --path-steps do nothing.")
        if self.dino_size != defaults.DINO_SIZE and not self.judges["dino"]:
            warn("The dino judge is switched off, so --dino-size does nothing.")

    def recorded(self) -> dict[str, Any]:
        """For the report."""
        return {name: getattr(self, name) for name in (*_RECORDED, "strengths")}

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

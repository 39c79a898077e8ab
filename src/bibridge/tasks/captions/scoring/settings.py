"""What a user can choose about scoring, apart from how the model samples."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from numbers import Real

from bibridge.runtime.errors import BibridgeError, did_you_mean
from bibridge.sampling.sampling import require_count
from bibridge.tasks.captions.scoring.defaults import STRENGTHS

_CHOICES = {"split": ("test", "validation", "train", "all"), "reference": ("originals", "reconstructions")}


@dataclass(frozen=True)
class ScoreSettings:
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

    def __post_init__(self) -> None:
        for name, choices in _CHOICES.items():
            if (value := getattr(self, name)) not in choices:
                raise BibridgeError(f"There is no {name} {value!r}. {did_you_mean(str(value), choices)}")
        for name, least in {
            "samples": 1,
            "gallery": 0,
            "dino_size": 1,
            "sources": 0,
            "variations": 2,
        }.items():
            require_count(name, getattr(self, name), least)
        if self.path_steps is not None:
            require_count("path_steps", self.path_steps)


def strength_ladder(strengths: float | Iterable[float]) -> tuple[float, ...]:
    """In order, and from 0, where a round trip loses only what the codec does."""
    chosen = list(strengths) if isinstance(strengths, Iterable) else [strengths]
    for strength in chosen:
        if not isinstance(strength, Real) or not 0 <= strength <= 1:
            raise BibridgeError(f"strength must be between 0 and 1, not {strength!r}.")
    return tuple(sorted({0.0, *map(float, chosen or STRENGTHS)}))

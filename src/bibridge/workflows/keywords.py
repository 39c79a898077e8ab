"""The keywords that the workflows pass on to a task. Each is a flag too, which `cli/options.py` explains."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, TypedDict


class CaptionKeywords(TypedDict, total=False):
    image_column: str | None
    text_column: str | None
    image_root: str | Path | None
    encoding: str | None


class DataKeywords(CaptionKeywords, total=False):
    """How to read the data. A task takes those in its `flags`, and the others are refused."""

    source: Any
    target: Any
    side_by_side: bool | None
    pages: str | None
    id_column: str | None
    decimal: str | None
    header: bool | None
    time_key: str | None
    from_time: str | float | None
    to_time: str | float | None
    times: str | Iterable[str | float] | None
    clone_key: str | None
    within: str | None
    growth: str | None
    label_key: str | None
    rep: str | None
    condition_key: str | None
    control: str | float | None
    condition_features: Any


class ScoringKeywords(DataKeywords, total=False):
    """A task takes those of its `score_options`."""

    samples: int | None
    gallery: int | None
    reference: str | None
    judge: Mapping[str, Any] | Iterable[str] | None
    dino_size: int | None
    sources: int | None
    variations: int | None
    strength: float | Iterable[float] | None
    path_steps: int | None
    protocol: str | None
    count: int | None
    leave_out: str | float | None

"""Saying when a picture is far from all that a model knows."""

from torch import Tensor

from bibridge.catalogue.settings import CompactSettings
from bibridge.catalogue.variations import CatalogueSampling
from bibridge.core.direction import Direction
from bibridge.model.bridge_model import BridgeModel
from bibridge.runtime.errors import warn
from bibridge.sampling.sampling import Sampling

_READINGS = 6
_SUGGESTIONS = 3
_STRENGTH = 0.3
_MOST_WARNINGS = 5


def novelty(model: BridgeModel, pictures: Tensor) -> Tensor:
    """(B,): the mean squared distance from each endpoint to what the model draws of its own reading of it."""
    sampling = Sampling.of(model, sampler=model.config.sampling.sampler, steps=2)
    captions = model.x0.decode(sampling.cross(pictures, Direction.REVERSE))
    redrawn = sampling.cross(model.x0.encode(captions), Direction.FORWARD)
    return (redrawn - pictures).square().flatten(1).mean(1)


def warn_of_novel_pictures(model: BridgeModel, pictures: Tensor, first_row: int = 0) -> None:
    """`pictures` are the endpoints (B, ...) of the user's pictures from `first_row` on."""
    limit = model.config.settings(CompactSettings).familiar_within
    if limit is None or len(model.predictor.directions) < len(Direction):
        return
    novel = (novelty(model, pictures) > limit).nonzero()[:, 0].tolist()
    for row in novel[:_MOST_WARNINGS]:
        which = f"Picture {first_row + row + 1}" if first_row or len(pictures) > 1 else "The picture"
        nearest = ", ".join(map(repr, _nearest(model, pictures[row : row + 1])))
        warn(f"{which} is far from all that the model knows, so expect little. The nearest: {nearest}.")
    if more := len(novel[_MOST_WARNINGS:]):
        warn(f"{more:,} more pictures are far from all that the model knows.")


def _nearest(model: BridgeModel, picture: Tensor) -> list[str]:
    """Short round trips end on known pictures nearby, which the model can name."""
    if model.config.state_only:
        trips = CatalogueSampling.along_path(model).variations(
            picture, Direction.REVERSE, _STRENGTH, _READINGS
        )
        picture = next(trips)
    captions = model.x0.decode(Sampling.of(model).cross(picture, Direction.REVERSE))
    return list(dict.fromkeys(captions))[:_SUGGESTIONS]

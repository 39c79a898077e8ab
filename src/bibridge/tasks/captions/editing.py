"""Editing an image through its caption (appendices M and R)."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from PIL import Image
from torch import Tensor

from bibridge.core.direction import Direction
from bibridge.core.replay import backsolve, replay
from bibridge.core.transport import BrownianBridge
from bibridge.modalities.text.alignment import blend
from bibridge.modalities.text.codec import TextCodec
from bibridge.model.bridge_model import BridgeModel
from bibridge.runtime.errors import BibridgeError
from bibridge.sampling.sampling import Choices, Sampling


@dataclass(frozen=True)
class Edit:
    caption: str
    """What the model read the image as, unless a caption was given."""
    edited_caption: str
    images: list[Image.Image]
    """From the source, as the codec reconstructs it, to the full edit."""
    frame_captions: list[str]
    """The caption that each frame is nearer to. For paired pictures, its share of the change."""
    unchanged: bool = False
    """Whether the model reads the new caption just as the old one, so that every frame is the source."""


def editing(model: BridgeModel, choices: Choices) -> Sampling:
    """Guidance also pushes what the captions leave open, which an edit should keep."""
    if choices.guidance is None and model.predictor.recalls:
        choices = choices._replace(guidance=0.0)
    return Sampling.varying(model, *choices)


def require_editable(sampling: Sampling) -> None:
    kind = sampling.model.config.transport.kind
    if kind != "bridge":
        raise BibridgeError(
            f"Editing replays a path from text to image, which a {kind} model lacks. Use a bridge."
        )
    sampling.model.require(Direction.FORWARD)


def edit_frames(
    sampling: Sampling,
    latent: Tensor,
    before: Sequence[int],
    after: Sequence[int],
    frames: int,
    aligned: bool,
) -> Tensor:
    """The image endpoints (frames, ...) on the way from one caption to another, for `latent` (1, ...)."""
    text, bridge = sampling.model.x0, sampling.model.transport
    assert isinstance(text, TextCodec) and isinstance(bridge, BrownianBridge)
    grid, stepper = sampling.grid(Direction.FORWARD), sampling.stepper
    source, goal = blend(text, before, before, 0.0, aligned), blend(text, before, after, 1.0, aligned)
    first, last = (sampling.features_of(end, Direction.FORWARD) for end in (source, goal))
    predictor = sampling.predictor(features=first)
    residuals = backsolve(predictor, bridge, source, latent, grid, stepper, sampling.noise(0, 1, "edit"))
    shares = [index / (frames - 1) for index in range(frames)] if frames > 1 else [1.0]
    texts = torch.cat([blend(text, before, after, share, aligned) for share in shares])
    # A batch rounds differently from one row. Unedited frames go alone, as in the backsolve, and so exactly.
    unedited = (texts == source).flatten(1).all(1)
    images = torch.empty_like(texts)
    if unedited.any():
        images[unedited] = replay(predictor, source, grid, stepper, residuals)
    edited = (~unedited).nonzero()[:, 0]
    for rows in sampling.batches(len(edited)):
        if first is not None and last is not None:
            # An encoder cannot read a blend of two texts, so their features are blended alike.
            predictor = sampling.predictor(
                features=first.lerp(last, first.new_tensor(shares)[edited[rows], None])
            )
        images[edited[rows]] = replay(predictor, texts[edited[rows]], grid, stepper, residuals)
    return images


def frame_captions(before: str, after: str, frames: int) -> list[str]:
    """A blend of two texts is not read back: halfway between two words may lie an unrelated third, or none."""
    return [after if 2 * frame >= frames - 1 else before for frame in range(frames)]

"""Drawing, captioning, varying, editing and tracing."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from bibridge.core.direction import Direction
from bibridge.modalities.picture.files import is_image_name, open_image, to_square
from bibridge.modalities.picture.inputs import ImageInput, as_images
from bibridge.modalities.picture.square import ImageCodec
from bibridge.modalities.picture.trimming import trimmed
from bibridge.modalities.text.codec import TextCodec
from bibridge.modalities.text.packing import PADDING
from bibridge.modalities.text.prompts import as_prompts
from bibridge.modalities.text.rewriting import (
    DEFAULT_REWRITER,
    Replacements,
    as_replacements,
    replace_words,
    rewrite,
)
from bibridge.model.bridge_model import BridgeModel
from bibridge.runtime.errors import BibridgeError, require_count
from bibridge.runtime.limits import Limit, require_amount, require_within
from bibridge.sampling.checks import finite
from bibridge.sampling.sampling import Choices, Sampling
from bibridge.tasks.captions.editing import Edit, edit_frames, frame_captions, require_editable
from bibridge.tasks.captions.familiarity import warn_of_strange_pictures
from bibridge.tasks.captions.masking import MaskedImage
from bibridge.tasks.captions.sides import text_and_image
from bibridge.tasks.captions.tracing import State, trace_states
from bibridge.tasks.verbs import Verbs


class CaptionVerbs(Verbs):
    instead = "use imagine and caption"

    def imagine(self, prompts: Any, count: int, choices: Choices) -> Iterator[Image.Image]:
        text, image = text_and_image(self.model.codecs)
        self.model.require(Direction.FORWARD)
        require_amount(Limit.COUNT, "count", count)
        sampling = Sampling.of(self.model, *choices)
        prompts = as_prompts(prompts, text)
        require_within(Limit.PICTURES, "The number of prompts times count", len(prompts) * count)
        texts = [prompt for prompt in prompts for _ in range(count)]
        return (
            picture
            for rows in sampling.batches(len(texts))
            for picture in image.decode(
                sampling.cross(text.encode(texts[rows]), Direction.FORWARD, rows.start)
            )
        )

    def caption(self, images: Any, choices: Choices) -> list[str]:
        text, _ = text_and_image(self.model.codecs)
        self.model.require(Direction.REVERSE)
        sampling = Sampling.of(self.model, *choices)
        items = as_images(images)
        return [
            caption
            for rows in sampling.batches(len(items))
            for caption in text.decode(_read(sampling, items[rows], rows.start))
        ]

    def vary(
        self,
        source: Any,
        strength: float,
        count: int,
        as_text: bool,
        reverse: bool,
        choices: Choices,
        mask: Any = None,
    ) -> Iterator[Any]:
        _refuse_reverse(reverse)
        text, image = text_and_image(self.model.codecs)
        require_amount(Limit.COUNT, "count", count)
        sampling = Sampling.along_path(self.model, *choices)
        away, start = _encode_either(self.model, source, as_text)
        codec = away.order(text, image)[0]
        if mask is not None and away is Direction.FORWARD:
            raise BibridgeError("A mask goes with an image, and this is a text. Leave it out.")
        if masked := None if mask is None else MaskedImage(source, mask, image):
            sampling, start = masked.keeping(sampling), masked.endpoint
        made = (
            item
            for batch in sampling.variations(start, away, strength, count)
            for item in codec.decode(batch)
        )
        return masked.restored(made) if masked else made

    def edit(  # type: ignore[override]
        self,
        image: ImageInput,
        choices: Choices,
        *,
        to: str | None,
        replace: Replacements | None,
        auto: int | None,
        frames: int,
        caption: str | None,
        align: bool,
        rewriter: str | Path | None,
        mask: Any = None,
        reverse: bool = False,
    ) -> Edit:
        _refuse_reverse(reverse)
        text, pictures = text_and_image(self.model.codecs)
        if [to, replace, auto].count(None) != 2:
            raise BibridgeError("Say what to change with exactly one of --to, --replace and --auto.")
        if rewriter is not None and auto is None:
            raise BibridgeError("--rewriter names the model for --auto. Add --auto, or leave it out.")
        require_amount(Limit.FRAMES, "frames", frames)
        require_count("auto", 1 if auto is None else auto)
        replacements = None if replace is None else as_replacements(replace)
        sampling = Sampling.along_path(self.model, *choices)
        require_editable(sampling)
        if masked := None if mask is None else MaskedImage(image, mask, pictures):
            # The path is not told what is kept: that would pull the rest back to the old caption.
            image = masked.square
        latent = masked.endpoint if masked else _encode(self.model, as_images([image]))

        if caption is None:
            before = text.read_tokens(_read(Sampling.of(self.model, *choices), as_images([image])))
        else:
            before = torch.from_numpy(text.store(as_prompts(caption, text)))
        (caption,) = text.spell(before)
        if auto is not None:
            to = rewrite(caption, auto, str(rewriter or DEFAULT_REWRITER), choices.seed, self.model.device)
        elif replacements is not None:
            to = replace_words(caption, replacements)
        (edited,) = as_prompts([to or ""], text)
        # An inferred caption may be spelled with other tokens than the tokenizer would choose.
        after = before if edited == caption else torch.from_numpy(text.store([edited]))

        old, new = (ids[ids != PADDING].tolist() for ids in (before, after))
        texts, latents = edit_frames(sampling, latent, old, new, frames, align)
        images = pictures.decode(finite(latents))
        images = list(masked.restored(images)) if masked else images
        return Edit(caption, edited, images, frame_captions(text, texts))

    def trace(self, source: Any, as_text: bool, choices: Choices, reverse: bool = False) -> list[State]:
        _refuse_reverse(reverse)
        departure = self.departure(source, as_text)
        return trace_states(Sampling.along_path(self.model, *choices), *departure)

    def departure(self, source: Any, as_text: bool) -> tuple[Tensor, Direction, Tensor | None]:
        """The endpoint of a text or an image, the direction that leads away from it, and any features of it."""
        direction, start = _encode_either(self.model, source, as_text)
        features = _features(self.model, as_images([source])) if direction is Direction.REVERSE else None
        return start, direction, features


def _refuse_reverse(reverse: bool) -> None:
    if reverse:
        raise BibridgeError(
            "A model of captioned images tells a text from an image by itself. Leave out reverse."
        )


def _encode_either(model: BridgeModel, source: ImageInput, as_text: bool) -> tuple[Direction, Tensor]:
    """The direction that leads away from a text or an image, and its endpoint."""
    if as_text and not isinstance(source, str):
        raise BibridgeError(
            f"as_text is for a string, and the source is a {type(source).__name__}. Leave it out."
        )
    if isinstance(source, str) and (as_text or not is_image_name(source)):
        assert isinstance(model.x0, TextCodec)
        return Direction.FORWARD, model.x0.encode(as_prompts(source, model.x0))
    return Direction.REVERSE, _encode(model, as_images([source]))


def _read(sampling: Sampling, images: Sequence[ImageInput], first_row: int = 0) -> Tensor:
    model = sampling.model
    return sampling.cross(
        _encode(model, images, first_row), Direction.REVERSE, first_row, features=_features(model, images)
    )


def _features(model: BridgeModel, images: Sequence[ImageInput]) -> Tensor | None:
    return model.x1.encoder.encode(images, model.device) if model.x1.encoder else None


def _encode(model: BridgeModel, items: Sequence[Any], first_row: int = 0) -> Tensor:
    codec, images = model.x1, map(open_image, items)
    assert isinstance(codec, ImageCodec)
    trims = model.config.sampling.trim_margins
    squares = np.stack(
        [to_square(trimmed(image, codec.size) if trims else image, codec.size) for image in images]
    )
    endpoints = codec.endpoint(torch.from_numpy(codec.store_squares(squares)).to(codec.device))
    warn_of_strange_pictures(model, endpoints, first_row)
    return endpoints

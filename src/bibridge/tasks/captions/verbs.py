"""Drawing, captioning, varying, editing and tracing."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import torch
from PIL import Image
from torch import Tensor

from bibridge.core.direction import Direction
from bibridge.modalities.picture.files import is_image_name
from bibridge.modalities.picture.inputs import ImageInput, as_images
from bibridge.modalities.text.packing import PADDING
from bibridge.modalities.text.rewriting import (
    DEFAULT_REWRITER,
    Replacements,
    as_replacements,
    replace_words,
    rewrite,
)
from bibridge.model.bridge_model import BridgeModel
from bibridge.runtime.errors import BibridgeError, require_count
from bibridge.runtime.limits import require_result
from bibridge.sampling.checks import finite
from bibridge.sampling.sampling import Sampling
from bibridge.tasks.captions.editing import Edit, edit_frames, editing, frame_captions, require_editable
from bibridge.tasks.captions.masking import MaskedImage, View
from bibridge.tasks.captions.sides import text_and_image
from bibridge.tasks.states import State
from bibridge.tasks.verbs import Verbs, verbs_of


class CaptionVerbs(Verbs):
    instead = "use imagine and caption"

    def imagine(self, prompts: Any, count: int) -> Iterator[Image.Image]:
        text, image = text_and_image(self.model.codecs)
        self.model.require(Direction.FORWARD)
        sampling = Sampling.of(self.model, *self.choices)
        prompts = text.checked(prompts)
        require_result(len(prompts), "prompts", count, (image.size, image.size, 3), self.streams)
        texts = [prompt for prompt in prompts for _ in range(count)]
        return (
            picture
            for rows in sampling.batches(len(texts))
            for picture in image.decode(
                sampling.cross(text.encode(texts[rows]), Direction.FORWARD, rows.start)
            )
        )

    def caption(self, images: Any) -> list[str]:
        text, _ = text_and_image(self.model.codecs)
        self.model.require(Direction.REVERSE)
        sampling = Sampling.of(self.model, *self.choices)
        items = as_images(images)
        return [
            caption
            for rows in sampling.batches(len(items))
            for caption in text.decode(self._read(sampling, items[rows], rows.start))
        ]

    def vary(
        self, source: Any, strength: float, count: int, as_text: bool = False, mask: Any = None
    ) -> Iterator[Any]:
        text, image = text_and_image(self.model.codecs)
        sampling = self.sampling.varying(self.model, *self.choices)
        away, start = self._encode_either(source, as_text)
        codec = away.order(text, image)[0]
        if mask is not None and away is Direction.FORWARD:
            raise BibridgeError("A mask goes with an image, and this is a text. Leave it out.")
        if masked := None if mask is None else MaskedImage(source, mask, image, self.view_of):
            sampling, start = masked.keeping(sampling), masked.endpoint
        shape = self._picture_shape(masked) if away is Direction.REVERSE else (text.packing.length,)
        require_result(1, "source", count, shape, self.streams)
        made = (
            item
            for batch in sampling.variations(start, away, strength, count)
            for item in codec.decode(batch)
        )
        return masked.restored(made) if masked else made

    def edit(
        self,
        image: ImageInput,
        frames: int,
        to: str | None = None,
        replace: Replacements | None = None,
        auto: int | None = None,
        caption: str | None = None,
        align: bool = True,
        rewriter: str | Path | None = None,
        mask: Any = None,
    ) -> Edit:
        text, pictures = text_and_image(self.model.codecs)
        if [to, replace, auto].count(None) != 2:
            raise BibridgeError("Say what to change with exactly one of --to, --replace and --auto.")
        if rewriter is not None and auto is None:
            raise BibridgeError("--rewriter names the model for --auto. Add --auto, or leave it out.")
        require_count("auto", 1 if auto is None else auto)
        replacements = None if replace is None else as_replacements(replace)
        sampling = editing(self.model, self.choices)
        require_editable(sampling)
        if masked := None if mask is None else MaskedImage(image, mask, pictures, self.view_of):
            # The path is not told what is kept: that would pull the rest back to the old caption.
            image = masked.square
        require_result(frames, "frames", 1, self._picture_shape(masked))
        latent = masked.endpoint if masked else self.encode_pictures(as_images([image]))

        if caption is None:
            before = text.read_tokens(self._read(Sampling.of(self.model, *self.choices), as_images([image])))
        else:
            before = torch.from_numpy(text.store(text.checked(caption)))
        (caption,) = text.spell(before)
        if auto is not None:
            to = rewrite(
                caption, auto, str(rewriter or DEFAULT_REWRITER), self.choices.seed, self.model.device
            )
        elif replacements is not None:
            to = replace_words(caption, replacements)
        (edited,) = text.checked([to or ""])
        # An inferred caption may be spelled with other tokens than the tokenizer would choose.
        after = before if edited == caption else torch.from_numpy(text.store([edited]))

        if (
            edited != caption
            and len(text.tokenize([edited])[0]) > text.packing.length
            and after.equal(before.cpu().to(after))
        ):
            raise BibridgeError(
                f"The change lies beyond the {text.packing.length} tokens that this model reads, so nothing would "
                "change. Give shorter captions with --caption and --to."
            )

        old, new = (ids[ids != PADDING].tolist() for ids in (before, after))
        latents = edit_frames(sampling, latent, old, new, frames, align)
        images = pictures.decode(finite(latents))
        images = list(masked.restored(images)) if masked else images
        shown = frame_captions(caption, caption if old == new else edited, frames)
        return Edit(caption, edited, images, shown, old == new)

    def trace(self, source: Any, as_text: bool = False) -> list[State]:
        """Each state is read as both sides."""
        (start, direction, features), (text, image) = self.departure(source, as_text), self.model.codecs
        sampling = Sampling.along_path(self.model, *self.choices)
        require_result(sampling.steps, "states", 1, self._picture_shape())
        states = sampling.path(start, direction, features=features)[:, 0]
        return list(map(State, sampling.grid(direction).tolist(), image.decode(states), text.decode(states)))

    def departure(self, source: Any, as_text: bool) -> tuple[Tensor, Direction, Tensor | None]:
        """The endpoint of a text or an image, the direction that leads away from it, and any features of it."""
        direction, start = self._encode_either(source, as_text)
        features = self._features(as_images([source])) if direction is Direction.REVERSE else None
        return start, direction, features

    def known_captions(self) -> list[str]:
        """Examples to offer, where the model may hold any."""
        return []

    def nearest_captions(self, prompt: str) -> list[str]:
        """Those of `known_captions` that mean about the same, the nearest first, where the model can tell."""
        return []

    def view_of(self, image: Image.Image) -> View | None:
        """What the model sees of an image, where that is not its middle square."""
        return None

    def encode_pictures(self, images: Sequence[ImageInput], first_row: int = 0) -> Tensor:
        """The endpoints of the user's pictures from `first_row` on."""
        return self.model.x1.encode(images)

    def _picture_shape(self, masked: MaskedImage | None = None) -> tuple[int, int, int]:
        side = text_and_image(self.model.codecs)[1].size
        return *(masked.size if masked else (side, side)), 3

    def _encode_either(self, source: ImageInput, as_text: bool) -> tuple[Direction, Tensor]:
        """The direction that leads away from a text or an image, and its endpoint."""
        if as_text and not isinstance(source, str):
            raise BibridgeError(
                f"as_text is for a string, and the source is a {type(source).__name__}. Leave it out."
            )
        if isinstance(source, str) and (as_text or not is_image_name(source)):
            return Direction.FORWARD, self.model.x0.encode(self.model.x0.checked(source))
        return Direction.REVERSE, self.encode_pictures(as_images([source]))

    def _read(self, sampling: Sampling, images: Sequence[ImageInput], first_row: int = 0) -> Tensor:
        endpoints = self.encode_pictures(images, first_row)
        return sampling.cross(endpoints, Direction.REVERSE, first_row, features=self._features(images))

    def _features(self, images: Sequence[ImageInput]) -> Tensor | None:
        encoder = self.model.x1.encoder
        return encoder.encode(images, self.model.device) if encoder else None


def caption_verbs(model: BridgeModel) -> CaptionVerbs:
    verbs = verbs_of(model)
    assert isinstance(verbs, CaptionVerbs)
    return verbs

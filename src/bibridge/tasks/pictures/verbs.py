"""Translating, varying, editing and tracing pictures, each at its own size."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import accumulate, groupby, islice
from pathlib import Path
from typing import Any

import torch
from PIL import Image
from torch import Tensor

from bibridge.core.direction import Direction
from bibridge.modalities.picture.codec import PictureCodec, picture_codecs
from bibridge.modalities.picture.files import open_as_stored, read_picture
from bibridge.modalities.picture.formats import Labels
from bibridge.modalities.picture.inputs import ImageInput, as_images, name_of, one_image
from bibridge.modalities.picture.masks import mask_weights, pasted, read_mask
from bibridge.runtime.errors import BibridgeError, require_between
from bibridge.runtime.limits import Limit, require_result, require_within
from bibridge.sampling.sampling import Choices, Sampling
from bibridge.tasks.captions.editing import Edit
from bibridge.tasks.pictures.files import Destination
from bibridge.tasks.pictures.paths import edited, keeping, rows_per_batch, variations
from bibridge.tasks.states import State
from bibridge.tasks.verbs import Verbs


@dataclass(frozen=True)
class Given:
    """A user's picture, opened for one side of a model."""

    name: str
    picture: Image.Image
    codec: PictureCodec
    endpoint: Tensor
    """(1, 3, H, W), at the size that the model works at."""
    mask: Image.Image | None

    @classmethod
    def of(cls, item: Any, codec: PictureCodec, mask: Any = None) -> "Given":
        item = one_image(item)
        name, picture = name_of(item, "The picture"), open_as_stored(item)
        size = codec.scale.working(picture.size)
        cure = "Scale it down, or cut it into tiles."
        require_within(
            Limit.WORKING_PIXELS, f"The number of pixels to draw for {name}", math.prod(size), cure
        )
        endpoint = codec.endpoint(
            torch.from_numpy(codec.format.pixels(picture, size, name))[None].to(codec.device)
        )
        if not endpoint.isfinite().all():
            raise BibridgeError(f"{name} has values that are not finite. Fill them in.")
        mask = None if mask is None else read_mask(mask, picture.size, name_of(item, "the picture"))
        return cls(name, picture, codec, endpoint, mask)

    @property
    def weights(self) -> Tensor | None:
        size = self.endpoint.shape[3], self.endpoint.shape[2]
        return None if self.mask is None else mask_weights(self.mask, size, self.endpoint.device)

    def changed(self, batches: Iterable[Tensor]) -> Iterator[Image.Image]:
        """New versions of it, at its size, and with its own pixels where the mask is black."""
        for batch in batches:
            for made in self.codec.decode(batch, self.picture.size):
                blend = not isinstance(self.codec.format, Labels)
                yield (
                    made
                    if self.mask is None
                    else pasted(read_picture(made), read_picture(self.picture), self.mask, blend).image()
                )


class PictureVerbs(Verbs):
    instead = "use translate, vary and edit"

    def translate(self, data: Any, direction: Direction, count: int, choices: Choices) -> list[Image.Image]:
        return list(self._translations(as_images(data), direction, count, choices))

    def require_out(self, out: Path, overwrite: bool, data: Any, count: int) -> None:
        Destination.of(data, out, count).require_free(overwrite)

    def translate_to_file(
        self, data: Any, out: Path, direction: Direction, count: int, choices: Choices, **reading: Any
    ) -> None:
        if reading.get("layer") or reading.get("expression", "auto") != "auto":
            raise BibridgeError("--expression and --layer are for cells. Leave them out for pictures.")
        if reading.get("encoding"):
            raise BibridgeError(
                "--encoding is for text files, and translate reads only pictures. Leave it out."
            )
        destination = Destination.of(data, out, count).readable()
        destination.write(self._translations(destination.sources, direction, count, choices, streamed=True))

    def vary(
        self,
        source: Any,
        strength: float,
        count: int,
        as_text: bool,
        reverse: bool,
        choices: Choices,
        mask: Any = None,
    ) -> Iterator[Image.Image]:
        _refuse_text(as_text)
        require_between("strength", strength, 0, 1)
        home, sampling = Direction.of(reverse), Sampling.of(self.model, *choices)
        for direction in Direction:
            self.model.require(direction)
        given = Given.of(source, self._codecs(home)[1], mask)
        require_result(1, "picture", count, _result_shape(given.picture), self.streams)
        if strength == 0:
            return (given.picture.copy() for _ in range(count))
        return given.changed(variations(sampling, given.endpoint, home, strength, count, given.weights))

    def edit(  # type: ignore[override]
        self,
        image: Any,
        choices: Choices,
        *,
        to: Any,
        caption: Any,
        frames: int,
        mask: Any,
        reverse: bool,
        **of_texts: Any,
    ) -> Edit:
        if to is None or any(of_texts[name] is not None for name in ("replace", "auto", "rewriter")):
            raise BibridgeError(
                "A picture is edited through its partner. Give --to a changed picture of the other side, and leave "
                "out --replace, --auto and --rewriter."
            )
        home, sampling = Direction.of(reverse), Sampling.of(self.model, *choices)
        self.model.require(home)
        other, own = self._codecs(home)
        given = Given.of(image, own, mask)
        require_result(frames, "frames", 1, _result_shape(given.picture))
        after, before = (None if each is None else _partner(each, other, given) for each in (to, caption))
        assert after is not None
        start = before.endpoint if before else sampling.cross(given.endpoint, home.opposite)
        shares = [index / (frames - 1) for index in range(frames)] if frames > 1 else [1.0]
        sampling = keeping(sampling, given.endpoint, given.weights)
        images = list(given.changed(edited(sampling, given.endpoint, start, after.endpoint, home, shares)))
        names = before.name if before else f"the inferred {other.modality}", after.name
        return Edit(*names, images, [f"{share:.0%}" for share in shares])

    def trace(self, source: Any, as_text: bool, choices: Choices, reverse: bool = False) -> list[State]:
        """A state is read as the side that it holds more of."""
        _refuse_text(as_text)
        direction = Direction.of(reverse)
        sampling, (first, last) = Sampling.along_path(self.model, *choices), self._codecs(direction)
        given, times = Given.of(source, first), sampling.grid(direction)
        require_result(len(times), "states", 1, _result_shape(given.picture))
        weights = self.model.transport.mixture(times, direction)
        return [
            State(time, (last if arrived else first).decode(state, given.picture.size)[0], "")
            for time, arrived, state in zip(
                times.tolist(),
                weights.target > weights.start,
                sampling.path(given.endpoint, direction),
                strict=True,
            )
        ]

    def _codecs(self, direction: Direction) -> tuple[PictureCodec, PictureCodec]:
        return direction.order(*picture_codecs(self.model.codecs))

    def _translations(
        self,
        items: list[ImageInput],
        direction: Direction,
        count: int,
        choices: Choices,
        streamed: bool = False,
    ) -> Iterator[Image.Image]:
        """Neighbours of one size share a batch."""
        require_result(len(items), "pictures", count, (1, 1, 1), streamed)
        sizes = (math.prod(_result_shape(item)) for item in items)
        for opened_so_far, numbers in enumerate(accumulate(sizes), start=1):
            require_result(opened_so_far, "pictures", count, [numbers // opened_so_far], streamed)
        self.model.require(direction)
        sampling, (source, target), done = Sampling.of(self.model, *choices), self._codecs(direction), 0
        opened = (Given.of(item, source) for item in items)
        rows = ((given.picture.size, given.endpoint) for given in opened for _ in range(count))
        for size, alike in groupby(rows, lambda row: row[0]):
            most = rows_per_batch(sampling, math.prod(source.scale.working(size)))
            while batch := [endpoint for _, endpoint in islice(alike, most)]:
                yield from target.decode(sampling.cross(torch.cat(batch), direction, done), size)
                done += len(batch)


def _result_shape(item: Any) -> tuple[int, int, int]:
    return *read_picture(item).size, 3


def _partner(item: Any, codec: PictureCodec, of: Given) -> Given:
    partner = Given.of(item, codec)
    if partner.picture.size != of.picture.size:
        sizes = ("{} x {}".format(*each.picture.size) for each in (partner, of))
        raise BibridgeError(
            "{} is {}, and the picture to edit is {}. Give both one size.".format(partner.name, *sizes)
        )
    return partner


def _refuse_text(as_text: bool) -> None:
    if as_text:
        raise BibridgeError("A model of paired pictures reads no text. Give it a picture.")

"""Translating, estimating, varying, editing and tracing pictures, each at its own size."""

from collections.abc import Iterator, Sequence
from copy import deepcopy
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from bibridge.core.direction import Direction
from bibridge.modalities.picture.arrays import are_signed
from bibridge.modalities.picture.codec import PictureCodec, ToneCodec, picture_codecs
from bibridge.modalities.picture.files import read_picture
from bibridge.modalities.picture.inputs import one_picture
from bibridge.modalities.picture.picture import Picture, Size
from bibridge.runtime.errors import BibridgeError, require_between, warn
from bibridge.runtime.limits import require_result
from bibridge.sampling.sampling import Choices, Sampling
from bibridge.tasks.captions.editing import Edit
from bibridge.tasks.pictures.files import Destination
from bibridge.tasks.pictures.given import Given, Whole, pictures_for
from bibridge.tasks.pictures.intervals import LEVELS, Estimate, Intervals, first_step
from bibridge.tasks.pictures.paths import crossed, edited, keeping, variations
from bibridge.tasks.pictures.tiles import Tiling
from bibridge.tasks.states import State
from bibridge.tasks.verbs import SidedVerbs

_SCALES = (1e-3, 100)


class Source(NamedTuple):
    """A picture that has been checked, and is not held."""

    item: Any
    codec: PictureCodec
    zoom: float
    signed: bool

    def opened(self) -> Given:
        return Given.of(*self)


@dataclass
class PictureVerbs(SidedVerbs):
    instead = "use translate, vary and edit"

    scale: float | None = None
    interval: float | None = None
    """The level of the intervals to give in place of samples."""

    def __post_init__(self) -> None:
        if self.scale is not None:
            require_between("scale", self.scale, *_SCALES)
        if self.interval is not None:
            require_between("The interval's level", self.interval, *LEVELS)

    def translate(self, data: Any, count: int) -> list[Any]:
        items = self.checked(pictures_for(self._codecs[0].content, data), count)
        return [picture.for_user() for picture in self.translations(items, count)]

    def estimate(self, data: Any) -> list[Estimate]:
        assert self.interval is not None
        found = self.estimates(self.checked(pictures_for(self._codecs[0].content, data), 3), rounded=False)
        return [Estimate(mean.array(), low.array(), high.array(), self.interval) for mean, low, high in found]

    def translate_to_file(self, data: Any, out: Path, count: int, overwrite: bool) -> None:
        require_result(1, "picture", count, (1, 1, 1), streamed=True)
        endings = [f"-{number + 1}" for number in range(count)] if count > 1 else [""]
        if self.interval is not None:
            endings = ["", "-low", "-high"]
            if count != 1 or self.choices[1:] not in (Choices()[1:], Choices(steps=1)[1:]):
                raise BibridgeError(
                    "--interval draws no samples. Leave out --count, --sampler, --steps and --guidance."
                )
        destination = Destination.of(data, self._codecs[0].content, out, endings, count)
        destination.require_free(overwrite)
        kept = self.checked(destination.sources, count, streamed=True, skipping=destination.searched)
        if self.interval is None:
            pictures = self.translations(kept, count)
        else:
            pictures = (each for bounds in self.estimates(kept, rounded=True) for each in bounds)
        destination.of_only([each.item for each in kept]).write(pictures)

    def translations(self, items: Sequence[Source], count: int) -> Iterator[Picture]:
        """`count` for each item."""
        sampling, target = Sampling.of(self.model, *self.choices), self._codecs[1]

        def finish(given: Given, pixels: np.ndarray, size: Size | None) -> list[np.ndarray]:
            return [given.marking_gaps(target.content).values(pixels, size)]

        tiling = Tiling(sampling, target, partial(crossed, sampling, self.direction), finish)
        sources = (given for given in map(Source.opened, items) for _ in range(count))
        for given, (values,) in tiling.results(sources, len(items) * count):
            yield given.marking_gaps(target.content).picture(values, given.picture)

    def estimates(self, items: Sequence[Source], rounded: bool) -> Iterator[list[Picture]]:
        """The mean, low and high of each item, as floats or `rounded` to the target's type."""
        model, direction, level = self.model, self.direction, self.interval
        intervals, target = Intervals.of(model, direction), self._codecs[1]
        assert level is not None and isinstance(target, ToneCodec)

        def finish(given: Given, planes: np.ndarray, _: object) -> list[np.ndarray]:
            content: Any = given.marking_gaps(target.content)
            exact, bounds = np.result_type(np.float32, content.dtype), intervals.bounds(target, planes, level)
            mean, low, high = ((each + content.zero).astype(exact) for each in bounds)
            if rounded and np.dtype(content.dtype).kind != "f":
                # Inward, which keeps the same whole numbers inside.
                low, high = np.minimum(np.ceil(low), np.rint(mean)), np.maximum(np.floor(high), np.rint(mean))
            return [content.rounded(each) if rounded else each for each in (mean, low, high)]

        sampling = Sampling.of(model)
        tiling = Tiling(sampling, target, lambda pixels, _: first_step(model, pixels, direction), finish)
        for given, layers in tiling.results(map(Source.opened, items), len(items)):
            yield [given.marking_gaps(target.content).picture(values, given.picture) for values in layers]

    def vary(self, source: Any, strength: float, count: int, mask: Any = None) -> Iterator[Any]:
        require_between("strength", strength, 0, 1)
        home, sampling = self.direction, Sampling.of(self.model, *self.choices).by_teacher
        for direction in Direction:
            self.model.require(direction)
        whole = Whole(source, self._codecs[1], mask, self.scale)
        require_result(1, "picture", count, whole.result_shape, self.streams)
        if strength == 0:
            return (deepcopy(self._handed_over(whole.picture)) for _ in range(count))
        made = whole.changed(variations(sampling, whole.endpoint, home, strength, count, whole.weights))
        return map(self._handed_over, made)

    def edit(self, image: Any, frames: int, to: Any = None, caption: Any = None, mask: Any = None) -> Edit:
        if to is None:
            raise BibridgeError("A picture is edited through its partner. Give --to a changed partner.")
        home, sampling = self.direction, Sampling.of(self.model, *self.choices).by_teacher
        self.model.require(home)
        other, own = self._codecs
        whole = Whole(image, own, mask, self.scale)
        require_result(frames, "frames", 1, whole.result_shape)
        after, before = (None if each is None else _partner(each, other, whole) for each in (to, caption))
        assert after is not None
        start = before.endpoint if before else sampling.cross(whole.endpoint, home.opposite)
        shares = [index / (frames - 1) for index in range(frames)] if frames > 1 else [1.0]
        sampling = keeping(sampling, whole.endpoint, whole.weights)
        made = whole.changed(edited(sampling, whole.endpoint, start, after.endpoint, home, shares))
        images = [*map(self._handed_over, made)]
        names = before.picture.title if before else f"the inferred {other.modality}", after.picture.title
        return Edit(*names, images, [f"{share:.0%}" for share in shares], start.equal(after.endpoint))

    def trace(self, source: Any) -> list[State]:
        """A state is read as the side that it holds more of."""
        direction = self.direction
        sampling, (first, last) = Sampling.along_path(self.model, *self.choices), self._codecs
        whole, times = Whole(source, first, zoom=self.scale), sampling.grid(direction)
        require_result(len(times), "states", 1, whole.result_shape)
        weights = self.model.transport.mixture(times, direction)
        states = sampling.path(whole.endpoint, direction)
        images: list[Any] = [
            whole.decoded(state, last if arrived else first)[0].for_user()
            for arrived, state in zip(weights.target > weights.start, states, strict=True)
        ]
        return [State(time, image, "") for time, image in zip(times.tolist(), images, strict=True)]

    def _handed_over(self, picture: Picture) -> Any:
        return picture if self.to_files else picture.for_user()

    @property
    def _codecs(self) -> tuple[PictureCodec, PictureCodec]:
        """Of the source and the target."""
        return self.direction.order(*picture_codecs(self.model.codecs))

    def checked(
        self, items: Sequence[Any], count: int, streamed: bool = False, skipping: bool = False
    ) -> list[Source]:
        """All are looked at before any is drawn. In a folder, one bad file costs only its own translation."""
        require_result(len(items), "pictures", count, (1, 1, 1), streamed)
        self.model.require(self.direction)
        if self.interval is not None:
            Intervals.of(self.model, self.direction)
        (source, target), signed = self._codecs, are_signed(items)
        kept, refusals, numbers = [], [], 0
        for item in items:
            try:
                given = Given.of(item, source, self.scale, signed)
                width, height = given.size_on(target)
                if self.interval is not None and given.is_resampled:
                    size = "{} would be {} x {} pixels".format(given.picture.name, *given.working)
                    raise BibridgeError(
                        f"An interval holds at the model's own scale, at which {size}. Resample it, or if it has "
                        "that scale already, add --scale 1."
                    )
            except BibridgeError as error:
                if not skipping:
                    raise
                refusals.append(error)
                continue
            kept.append(Source(item, source, given.zoom, signed))
            numbers += len(given.slices) * width * height * max(3, target.channels)
            require_result(len(kept), "pictures", count, [numbers // len(kept)], streamed)
        if refusals and not kept:
            raise refusals[0]
        for refusal in refusals:
            warn(f"Skipped a file. {refusal}")
        return kept


def _partner(item: Any, codec: PictureCodec, of: Whole) -> Whole:
    picture = read_picture(one_picture(pictures_for(codec.content, item)))
    width, height = of.given.size_on(codec)
    if max(picture.size[0] - width, picture.size[1] - height) < of.given.codec.scale.factor:
        picture = picture.part(np.s_[:height], np.s_[:width])  # The finer side may have pixels to spare.
    partner = Whole(picture, codec, zoom=of.given.zoom)
    if picture.size != (width, height) or partner.endpoint.shape != of.endpoint.shape:
        found = "{} is {} x {}".format(picture.title, *picture.size)
        raise BibridgeError(f"{found}, and the picture to edit needs a partner of {width} x {height}.")
    return partner

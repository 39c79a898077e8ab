"""Carrying cells from any time of a model to any other, in biological time."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from math import ceil, floor
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from bibridge.core.direction import Direction
from bibridge.core.integrate import integrate
from bibridge.core.noise import Noise
from bibridge.core.times import time_at_log_noise
from bibridge.core.transport import BrownianBridge
from bibridge.modalities.cell.codec import CellCodec, codecs_in_time
from bibridge.modalities.cell.times import place_among
from bibridge.model.bridge_model import BridgeModel
from bibridge.runtime.errors import BibridgeError
from bibridge.sampling.sampling import Sampling
from bibridge.sampling.targets import Sources, sample_targets

_CELLS_FOR_VOLATILITY = 1000


class Segment(NamedTuple):
    """One crossing of the network. Places count the model's times from 0, and may lie between two."""

    span: int
    """Its place among the model's spans."""
    start: float
    end: int


@dataclass(frozen=True)
class Trajectory:
    model: BridgeModel
    start: float
    end: float
    source: CellCodec
    target: CellCodec
    _volatilities: dict[int, Tensor] = field(default_factory=dict, init=False, compare=False, repr=False)

    @classmethod
    def of(
        cls,
        model: BridgeModel,
        direction: Direction,
        from_time: str | float | None = None,
        to_time: str | float | None = None,
    ) -> Self:
        """A time that is left out is the model's first or last, as `direction` says."""
        codecs = codecs_in_time(model.codecs)
        times = [codec.time for codec in codecs]
        first, last = direction.order(0, len(times) - 1)
        start = first if from_time is None else place_among(times, from_time, "--from-time")
        end = last if to_time is None else place_among(times, to_time, "--to-time")
        source, target = _codec_at(codecs, start, from_time), _codec_at(codecs, end, to_time)
        if start == end:
            raise BibridgeError(
                f"The cells would go from time {source.time} to time {target.time}. Give --from-time and --to-time "
                f"two different times, from {times[0]} to {times[-1]}."
            )
        if direction is Direction.REVERSE and start < end:
            raise BibridgeError(
                f"From {source.time} to {target.time} is forward in time. Leave out --reverse."
            )
        trajectory = cls(model, start, end, source, target)
        model.require(trajectory.direction)
        if start % 1:
            model.require_state_only("Starting between two observed times")
        return trajectory

    @property
    def direction(self) -> Direction:
        return Direction.of(self.end < self.start)

    def reversed(self) -> Self:
        self.model.require(self.direction.opposite)
        return type(self)(self.model, self.end, self.start, self.target, self.source)

    def targets(
        self, sampling: Sampling, sources: Sources, count: int, stratified: bool = False
    ) -> Iterator[tuple[slice, Tensor]]:
        """Yields some rows of the sources, and their cells at the end (rows, count, width)."""
        return sample_targets(
            sampling, sources, self.direction, count, stratified, partial(self._cross, sampling)
        )

    def paths(self, sampling: Sampling, sources: Sources, places: np.ndarray) -> Tensor:
        """(places, sources, width): one path for each source, through every observed time on the way."""
        segments = self._segments(skipping=False)

        def cross(
            cells: Tensor, _: Direction, first_row: int, label: Tensor | None, __: Noise | None
        ) -> Tensor:
            return torch.stack(
                list(self._visit(sampling, segments, places.tolist(), cells, first_row, label, None)), 1
            )

        batches = sample_targets(sampling, sources, self.direction, 1, cross=cross)
        return torch.cat([paths[:, 0].cpu() for _, paths in batches]).transpose(0, 1)

    def first_label(self, contexts: Tensor | None, cells: Tensor) -> Tensor | None:
        """For the way to the next observed time."""
        return self._label(self._segments(skipping=False)[0], contexts, cells)

    def _cross(
        self,
        sampling: Sampling,
        cells: Tensor,
        _: Direction,
        first_row: int,
        label: Tensor | None,
        noise: Noise | None,
    ) -> Tensor:
        return next(
            self._visit(sampling, self._segments(skipping=True), [self.end], cells, first_row, label, noise)
        )

    def _segments(self, skipping: bool) -> list[Segment]:
        """With `skipping`, a longer span is taken where there is one, since clones were seen across it."""
        spans, forward = codecs_in_time(self.model.codecs)[-1].spans, self.direction is Direction.FORWARD
        segments, here, sign = [], self.start, 1 if forward else -1
        while sign * (self.end - here) > 0:
            behind = floor(here) if forward else ceil(here)
            ahead = {span[forward]: place for place, span in enumerate(spans) if span[not forward] == behind}
            within = [end for end in ahead if skipping and here == behind and sign * (self.end - end) >= 0]
            end = max(within, key=lambda end: sign * end, default=behind + sign)
            segments.append(Segment(ahead[end], here, end))
            here = end
        return segments

    def _visit(
        self,
        sampling: Sampling,
        segments: list[Segment],
        places: list[float],
        cells: Tensor,
        first_row: int,
        contexts: Tensor | None,
        first_noise: Noise | None,
    ) -> Iterator[Tensor]:
        """The cells (B, width) at each of `places`, which are in the order of travel."""
        between, later = (sampling.noise(first_row, len(cells), purpose) for purpose in ("between", "later"))
        for number, segment in enumerate(segments):
            noise = later if number else first_noise or sampling.noise(first_row, len(cells))
            label = self._label(segment, contexts, cells)
            if segment.start % 1:
                arrived = self._join(sampling, segment, cells, label, noise)
            else:
                arrived = sampling.cross(cells, self.direction, first_row, label, noise)
            here = segment.start
            while places and abs(places[0] - segment.start) < abs(segment.end - segment.start):
                # A Brownian bridge to where the cell arrives (Eq. 44), whose clock is biological time.
                place, *places = places
                share = (place - here) / (segment.end - here)
                spread = self._volatility(segment) * (abs(place - here) * (1 - share)) ** 0.5
                cells, here = torch.lerp(cells, arrived, share) + spread * between.normal(cells), place
                yield cells
            cells = arrived
        yield from [cells] * len(places)

    def _label(self, segment: Segment, contexts: Tensor | None, cells: Tensor) -> Tensor | None:
        """The network has a label for each context of each span."""
        if len(codecs_in_time(self.model.codecs)) == 2:
            return contexts
        count = max(1, len(self.source.context_names))
        own = torch.zeros(1, dtype=torch.long, device=cells.device) if contexts is None else contexts % count
        return segment.span * count + own

    def _join(
        self, sampling: Sampling, segment: Segment, cells: Tensor, label: Tensor | None, noise: Noise
    ) -> Tensor:
        """Cells of a time that was not observed have no source, so they follow the state-only drift."""
        bridge, direction = self.model.transport, self.direction
        if not isinstance(bridge, BrownianBridge):
            raise BibridgeError(
                "Only a bridge can start between two observed times. Give another --from-time."
            )
        sampling, left = (
            replace(Sampling.along_path(self.model), guidance=0.0),
            abs(segment.end - segment.start),
        )
        # The noise level is A (1 - p) / p when the share p of the way, and of the variance A, is spent.
        level = (bridge.schedule.variance(0.0, 1.0) * left / (1 - left)).log() / 2
        first = float(time_at_log_noise(level[None], bridge, direction))
        grid = torch.linspace(first, direction.order(0.0, 1.0)[1], sampling.steps + 1, dtype=torch.float64)
        return integrate(sampling.predictor(label), cells, grid, sampling.stepper, noise)

    def _volatility(self, segment: Segment) -> Tensor:
        """(width,): how much the displacements of cells differ across the gap between two neighbouring times.

        At the share p of straight lines from x to y, a population has p (1 - p) Var(y - x) less variance than
        (1 - p) Var(x) + p Var(y). A Brownian bridge of this volatility puts exactly that back.
        """
        if segment.span not in self._volatilities:
            codec = codecs_in_time(self.model.codecs)[
                segment.end - (1 if segment.start < segment.end else -1)
            ]
            cells = codec.reference[:: -(-len(codec.reference) // _CELLS_FOR_VOLATILITY)]
            contexts = torch.arange(len(cells), device=cells.device) % max(1, len(codec.context_names))
            label = self._label(segment, contexts if codec.context_names else None, cells)
            arrived = Sampling.of(self.model).cross(cells, self.direction, label=label)
            self._volatilities[segment.span] = (arrived - cells).std(0, correction=0)
        return self._volatilities[segment.span]


def _codec_at(codecs: list[CellCodec], place: float, time: str | float | None) -> CellCodec:
    """Between two times, one that knows the cells and the types of both."""
    before, after = codecs[floor(place)], codecs[ceil(place)]
    if before is after:
        return before
    names = list(dict.fromkeys(before.label_names + after.label_names))
    labels = [
        torch.tensor([*map(names.index, codec.label_names), -1])[codec.reference_labels.cpu().long()]
        for codec in (before, after)
    ]
    reference = torch.cat([before.reference, after.reference])
    stage = (before.settings, str(time), names, before.context_names, before.trained_on)
    nearer = before if place % 1 < 0.5 else after
    return CellCodec(before.space, reference, torch.cat(labels), *stage, nearer.noise).to(before.device)

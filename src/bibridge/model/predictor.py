"""Networks as predictors of the target, through the head of each direction."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from bibridge.config.recipe import NetworkSettings
from bibridge.core.baselines import NoiseToData
from bibridge.core.broadcast import per_row
from bibridge.core.direction import Direction
from bibridge.core.noise import Noise, NoNoise
from bibridge.core.observation import observe
from bibridge.core.transport import Transport
from bibridge.model.heads import Head, Reading, RecallingHead, SequentialHead, Writing
from bibridge.networks.base import Memo, NetworkInput, NetworkOutput
from bibridge.networks.feature_reader import FeatureReader
from bibridge.networks.precision import network_dtype
from bibridge.networks.sketcher import sketch_losses
from bibridge.runtime.registry import NETWORKS


@dataclass(frozen=True)
class Query:
    """As `NetworkInput`, but in the bridge's own terms: t is float64, and `keep` is on the device of t."""

    state: Tensor
    t: Tensor
    direction: Direction
    condition: Tensor | None = None
    keep: Tensor | None = None
    label: Tensor | None = None
    align: bool = False
    memo: Memo | None = None
    features: Tensor | None = None
    """(B, width): the source as its encoder sees it. The network gets these in place of the `condition`."""
    hints: Any = None


class Losses(NamedTuple):
    rows: Tensor
    """(B,)"""
    expected: Callable[[], Tensor]
    """Gives the expected target (B, ...), which some heads have no other need to compute."""
    aligned: Tensor | None
    """The REPA projection, if it was asked for."""
    own: Mapping[str, Tensor] | None = None
    """The network's own losses (B,), by name."""


class NetworkPredictor(nn.Module):
    """One network for both directions, or one for each that is learned."""

    def __init__(
        self,
        settings: NetworkSettings,
        transport: Transport,
        shape: Sequence[int],
        head_for: Callable[[Direction], Head] = lambda _: Head(),
        options: Mapping[str, Any] | None = None,
        feature_widths: Mapping[Direction, int] | None = None,
    ) -> None:
        """`options` are the network's own settings, and `feature_widths` are of the sources that have an encoder."""
        super().__init__()
        self.settings, self.transport, self._shape = settings, transport, shape
        both = settings.directions == "both"
        self.directions = list(Direction) if both else [Direction(settings.directions)]
        # A single field serves both directions, and is learned as the forward one.
        self.learned = self.directions if transport.conditioned else [Direction.FORWARD]
        self._head_names: dict[Direction, str] = {}
        for direction in reversed(self.directions) if settings.output == "endpoint" else ():
            head = head_for(direction)
            self._head_names[direction] = (
                f"{head.name}_{direction}" if hasattr(self, head.name) else head.name
            )
            self.add_module(self._head_names[direction], head)
        self._by_network = [direction for direction in self.learned if self.sequential(direction) is None]
        groups = [[direction] for direction in self._by_network]
        groups = [self._by_network] if settings.shared and groups else groups
        kind = NETWORKS[settings.kind]
        self.networks = nn.ModuleList(kind(settings, shape, group, **options or {}) for group in groups)
        # A bare flow is not shown its source.
        widths = feature_widths if feature_widths and transport.conditioned else {}
        self.encoded = [direction for direction in self.learned if direction in widths]
        self._read_in_place = []
        for direction in self.encoded:
            if writer := self.recalling(direction):
                writer.expect_features(widths[direction])
            elif not (kind.reads_features and direction is Direction.FORWARD):
                self._read_in_place.append(direction)
        self.readers = nn.ModuleList(FeatureReader(widths[way], shape) for way in self._read_in_place)

    def fast_dtype(self, device: torch.device, rows: int = 1) -> torch.dtype:
        return network_dtype(self.settings, self._shape, device, rows)

    def sequential(self, direction: Direction) -> SequentialHead | None:
        """The direction's head, if it is one that takes the place of a network."""
        head = self.head(direction) if direction in self._head_names else None
        return head if isinstance(head, SequentialHead) else None

    def recalling(self, direction: Direction) -> RecallingHead | None:
        head = self.sequential(direction)
        return head if isinstance(head, RecallingHead) else None

    @property
    def recalls(self) -> bool:
        return any(map(self.recalling, Direction))

    def knows_source(self, direction: Direction) -> bool:
        """Whether the source is read back from the state, so that a row without its condition is merely not told it."""
        return self.recalling(direction.opposite) is not None

    @property
    def holds_source(self) -> bool:
        """Whether a path starts at its source, and not at noise."""
        return not isinstance(self.transport, NoiseToData)

    def recalled(self, query: Query, writing: Writing, noise: Noise) -> Tensor:
        """A target (B, ...) from its posterior given the state alone, where the direction's head is `recalling`."""
        head = self.recalling(query.direction)
        assert head is not None
        seen = observe(self.transport, query.state, query.t, query.direction, None)
        return head.recalled(self._summary(head, replace(query, condition=None)), seen, writing, noise)

    def condition_of(self, query: Query) -> Tensor | None:
        """What the network, or the head in its place, is told of the source."""
        if head := self.recalling(query.direction):
            return self._summary(head, query)
        if query.condition is None or query.direction not in self._read_in_place:
            return query.condition
        read = partial(self.readers[self._read_in_place.index(query.direction)], query.features)
        return read() if query.memo is None else query.memo.once("features", query.features, read)

    def head(self, direction: Direction) -> Head:
        return getattr(self, self._head_names[direction])

    @property
    def heads(self) -> list[Head]:
        return [self.head(direction) for direction in self._head_names]

    def inherit(self, earlier: "NetworkPredictor") -> None:
        """Start from the weights of a model whose codecs may since have grown."""
        self.networks.load_state_dict(earlier.networks.state_dict())
        self.readers.load_state_dict(earlier.readers.state_dict())
        for head, earlier_head in zip(self.heads, earlier.heads, strict=True):
            head.inherit(earlier_head)

    def forward(
        self,
        state: Tensor,
        t: Tensor,
        direction: Direction,
        condition: Tensor | None,
        label: Tensor | None = None,
        memo: Memo | None = None,
        features: Tensor | None = None,
        keep: Tensor | None = None,
    ) -> Tensor:
        """The `Predictor` protocol."""
        return self.expected(Query(state, t, direction, condition, keep, label, memo=memo, features=features))

    def expected(self, query: Query) -> Tensor:
        if self.settings.output == "raw":
            return self._raw(query)[0]
        if query.condition is None and self.recalling(query.direction):
            return self.recalled(query, Writing(), NoNoise())
        if query.condition is None and self.knows_source(query.direction) and self.holds_source:
            back = replace(query, direction=query.direction.opposite, features=None)
            query = replace(query, condition=self.recalled(back, Writing(), NoNoise()))
        if head := self.sequential(query.direction):
            # It has no drift for a state whose parts have all come equally far, so its likeliest target stands in.
            write = partial(head.written, self._kept_condition(query), Writing(), NoNoise())
            return write() if query.memo is None else query.memo.once("written", query.condition, write)
        return self.head(query.direction).expected(self.reading(query))

    def reading(self, query: Query) -> Reading:
        """What the network makes of a state, before its head turns that into an expected target."""
        return self._read(query)[0]

    def losses(self, query: Query, target: Tensor, stored_target: Tensor) -> Losses:
        if self.settings.output == "raw":
            expected, weight, made = self._raw(query)
            rows = (weight * (expected - target).square()).flatten(1).mean(1)
            return Losses(_with_sketch(rows, made, target), lambda: expected, made.aligned)
        if in_turn := self.sequential(query.direction):
            told = self._kept_condition(query), stored_target
            return Losses(in_turn.losses_in_turn(*told), partial(in_turn.expected_in_turn, *told), None)
        head, (reading, made) = self.head(query.direction), self._read(query)
        rows = _with_sketch(head.losses(reading, target, stored_target), made, target)
        return Losses(rows, lambda: head.expected(reading), made.aligned, made.losses)

    def _kept_condition(self, query: Query) -> Tensor:
        if (condition := self.condition_of(query)) is None:
            return torch.zeros_like(query.state)
        if query.keep is None or self.recalling(query.direction):
            return condition
        return condition * per_row(query.keep, condition)

    def _summary(self, head: RecallingHead, query: Query) -> Tensor:
        """Rows that are not told their source see its Wiener estimate from the state."""
        source, clarity = query.condition, query.state.new_ones(len(query.state), 1)
        if source is None or query.keep is not None:
            seen = observe(self.transport, query.state, query.t, query.direction.opposite, None)
            share = (seen.precision / (1 + seen.precision)).expand(
                len(query.state), *seen.precision.shape[1:]
            )
            if source is None or query.keep is None:
                source = share * seen.noisy
            else:
                keep = per_row(query.keep, source)
                source, share = torch.lerp(share * seen.noisy, source, keep), share.maximum(keep)
            clarity = share.reshape(-1, 1)
        return head.summary(source, clarity, query.features)

    def _raw(self, query: Query) -> tuple[Tensor, Tensor, NetworkOutput]:
        """The authors' way: the state goes in as it is, and a score, velocity or noise comes out.

        Returns the expected target, the weight of its squared error, and all that the network made.
        """
        if not self.transport.conditioned:
            # The authors give their flow the null condition. Our small networks keep most of their
            # weights on the source's way in, so the state goes there and the capacity stays equal.
            condition = None if self.settings.cross_attention else query.state
            query = replace(query, condition=condition, keep=None, memo=None)
        time, direction = self.transport.network_inputs(query.t, query.direction)
        made = self._run(replace(query, direction=direction, t=time), query.state, time)
        raw = self.transport.raw_output(query.t, query.direction)
        keep_state, gain, weight = (per_row(coefficient, query.state) for coefficient in raw)
        return keep_state * query.state + gain * made.output, weight, made

    def _read(self, query: Query) -> tuple[Reading, NetworkOutput]:
        keep = None if self.knows_source(query.direction) else query.keep
        seen = observe(self.transport, query.state, query.t, query.direction, query.condition, keep)
        # The time features are sinusoids of 1000 times this: up to 2.5 radians per unit of log noise.
        time = seen.log_noise.clamp(-5, 5) / 400
        made = self._run(query, self.head(query.direction).shown(seen), time)
        output = made.output
        guess, log_variance = (output, None) if output.shape == query.state.shape else output.chunk(2, dim=1)
        return Reading(guess, log_variance, seen), made

    def network(self, direction: Direction) -> nn.Module:
        return self.networks[0 if self.settings.shared else self._by_network.index(direction)]

    def _run(self, query: Query, state: Tensor, time: Tensor) -> NetworkOutput:
        network = self.network(query.direction)
        keep = None if query.keep is None else query.keep.to(state.device)
        time = time.reshape(-1).float().to(state.device)
        condition = self.condition_of(query)
        shared = (query.direction, condition, keep, query.label, query.align, query.memo, query.t)
        made = network(NetworkInput(state, time, *shared, query.hints, query.features))
        return made._replace(output=made.output.float())


def _with_sketch(rows: Tensor, made: NetworkOutput, target: Tensor) -> Tensor:
    """Only the sketch's gradient counts, so that the loss that is logged stays the bridge's."""
    if made.sketch is None:
        return rows
    errors = sketch_losses(made.sketch, target)
    return rows + (errors - errors.detach())

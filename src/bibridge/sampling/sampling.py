"""Running a model on endpoint tensors, a batch at a time. Row i draws its noise from (seed, i)."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from numbers import Integral
from typing import NamedTuple

import torch
from torch import Tensor

from bibridge.config.recipe import NetworkSettings
from bibridge.core.direction import Direction
from bibridge.core.integrate import Stepper, integrate, trace
from bibridge.core.noise import Noise, ScaledNoise, SeededNoise
from bibridge.core.predictor import Predictor, guided_early
from bibridge.core.round_trip import round_trip
from bibridge.core.steppers import stepper_for
from bibridge.core.times import sampling_grid
from bibridge.core.transport import BrownianBridge
from bibridge.model.bridge_model import BridgeModel
from bibridge.model.heads import SequentialHead, Writing
from bibridge.model.predictor import Query
from bibridge.model.student import STAGES
from bibridge.networks.base import Memo
from bibridge.runtime.devices import autocast
from bibridge.runtime.errors import BibridgeError, did_you_mean, require_between
from bibridge.runtime.limits import Limit, require_amount
from bibridge.runtime.registry import NETWORKS
from bibridge.sampling.along_path import PathPredictor
from bibridge.sampling.checks import finite, warn_of_few_steps
from bibridge.sampling.in_turn import states_in_turn

# Activations per batch: enough to fill a GPU.
_BATCH_ELEMENTS = {"mps": 2**21, "cuda": 2**24}
# On a CPU, about a cache's worth. A wide network needs more, to earn back the reading of its weights.
_CPU_ELEMENTS, _CPU_TOKENS_PER_WIDTH = (2**18, 3 * 2**19), 11
_DEFAULT_STAGES = 2
# Fewer give a mean picture, which guidance would only burn.
_FEWEST_GUIDED_STEPS = 3
# A ratio of noise levels. `multistep` extrapolates from each step, which magnifies a short one's fresh noise.
_SHORTEST_FIRST_STEP = 0.7
# Warm enough that variations differ, and cool enough that they stay sentences.
_VARYING = Writing(temperature=0.7)


def rows_per_batch(network: NetworkSettings, shape: Sequence[int], device: torch.device) -> int:
    tokens = NETWORKS[network.kind].tokens(network, shape)
    fewest, most = _CPU_ELEMENTS
    on_cpu = min(most, max(fewest, _CPU_TOKENS_PER_WIDTH * network.width**2))
    return max(1, _BATCH_ELEMENTS.get(device.type, on_cpu) // (tokens * network.width))


class Choices(NamedTuple):
    """How the user asked to sample. None is the model's own."""

    seed: int = 0
    sampler: str | None = None
    steps: int | None = None
    guidance: float | None = None


@dataclass(frozen=True)
class Sampling:
    """A model, with the user's choices checked and the model's defaults filled in."""

    model: BridgeModel
    seed: int
    sampler: str
    steps: int
    guidance: float
    checks_sources: bool = True
    """Whether to speak of sources that lie far out, which is of use only where they are the user's own."""
    steer: Callable[[Tensor, Direction], Tensor] | None = None
    """Corrects each expected target, as where a mask keeps part of it."""
    stages: int | None = None
    """The evaluations in which a distilled model's student crosses. Work along the path is always its teacher's."""

    @classmethod
    def of(
        cls,
        model: BridgeModel,
        seed: int = 0,
        sampler: str | None = None,
        steps: int | None = None,
        guidance: float | None = None,
    ) -> "Sampling":
        defaults, samplers = model.config.sampling, model.transport.samplers
        by_student = model.student is not None and sampler is None and guidance in (None, defaults.guidance)
        sampler, asked_steps = sampler or defaults.sampler, steps
        if sampler not in samplers:
            kind = model.config.transport.kind
            raise BibridgeError(
                f"A {kind} model has no sampler {sampler!r}. {did_you_mean(sampler, samplers)}"
            )
        if steps is None:
            steps = (
                defaults.steps if sampler == defaults.sampler else max(defaults.steps, defaults.path_steps)
            )
        require_amount(Limit.SAMPLING_STEPS, "steps", steps)
        if not isinstance(seed, Integral):
            raise BibridgeError(f"seed must be a whole number, not {seed!r}.")
        if guidance is None:
            guidance = defaults.guidance * (model.config.state_only and model.transport.conditioned)
        require_between("guidance", guidance, 0)
        if guidance and not model.transport.conditioned:
            raise BibridgeError("A bare flow has no condition to guide toward. Leave guidance at 0.")
        if guidance:
            model.require_state_only("Guidance")
        stages = int(asked_steps or _DEFAULT_STAGES)
        if by_student and stages <= STAGES:
            return cls(model, int(seed), sampler, int(steps), float(guidance), stages=stages)
        warn_of_few_steps(model.transport, sampler, int(steps))
        return cls(model, int(seed), sampler, int(steps), float(guidance))

    @classmethod
    def along_path(
        cls,
        model: BridgeModel,
        seed: int = 0,
        sampler: str | None = None,
        steps: int | None = None,
        guidance: float | None = None,
    ) -> "Sampling":
        """For work on the states between the ends, whose defaults are the SDE in even steps."""
        defaults = model.config.sampling
        sampler = sampler or ("euler" if defaults.sampler == "euler" else "bridge")
        return cls.of(model, seed, sampler, defaults.path_steps if steps is None else steps, guidance)

    @classmethod
    def varying(
        cls,
        model: BridgeModel,
        seed: int = 0,
        sampler: str | None = None,
        steps: int | None = None,
        guidance: float | None = None,
    ) -> "Sampling":
        """A model that reads its source back from the state can join its own sampler's path anywhere."""
        chosen = cls.of if model.predictor.recalls else cls.along_path
        return chosen(model, seed, sampler, steps, guidance).by_teacher

    @property
    def by_teacher(self) -> "Sampling":
        return replace(self, stages=None)

    @property
    def stepper(self) -> Stepper:
        return stepper_for(self.model.transport, self.sampler, self.model.config.sampling.fresh_noise)

    @property
    def batch_size(self) -> int:
        return rows_per_batch(self.model.config.network, self.model.x1.shape, self.model.device)

    def batches(self, rows: int) -> Iterator[slice]:
        return (slice(start, min(rows, start + self.batch_size)) for start in range(0, rows, self.batch_size))

    def grid(self, direction: Direction) -> Tensor:
        defaults = self.model.config.sampling
        levels = defaults.largest_noise, defaults.smallest_noise
        return sampling_grid(self.model.transport, direction, self.sampler, self.steps, *levels)

    def grid_from(self, t: Tensor, direction: Direction) -> Tensor:
        """The time `t` (), and then the rest of the grid."""
        grid = self.grid(direction)
        later = direction.progress(grid) > direction.progress(t) + 1e-9
        if self.sampler == "multistep" and self.model.config.sampling.fresh_noise:
            first, levels = (
                self.model.transport.given_source(each, direction).noise_level for each in (t, grid)
            )
            later &= levels <= _SHORTEST_FIRST_STEP * first
        return torch.cat([t[None], grid[later]])

    def predictor(self, label: Tensor | None = None, features: Tensor | None = None) -> Predictor:
        guidance = self.guidance * (self.steps >= _FEWEST_GUIDED_STEPS or not self.model.predictor.recalls)
        plain = PathPredictor(
            self.model.predictor, guidance, self.steps, label, partial(self.features_of, given=features)
        )
        if (steer := self.steer) is None:
            return plain
        return lambda state, t, direction, condition: steer(plain(state, t, direction, condition), direction)

    def features_of(
        self, sources: Tensor, direction: Direction, given: Tensor | None = None
    ) -> Tensor | None:
        """(B, width), where the direction has an encoder.

        Unless they are `given`, it sees what the sources decode to, which for pictures is less than the originals.
        """
        codec = direction.order(*self.model.codecs)[0]
        if codec.encoder is None or direction not in self.model.predictor.encoded:
            return None
        return codec.encoder.encode(codec.decode(sources), sources.device) if given is None else given

    def noise(self, first_row: int, rows: int, purpose: str = "sample") -> SeededNoise:
        return SeededNoise(self.seed, torch.arange(first_row, first_row + rows), purpose)

    def scaled(self, noise: Noise) -> Noise:
        scale = self.model.config.sampling.noise_scale
        return noise if scale == 1 else ScaledNoise(noise, scale)

    def cross(
        self,
        sources: Tensor,
        direction: Direction,
        first_row: int = 0,
        label: Tensor | None = None,
        noise: Noise | None = None,
        features: Tensor | None = None,
    ) -> Tensor:
        """One batch of targets for `sources` (B, ...), which are rows `first_row` onward."""
        self.model.require(direction)
        noise = noise or self.noise(first_row, len(sources))
        if head := self.model.predictor.sequential(direction):
            return finite(self._written(head, sources, direction, noise, features))
        if self.stages and self.steer is None:
            return finite(self._by_student(self.stages, sources, direction, label, noise, features))
        return finite(deque(self._trace(sources, direction, label, noise, features), maxlen=1)[0])

    def path(
        self,
        sources: Tensor,
        direction: Direction,
        label: Tensor | None = None,
        features: Tensor | None = None,
    ) -> Tensor:
        """(steps + 1, B, ...): every state that `cross` passes through."""
        self.model.require(direction)
        return finite(
            torch.stack(list(self._trace(sources, direction, label, self.noise(0, len(sources)), features)))
        )

    @torch.no_grad()
    def _by_student(
        self,
        stages: int,
        sources: Tensor,
        direction: Direction,
        label: Tensor | None,
        noise: Noise,
        features: Tensor | None,
    ) -> Tensor:
        student, features = self.model.student, self.features_of(sources, direction, features)
        assert student is not None
        query = Query(
            sources, torch.empty(0), direction, sources, label=label, memo=Memo(), features=features
        )
        with autocast(sources.device, student.fast_dtype(sources.device)):
            return deque(student.estimates(query, self.scaled(noise).normal(sources), stages), maxlen=1)[0]

    @torch.no_grad()
    def _written(
        self,
        head: SequentialHead,
        sources: Tensor,
        direction: Direction,
        noise: Noise,
        features: Tensor | None,
    ) -> Tensor:
        settings, features = self.model.config.sampling, self.features_of(sources, direction, features)
        query = Query(sources, self.grid(direction)[0], direction, sources, features=features)
        condition = self.model.predictor.condition_of(query)
        assert condition is not None
        writing = Writing(
            settings.temperature, self.guidance * settings.writer_guidance, settings.repeats, settings.drafts
        )
        return head.written(condition, writing, noise)

    def _trace(
        self,
        sources: Tensor,
        direction: Direction,
        label: Tensor | None,
        noise: Noise,
        features: Tensor | None,
    ) -> Iterator[Tensor]:
        transport, features = self.model.transport, self.features_of(sources, direction, features)
        if head := self.model.predictor.sequential(direction):
            assert isinstance(transport, BrownianBridge)
            target, grid = self._written(head, sources, direction, noise, features), self.grid(direction)
            return states_in_turn(
                transport, head, transport.start(sources, noise), target, grid, direction, noise
            )
        noise = self.scaled(noise)
        grid, start = self.grid(direction), transport.start(sources, noise)
        return trace(
            self.crossing_predictor(grid, label, features), start, grid, self.stepper, noise, sources
        )

    def crossing_predictor(self, grid: Tensor, label: Tensor | None, features: Tensor | None) -> Predictor:
        """For a whole crossing, of which the multistep sampler guides only the first part."""
        predictor = self.predictor(label, features)
        share = self.model.config.sampling.guided_share if self.sampler == "multistep" else 1
        if not self.guidance or share == 1:
            return predictor
        return guided_early(predictor, replace(self, guidance=0.0).predictor(label, features), grid, share)

    def variations(self, source: Tensor, away: Direction, strength: float, count: int) -> Iterator[Tensor]:
        """`count` variations of `source` (1, ...), a batch at a time."""
        sources = source.expand(count, *source.shape[1:])
        return (self.round_trip(sources[rows], away, strength, rows.start) for rows in self.batches(count))

    def round_trip(
        self,
        sources: Tensor,
        away: Direction,
        strength: float,
        first_row: int = 0,
        label: Tensor | None = None,
    ) -> Tensor:
        """One batch of variations of `sources` (B, ...)."""
        model, kind = self.model, self.model.config.transport.kind
        require_between("strength", strength, 0, 1)
        if kind in ("regression", "diffusion"):
            raise BibridgeError(f"A {kind} model has no path from its source to turn back on. Use a bridge.")
        if model.transport.conditioned:
            model.require_state_only("Varying")
        for direction in [away.opposite] if kind == "noise-to-data" else Direction:
            model.require(direction)
        noise = self.noise(first_row, len(sources))
        if model.predictor.recalls:
            return finite(self._by_recall(sources, away, strength, noise)) if strength else sources
        if strength and (head := model.predictor.sequential(away.opposite)):
            # The way out takes back the last turns, and the way back is not told the source.
            with torch.no_grad():
                return head.rewritten(sources, strength, torch.zeros_like(sources), _VARYING, noise)
        return finite(self.there_and_back(sources, away, strength, noise, label))

    @torch.no_grad()
    def _by_recall(self, sources: Tensor, away: Direction, strength: float, noise: SeededNoise) -> Tensor:
        """Algorithm 1 with each leg in its exact law: a bridge is its far end, and then a pinned Brownian path.

        The way back has the state alone. It draws the text from its posterior there, and goes on told that.
        """
        predictor, transport, back = self.model.predictor, self.model.transport, away.opposite
        t = away.progress(torch.tensor(strength, dtype=torch.float64))
        far = self.cross(sources, away, noise=noise) if predictor.holds_source else noise.normal(sources)
        turn = transport.draw(far, sources, t, back, noise.normal(sources))
        if predictor.recalling(back):
            seen = self.features_of(turn, back) if predictor.holds_source else None
            return predictor.recalled(Query(turn, t, back, features=seen), _VARYING, noise)
        text = predictor.recalled(Query(turn, t, away), _VARYING, noise) if predictor.holds_source else None
        return integrate(
            self.predictor(), turn, self.grid_from(t, back), self.stepper, self.scaled(noise), text
        )

    def there_and_back(
        self, sources: Tensor, away: Direction, strength: float, noise: SeededNoise, label: Tensor | None
    ) -> Tensor:
        """The path of `round_trip`, once all is checked."""
        path = self.steps, self.sampler, noise
        return round_trip(self.predictor(label), self.model.transport, sources, away, strength, *path)

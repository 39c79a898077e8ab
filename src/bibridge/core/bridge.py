"""The loss, sampling and variation for a user's own network, on the functions that bibridge's trainer uses."""

import torch
from torch import Tensor

from bibridge.core.direction import Direction
from bibridge.core.examples import draw_example
from bibridge.core.integrate import integrate
from bibridge.core.noise import SeededNoise
from bibridge.core.observation import observe
from bibridge.core.plain_network import PlainNetwork, call_plain
from bibridge.core.predictor import Predictor, guided, guided_early
from bibridge.core.round_trip import round_trip
from bibridge.core.schedules import named_schedules
from bibridge.core.steppers import stepper_for
from bibridge.core.times import TrainingTimes, sampling_grid
from bibridge.core.transport import BrownianBridge
from bibridge.runtime.errors import BibridgeError, require_between, require_choice, require_count

_TIME_MARGIN = 9.9e-4
_NOISE_LEVELS_SAMPLED = (60.0, 0.02)
_GUIDED_SHARE = 0.6


class Bridge:
    """A bidirectional diffusion bridge between two batches of tensors (B, ...) of about unit variance.

    A network is any `net(state, t, source, mode)` that returns a tensor like `state`. t is (B,) in [0, 1], with
    x0 at 0. mode is (B,) integers: 0 forward and 1 in reverse, plus 2 where the source is withheld, and is
    zeros. The bridge does the preconditioning, so the state and the output have about unit variance.

    The volatility `schedule` is "periodic", "uniform" or "cosine", and `volatility` scales it. Training `times`
    are "noise-level" or "logit-normal", where the log noise level or logit(t) is normal with `time_mean` and
    `time_std`, or "uniform". `condition_dropout` is the share of the rows that train without their source,
    which `vary` and guidance need.

    Without a `seed`, each method draws one from torch's own generator. With one, row i's noise depends on
    (seed, i) alone.
    """

    def __init__(
        self,
        *,
        schedule: str = "periodic",
        volatility: float = 2.0,
        times: str = "noise-level",
        time_mean: float = -0.2,
        time_std: float = 1.3,
        condition_dropout: float = 0.4,
    ) -> None:
        require_between("volatility", volatility, 1e-6)
        require_between("time_mean", time_mean, -20, 20)
        require_between("time_std", time_std, 0)
        require_between("condition_dropout", condition_dropout, 0, 1)
        require_choice("schedule", schedule, named_schedules(volatility))
        require_choice("kind of times", times, ("noise-level", "logit-normal", "uniform"))
        self._transport = BrownianBridge(named_schedules(volatility)[schedule])
        self._times = TrainingTimes(times, time_mean, time_std, _TIME_MARGIN)
        self._dropout = condition_dropout

    def loss(self, net: PlainNetwork, x0: Tensor, x1: Tensor, *, seed: int | None = None) -> Tensor:
        """A scalar: Eqs. 6 and 8, averaged over the rows and the two directions. Row i of x0 goes with that of x1."""
        _require_batch("x0", x0)
        _require_batch("x1", x1)
        if x0.shape != x1.shape:
            raise BibridgeError(
                f"x0 has shape {tuple(x0.shape)} and x1 has {tuple(x1.shape)}, but the two ends of a bridge need "
                "one shape. Pad the smaller with zeros."
            )
        noise, losses = _noise(seed, x0, "train"), []
        for direction in Direction:
            source, target = direction.order(x0, x1)
            state, t, keep = draw_example(
                self._transport, source, target, direction, self._times, self._dropout, noise
            )
            seen = observe(self._transport, state, t, direction, source, keep)
            output = call_plain(net, seen.scaled, t, direction, source, keep)
            losses.append(seen.losses(seen.corrected(output), target))
        return torch.cat(losses).mean()

    @torch.no_grad()
    def sample(
        self,
        net: PlainNetwork,
        source: Tensor,
        *,
        reverse: bool = False,
        steps: int = 20,
        sampler: str = "multistep",
        guidance: float = 0.0,
        seed: int | None = None,
    ) -> Tensor:
        """An x1 for each row of x0, or with `reverse` an x0 for each row of x1.

        The other samplers are "bridge", "euler" and "probability-flow". They step evenly in t, and need more steps.
        """
        _require_batch("source", source)
        require_count("steps", steps)
        require_choice("sampler", sampler, self._transport.samplers)
        require_between("guidance", guidance, 0)
        if guidance:
            self._require_state_only("Guidance")
        grid = sampling_grid(self._transport, Direction.of(reverse), sampler, steps, *_NOISE_LEVELS_SAMPLED)
        plain = self._predictor(net)
        predictor = guided_early(
            guided(plain, guidance), plain, grid, _GUIDED_SHARE if sampler == "multistep" else 1
        )
        stepper = stepper_for(self._transport, sampler)
        return integrate(predictor, source, grid, stepper, _noise(seed, source, "sample"), source)

    @torch.no_grad()
    def vary(
        self,
        net: PlainNetwork,
        x: Tensor,
        *,
        strength: float = 0.5,
        reverse: bool = False,
        steps: int = 50,
        seed: int | None = None,
    ) -> Tensor:
        """A variation of each row of x1, or with `reverse` of x0: `strength` of the way across, and back.

        `steps` would cross the whole bridge, and each of the two legs takes its share of them.
        """
        _require_batch("x", x)
        require_count("steps", steps)
        require_between("strength", strength, 0, 1)
        self._require_state_only("Varying")
        away, noise = Direction.of(reverse).opposite, _noise(seed, x, "sample")
        return round_trip(self._predictor(net), self._transport, x, away, strength, steps, "bridge", noise)

    def _predictor(self, net: PlainNetwork) -> Predictor:
        def predict(state: Tensor, t: Tensor, direction: Direction, condition: Tensor | None) -> Tensor:
            seen = observe(self._transport, state, t, direction, condition)
            return seen.corrected(call_plain(net, seen.scaled, t, direction, condition, None))

        return predict

    def _require_state_only(self, purpose: str) -> None:
        if not self._dropout:
            raise BibridgeError(
                f"{purpose} needs the state-only drift. Train with condition_dropout above 0."
            )


def _require_batch(name: str, x: object) -> None:
    if not (isinstance(x, Tensor) and x.is_floating_point() and x.ndim and x.numel()):
        got = f"{x.dtype} of shape {tuple(x.shape)}" if isinstance(x, Tensor) else f"a {type(x).__name__}"
        raise BibridgeError(f"{name} must be a floating-point tensor of shape (B, ...), but it is {got}.")


def _noise(seed: int | None, like: Tensor, purpose: str) -> SeededNoise:
    seed = int(torch.randint(2**62, ())) if seed is None else seed
    return SeededNoise(seed, torch.arange(len(like), device=like.device if like.is_cuda else "cpu"), purpose)

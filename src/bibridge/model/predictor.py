"""Networks as predictors of the target. How their output is to be read is settled here and nowhere else."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import torch
from torch import Tensor, nn

from bibridge.config.recipe import NetworkSettings
from bibridge.core.broadcast import per_row
from bibridge.core.direction import Direction
from bibridge.core.transport import Transport
from bibridge.modalities.text.head import TokenHead
from bibridge.model.covariance import Covariance
from bibridge.networks.base import Memo, NetworkInput, NetworkOutput
from bibridge.networks.ditxa import DiTXA
from bibridge.networks.mlp import ResidualMLP
from bibridge.networks.vector_dit import VectorDiT
from bibridge.runtime.allocator import keep_freed_memory
from bibridge.runtime.devices import full_precision

_NETWORKS = {"ditxa": DiTXA, "vector-dit": VectorDiT, "mlp": ResidualMLP}
_NOISE_LEVELS = (1e-2, 1e4)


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


class Estimate(NamedTuple):
    value: Tensor
    """The expected target (B, ...), or `TokenHead.queries` where `loss_weight` is None."""
    loss_weight: Tensor | None
    aligned: Tensor | None


class NetworkPredictor(nn.Module):
    """One network for both directions, or one for each that is learned."""

    def __init__(
        self,
        settings: NetworkSettings,
        transport: Transport,
        shape: Sequence[int],
        tokens: TokenHead | None = None,
        covariance: Covariance | None = None,
    ) -> None:
        """`tokens` makes the reverse direction classify, and `covariance` is that of the forward target."""
        super().__init__()
        keep_freed_memory()
        self.settings, self.transport, self.tokens = settings, transport, tokens
        # The codec saves it, so this copy is not part of the weights.
        self.covariance = covariance and Covariance(covariance.axes, covariance.variances, persistent=False)
        both = settings.directions == "both"
        self.directions = list(Direction) if both else [Direction(settings.directions)]
        # A single field serves both directions, and is learned as the forward one.
        self.learned = self.directions if transport.conditioned else [Direction.FORWARD]
        groups = [self.learned] if settings.shared else [[direction] for direction in self.learned]
        self.networks = nn.ModuleList(_NETWORKS[settings.kind](settings, shape, group) for group in groups)

    def forward(
        self,
        state: Tensor,
        t: Tensor,
        direction: Direction,
        condition: Tensor | None,
        label: Tensor | None = None,
        memo: Memo | None = None,
    ) -> Tensor:
        """The `Predictor` protocol."""
        estimate = self.estimate(Query(state, t, direction, condition, label=label, memo=memo))
        if self.tokens is not None and estimate.loss_weight is None:
            return self.tokens.mean(estimate.value)
        return estimate.value

    def losses(self, query: Query, target: Tensor, stored_target: Tensor) -> tuple[Tensor, Tensor | None]:
        """Each row's loss (B,), Eq. 6 or 8 averaged over coordinates, and the REPA projection if asked for."""
        value, weight, aligned = self.estimate(query)
        if weight is None:
            assert self.tokens is not None
            return self.tokens.cross_entropy(value, stored_target), aligned
        return (weight * (value - target).square()).flatten(1).mean(1), aligned

    def estimate(self, query: Query) -> Estimate:
        if not self.transport.conditioned:
            # The authors give their flow the null condition. Our small networks keep most of their
            # weights on the source's way in, so the state goes there and the capacity stays equal.
            condition = None if self.settings.cross_attention else query.state
            query = replace(query, condition=condition, keep=None, memo=None)
        return self._raw(query) if self.settings.output == "raw" else self._endpoint(query)

    def _raw(self, query: Query) -> Estimate:
        """The authors' way: the state goes in as it is, and a score, velocity or noise comes out."""
        time, direction = self.transport.network_inputs(query.t, query.direction)
        output, aligned = self._run(replace(query, direction=direction), query.state, time)
        raw = self.transport.raw_output(query.t, query.direction)
        keep_state, gain, weight = (per_row(coefficient, query.state) for coefficient in raw)
        return Estimate(keep_state * query.state + gain * output, weight, aligned)

    def _endpoint(self, query: Query) -> Estimate:
        """Take out the source, which leaves the target under noise, and weigh that against the network.

        The network gives a guess and how far it trusts it. Where it is sure, as of a white background, no
        noise survives, even at levels that training rarely visits. Under the null condition the source
        is unknown, and counts as noise. Input scaling and loss weight follow Karras et al. 2022.
        """
        state, t, direction = query.state, query.t, query.direction
        given = self.transport.given_source(t, direction)
        seen = given if query.condition is not None else self.transport.without_source(t, direction)
        if query.keep is not None:
            without = self.transport.without_source(t, direction)
            seen = type(given)(*(torch.where(query.keep, a, b) for a, b in zip(given, without, strict=True)))

        rest = state if query.condition is None else state - per_row(seen.start, state) * query.condition
        # u / sqrt(1 + sigma^2) for u = target + sigma z, written so that it is 0 at the source, not 0 / 0.
        scaled = rest / per_row(torch.hypot(seen.target, seen.noise).clamp(min=1e-6), state)
        sigma = seen.noise_level.clamp(*_NOISE_LEVELS)
        spread = (1 + sigma**2).sqrt()
        observed, precision = scaled * per_row(spread, state), per_row(sigma**-2, state)
        covariance = self.covariance if direction is Direction.FORWARD else None
        if covariance is not None and self.settings.filter_state:
            # The Wiener estimate fades where the state is all noise, so the network need not learn to ignore it.
            with full_precision(state.device):
                scaled = covariance.denoise(observed, precision)
        # The time features are sinusoids of 1000 times this: up to 2.5 radians per unit of log noise.
        output, aligned = self._run(query, scaled, given.noise_level.log().clamp(-5, 5) / 400)
        guess, log_variance = output.chunk(2, dim=1)

        if self.tokens is not None and direction is Direction.REVERSE:
            # Probabilities need no variance, so that half of the output names the kind of token.
            return Estimate(self.tokens.queries(guess, log_variance, observed, precision), None, aligned)
        # The posterior mean under a Gaussian prior: the state counts for variance / (variance + sigma^2).
        trust, surprise = torch.sigmoid(log_variance + precision.log()), observed - guess
        if covariance is not None:
            # The data's covariance replaces the unit one. Otherwise each patch is drawn by itself until
            # attention has learned better, which on photographs takes far longer than a laptop has.
            with full_precision(state.device):
                surprise = covariance.denoise(surprise, precision) * (1 + 1 / precision)
        return Estimate(torch.addcmul(guess, trust, surprise), 1 + precision, aligned)

    def _run(self, query: Query, state: Tensor, time: Tensor) -> NetworkOutput:
        network = self.networks[0 if self.settings.shared else self.learned.index(query.direction)]
        keep = None if query.keep is None else query.keep.to(state.device)
        time = time.reshape(-1).float().to(state.device)
        output, aligned = network(
            NetworkInput(
                state, time, query.direction, query.condition, keep, query.label, query.align, query.memo
            )
        )
        return NetworkOutput(output.float(), aligned)

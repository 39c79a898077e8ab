"""How a network's output becomes an expected endpoint, and its loss. The codec of a target chooses its head."""

from abc import ABC, abstractmethod
from typing import NamedTuple

import torch
from torch import Tensor, nn

from bibridge.core.noise import Noise
from bibridge.core.observation import Observation
from bibridge.model.covariance import Covariance
from bibridge.runtime.devices import full_precision


class Reading(NamedTuple):
    """What a network made of an observation. Both tensors are (B, ...)."""

    guess: Tensor
    log_variance: Tensor | None
    """Of the guess. None for a plain network, whose one output corrects the observation."""
    seen: Observation


class Head(nn.Module):
    """For endpoints of about unit variance, with independent coordinates.

    The network gives a guess and how far it trusts it. Where it is sure, as of a white background, no noise
    survives, even at levels that training rarely visits.
    """

    name: str = "head"
    """Its weights, if it has any, are stored under this."""

    def shown(self, seen: Observation) -> Tensor:
        """The state that the network gets."""
        return seen.scaled

    def expected(self, reading: Reading) -> Tensor:
        """The expected target (B, ...)."""
        guess, log_variance, seen = reading
        if log_variance is None:
            return seen._replace(noisy=self._filtered(seen.noisy, seen)).corrected(guess)
        # The posterior mean under a Gaussian prior: the state counts for variance / (variance + sigma^2).
        trust = torch.sigmoid(log_variance + seen.precision.log())
        return torch.addcmul(guess, trust, self._filtered(seen.noisy - guess, seen))

    def losses(self, reading: Reading, target: Tensor, stored_target: Tensor) -> Tensor:
        """(B,), for the target both as an endpoint and as its codec stores it."""
        return reading.seen.losses(self.expected(reading), target)

    def inherit(self, earlier: "Head") -> None:
        """Take over what the head of the model that is being fine-tuned has learned."""
        self.load_state_dict(earlier.state_dict())

    def _filtered(self, noisy: Tensor, seen: Observation) -> Tensor:
        return noisy


class FilteredHead(Head):
    """The data's covariance replaces the unit one.

    Otherwise each patch of a picture is drawn by itself until attention has learned better, which on
    photographs takes far longer than a laptop has.
    """

    def __init__(self, covariance: Covariance, filter_state: bool) -> None:
        super().__init__()
        # The codec saves it, so this copy is not part of the weights.
        self.covariance = Covariance(covariance.axes, covariance.variances, persistent=False)
        self.filter_state = filter_state

    def shown(self, seen: Observation) -> Tensor:
        if not self.filter_state:
            return seen.scaled
        # The Wiener estimate fades where the state is all noise, so the network need not learn to ignore it.
        with full_precision(seen.noisy.device):
            return self.covariance.denoise(seen.noisy, seen.precision)

    def _filtered(self, noisy: Tensor, seen: Observation) -> Tensor:
        with full_precision(noisy.device):
            return self.covariance.denoise(noisy, seen.precision) * (1 + 1 / seen.precision)


class Writing(NamedTuple):
    temperature: float = 0.0
    guidance: float = 0.0
    repeats: bool = False
    """Whether a run of three parts may come twice."""
    drafts: int = 1
    """Of this many targets, the one that is most like the others is kept."""


class SequentialHead(Head, ABC):
    """For a target whose parts cross the bridge one after another, each in a turn of its own.

    Only one part is then ever undecided, and what the state says of it has a closed form. All that must be
    learned is its law given the source and the earlier parts, so the head needs no network beside it.
    A `condition` (B, ...) of zeros is the null one.
    """

    @abstractmethod
    def losses_in_turn(self, condition: Tensor, stored_target: Tensor) -> Tensor:
        """(B,), of all turns at once."""

    @abstractmethod
    def expected_in_turn(self, condition: Tensor, stored_target: Tensor) -> Tensor:
        """(B, ...): each part as it is expected at its own turn, with gradients."""

    @abstractmethod
    def written(self, condition: Tensor, writing: Writing, noise: Noise) -> Tensor:
        """A target (B, ...)."""

    @abstractmethod
    def rewritten(
        self, target: Tensor, share: float, condition: Tensor, writing: Writing, noise: Noise
    ) -> Tensor:
        """With the last `share` of its turns taken again."""

    @abstractmethod
    def progress(self, target: Tensor, elapsed: float) -> Tensor:
        """(B, ...): how far each coordinate has come, from 0 to 1, after that share of the whole time."""


class RecallingHead(SequentialHead, ABC):
    """For a target that can be read back from any state. The drift of the other direction, told what is read
    there, is then its state-only drift (Corollary 13), and need not be learned.

    Its conditions are its own summaries.
    """

    @abstractmethod
    def expect_features(self, width: int) -> None:
        """Called once, where the source has an encoder."""

    @abstractmethod
    def summary(self, source: Tensor, clarity: Tensor, features: Tensor | None) -> Tensor:
        """(B, width), of the best linear estimate of a source. `clarity` (B, 1) is the share of it that is known."""

    @abstractmethod
    def recalled(self, summary: Tensor, seen: Observation, writing: Writing, noise: Noise) -> Tensor:
        """A target (B, ...) from its posterior, given what a state shows of the source and has `seen` of the target."""

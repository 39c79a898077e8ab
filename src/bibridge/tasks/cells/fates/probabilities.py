"""From sampled cells to the probabilities of their types."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from bibridge.runtime.errors import warn
from bibridge.sampling.sampling import Sampling
from bibridge.sampling.targets import Sources
from bibridge.tasks.cells.trajectories import Trajectory

_BLOCKS = 4


class Cohort(NamedTuple):
    """The cells of one time, and where they are taken."""

    trajectory: Trajectory
    sources: Sources


@dataclass(frozen=True)
class Fates:
    names: list[str]
    probabilities: np.ndarray
    """(sources, names), for one cohort after another."""
    errors: np.ndarray
    """Their standard errors from sampling, or NaN for a single sample."""
    mean_targets: Tensor
    """(sources, width) endpoints."""

    def noise_share(self, places: slice) -> float:
        """How much of the variance between these sources' probabilities is due to sampling."""
        variance = self.probabilities[places].var(0).sum()
        return (
            float(min(np.square(self.errors[places]).mean(0).sum() / variance, 1)) if variance > 1e-6 else 0.0
        )


def sample_fates(
    cohorts: Sequence[Cohort],
    sampling: Sampling,
    count: int,
    seen: Callable[[Tensor], object] = lambda _: None,
) -> Fates:
    """Draw `count` cells of one target time for each source, and average the types that they are given.

    `seen` is shown the samples (some sources, count, width), in order.
    """
    target = cohorts[0].trajectory.target
    if not target.label_names:
        warn(
            f"The model was trained without --label-key, so its fates are {target.population.types} k-means "
            "clusters of its cells."
        )
    parts = []
    for trajectory, sources in cohorts:
        for _, targets in trajectory.targets(sampling, sources, count, stratified=True):
            chances = target.population.probabilities(targets)
            parts.append(
                [part.float().cpu() for part in (chances.mean(1), _errors(chances), targets.mean(1))]
            )
            seen(targets)
    means, errors, states = map(torch.cat, zip(*parts, strict=True))
    probabilities = means.double().numpy()
    return Fates(
        target.type_names,
        probabilities / probabilities.sum(1, keepdims=True),
        errors.double().numpy(),
        states,
    )


def _errors(chances: Tensor) -> Tensor:
    """(sources, count, types) -> (sources, types), by batch means, since each run of Sobol points is stratified too."""
    if (blocks := min(_BLOCKS, chances.shape[1])) < 2:
        return torch.full_like(chances[:, 0], torch.nan)
    return torch.stack([block.mean(1) for block in chances.tensor_split(blocks, 1)]).std(0) / blocks**0.5

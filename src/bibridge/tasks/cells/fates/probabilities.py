"""From sampled cells to the probabilities of their types."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from bibridge.modalities.cell.codec import CellCodec
from bibridge.networks.layers import linear
from bibridge.runtime.devices import seeded
from bibridge.runtime.errors import import_extra, warn
from bibridge.sampling.sampling import Sampling
from bibridge.sampling.targets import Sources
from bibridge.tasks.cells.trajectories import Trajectory

_CLUSTERS = 8
_CLASSIFIER_WIDTH, _CLASSIFIER_STEPS, _CLASSIFIER_BATCH = 64, 1000, 256
# In many dimensions a generated cell lies off the real ones, and the classifier must name it all the same.
_JITTER = 0.03


class Cohort(NamedTuple):
    """The cells of one time, and where they are taken."""

    trajectory: Trajectory
    sources: Sources


@dataclass(frozen=True)
class Fates:
    names: list[str]
    probabilities: np.ndarray
    """(sources, names), for one cohort after another."""
    mean_targets: Tensor
    """(sources, width) endpoints."""
    classifier: nn.Module
    """On the CPU: from endpoints of the target to the logits of `names`."""

    def frame(self, adata: Any, rows: np.ndarray) -> Any:
        """A DataFrame with a row for every cell of `adata`, NaN but in `rows`."""
        values = np.full((adata.n_obs, len(self.names)), np.nan)
        values[rows] = self.probabilities
        return import_extra("pandas", "cells").DataFrame(values, adata.obs_names, self.names)

    def types_of(self, endpoints: np.ndarray) -> np.ndarray:
        """(cells, names): the probabilities of what cells of the target's time already are."""
        return self.classifier(torch.from_numpy(endpoints)).double().softmax(-1).numpy()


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
    names, classifier = fate_classifier(target)
    classifier.to(sampling.model.device)
    chances, means = [torch.zeros(0, len(names))], [torch.zeros(0, target.width)]
    for trajectory, sources in cohorts:
        for _, targets in trajectory.targets(sampling, sources, count, stratified=True):
            chances.append(classifier(targets).softmax(-1).mean(1).float().cpu())
            means.append(targets.mean(1).float().cpu())
            seen(targets)
    probabilities = torch.cat(chances).double().numpy()
    return Fates(
        names, probabilities / probabilities.sum(1, keepdims=True), torch.cat(means), classifier.cpu()
    )


def fate_classifier(codec: CellCodec) -> tuple[list[str], nn.Module]:
    """The names of the types, and a network on the CPU from endpoints to their logits."""
    names, labels = _reference_types(codec)
    known = labels >= 0
    return names, _fit_classifier(codec.reference.cpu()[known], labels[known], len(names))


def _reference_types(codec: CellCodec) -> tuple[list[str], Tensor]:
    if codec.label_names:
        return codec.label_names, codec.reference_labels.cpu().long()
    cells = codec.reference.cpu().numpy()
    count = min(_CLUSTERS, len(np.unique(cells, axis=0)))
    warn(
        f"The model was trained without --label-key, so its fates are {count} k-means clusters of its cells."
    )
    clusters = (
        import_extra("sklearn.cluster", "cells").KMeans(count, n_init=3, random_state=0).fit_predict(cells)
    )
    return [f"cluster {number + 1}" for number in range(count)], torch.from_numpy(clusters).long()


def _fit_classifier(cells: Tensor, labels: Tensor, types: int) -> nn.Module:
    """A small MLP on the training cells. Nearest neighbours would cost more than sampling does."""
    with seeded(0), torch.enable_grad():
        width = _CLASSIFIER_WIDTH
        classifier = nn.Sequential(
            nn.Linear(cells.shape[1], width),
            nn.ReLU(),
            nn.Linear(width, width),
            nn.ReLU(),
            linear(width, types, zero=True),
        )
        optimiser = torch.optim.AdamW(classifier.parameters(), weight_decay=0.05, fused=True)
        jitter = _JITTER * cells.shape[1] ** 0.5
        for step in range(_CLASSIFIER_STEPS):
            optimiser.param_groups[0]["lr"] = 0.01 * (1 - step / _CLASSIFIER_STEPS)
            rows = torch.randint(len(cells), (_CLASSIFIER_BATCH,))
            F.cross_entropy(
                classifier(cells[rows] + jitter * torch.randn_like(cells[rows])), labels[rows]
            ).backward()
            optimiser.step()
            optimiser.zero_grad()
    return classifier.requires_grad_(False)

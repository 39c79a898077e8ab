"""What a model keeps of the cells of one time: clusters and a classifier of types, and no single cell."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
import torch.nn.functional as F
from scipy.spatial.distance import cdist
from torch import Tensor, nn

from bibridge.networks.layers import linear
from bibridge.runtime.devices import seeded
from bibridge.runtime.errors import import_extra

_MOST_CELLS, _CELLS_OF_EVERY_TYPE, _CELLS_DRAWN = 20_000, 100, 2000
_MOST_CLUSTERS, _CELLS_PER_CLUSTER, _SMALLEST_CLUSTER = 128, 20, 5
_USUAL_SHARE, _MARGIN = 0.99, 1.25
_TYPES_WITHOUT_LABELS = 8
_WIDTH, _BATCH, _STEPS_OF_ALL_TIMES, _FEWEST_STEPS = 64, 256, 2000, 250
# In many dimensions a generated cell lies off the real ones, and the classifier must name it all the same.
_JITTER = 0.03
_ARRAYS = ("centres", "spreads", "sizes", "reach")


@dataclass(frozen=True)
class Population:
    """All its tensors stay on the CPU."""

    centres: np.ndarray
    """(clusters, width): the means of k-means clusters, each of several distinct cells."""
    spreads: np.ndarray
    sizes: np.ndarray
    reach: np.ndarray
    """(): nearly all training cells lie within this distance of a centre."""
    layers: list[Tensor]
    """The weights and biases of a small MLP. Nearest neighbours would cost more than sampling does."""

    @classmethod
    def fit(cls, cells: np.ndarray, labels: np.ndarray, types: int, steps: int) -> Self:
        """`labels` are below `types`, or -1 for none. Without any types, k-means clusters stand in for them."""
        clusters = _clusters(cells)
        if not types:
            types = min(_TYPES_WITHOUT_LABELS, len(np.unique(cells, axis=0)))
            labels = _k_means(cells, types, n_init=3)
        return cls(*clusters, _fit_classifier(cells[labels >= 0], labels[labels >= 0], types, steps))

    @classmethod
    def of_sample(cls, cells: np.ndarray, labels: np.ndarray, types: int, times: int) -> Self:
        """For one of a model's `times`, on a random sample with enough of every rare type for it to be named."""
        kept = [np.random.default_rng(0).permutation(len(cells))[:_MOST_CELLS]]
        kept += [np.flatnonzero(labels == label)[:_CELLS_OF_EVERY_TYPE] for label in range(types)]
        places = np.unique(np.concatenate(kept))
        return cls.fit(cells[places], labels[places], types, max(_FEWEST_STEPS, _STEPS_OF_ALL_TIMES // times))

    @property
    def types(self) -> int:
        return len(self.layers[-1])

    def probabilities(self, cells: Tensor) -> Tensor:
        """(..., width) -> (..., types), on the device of the cells."""
        layers = [layer.to(cells.device) for layer in self.layers]
        for place in range(0, len(layers), 2):
            cells = F.linear(cells.relu() if place else cells.float(), layers[place], layers[place + 1])
        return cells.softmax(-1)

    def distances(self, cells: np.ndarray) -> np.ndarray:
        """(cells,), where more than 1 is farther out than nearly any training cell."""
        if not len(self.centres):
            return np.zeros(len(cells))
        return cdist(cells, self.centres).min(1) / self.reach

    def simulate(self, count: int = _CELLS_DRAWN) -> np.ndarray:
        """(count, width) from a Gaussian at each cluster. Without clusters, all that is known is the scale."""
        random = np.random.default_rng(0)
        cells = random.normal(size=(count, self.centres.shape[1]))
        if len(self.centres):
            chosen = random.choice(len(self.sizes), count, p=self.sizes / self.sizes.sum())
            cells = self.centres[chosen] + self.spreads[chosen] * cells
        return cells.astype(np.float32)

    def examples(self, own_names: Sequence[str], names: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
        """Simulated cells, and their types as places in `names`, to carry what it knows into another fit."""
        cells = self.simulate()
        if not own_names:
            return cells, np.full(len(cells), -1)
        types = self.probabilities(torch.from_numpy(cells)).argmax(1).numpy()
        return cells, np.array([*map(names.index, own_names)])[types]

    def tensors(self) -> dict[str, Tensor]:
        arrays = {name: torch.tensor(getattr(self, name)) for name in _ARRAYS}
        return arrays | {f"layer{place}": layer for place, layer in enumerate(self.layers)}

    @classmethod
    def from_tensors(cls, tensors: dict[str, Tensor]) -> Self:
        centres, spreads, sizes, reach = (tensors[name].numpy() for name in _ARRAYS)
        layers = [tensors[f"layer{place}"] for place in range(len(tensors) - len(_ARRAYS))]
        return cls(centres, spreads, sizes, reach, layers)


def _k_means(cells: np.ndarray, count: int, **options: int) -> np.ndarray:
    return (
        import_extra("sklearn.cluster", "cells").KMeans(count, random_state=0, **options).fit_predict(cells)
    )


def _clusters(cells: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """A small cluster would give its cells away, so it is left out."""
    cells = np.unique(cells, axis=0)
    count = int(np.clip(len(cells) // _CELLS_PER_CLUSTER, 1, _MOST_CLUSTERS))
    ids = _k_means(cells, count, n_init=1, max_iter=10)
    kept = [cells[ids == cluster] for cluster in np.flatnonzero(np.bincount(ids) >= _SMALLEST_CLUSTER)]
    centres, spreads = (
        np.array([moment(each, 0) for each in kept], np.float32).reshape(len(kept), cells.shape[1])
        for moment in (np.mean, np.std)
    )
    usual = np.quantile(cdist(cells, centres).min(1), _USUAL_SHARE) if kept else 0.0
    return centres, spreads, np.array([*map(len, kept)], np.int64), np.array(max(_MARGIN * usual, 1e-3))


def _fit_classifier(examples: np.ndarray, answers: np.ndarray, types: int, steps: int) -> list[Tensor]:
    cells, labels = torch.from_numpy(examples), torch.from_numpy(answers).long()
    if types == 1:
        return [torch.zeros(1, cells.shape[1]), torch.zeros(1)]
    with seeded(0), torch.enable_grad():
        classifier = nn.Sequential(
            nn.Linear(cells.shape[1], _WIDTH),
            nn.ReLU(),
            nn.Linear(_WIDTH, _WIDTH),
            nn.ReLU(),
            linear(_WIDTH, types, zero=True),
        )
        optimiser = torch.optim.AdamW(classifier.parameters(), weight_decay=0.05, fused=True)
        jitter = _JITTER * cells.shape[1] ** 0.5
        for step in range(steps):
            optimiser.param_groups[0]["lr"] = 0.01 * (1 - step / steps)
            rows = torch.randint(len(cells), (_BATCH,))
            logits = classifier(cells[rows] + jitter * torch.randn_like(cells[rows]))
            F.cross_entropy(logits, labels[rows]).backward()
            optimiser.step()
            optimiser.zero_grad()
    return [weights.detach() for weights in classifier.parameters()]

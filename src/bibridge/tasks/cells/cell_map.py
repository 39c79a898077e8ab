"""Following one of the training cells that a cell model carries to its sampled kin of the other time."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor, nn

from bibridge.core.direction import Direction
from bibridge.model.bridge_model import BridgeModel
from bibridge.runtime.errors import BibridgeError, require_count
from bibridge.runtime.limits import Limit, require_amount
from bibridge.sampling.sampling import Sampling
from bibridge.sampling.targets import NO_CONTEXT, Sources, sample_targets
from bibridge.tasks.cells.fates import cell_codecs, fate_classifier


@dataclass(frozen=True)
class Kin:
    places: np.ndarray
    """(count, 2) on the map."""
    types: np.ndarray
    """(count,) the likeliest of each, as places in `probabilities`."""
    probabilities: dict[str, float]


class CellMap:
    """The model's own cells of both times, on their first two principal axes."""

    def __init__(self, model: BridgeModel, direction: Direction) -> None:
        self.direction = direction
        self.source, self.target = cell_codecs(model, direction)
        cells = torch.cat(
            [codec.reference.cpu() for codec in direction.order(self.source, self.target)]
        ).double()
        self._centre = cells.mean(0)
        axes = torch.linalg.svd(cells - self._centre, full_matrices=False).Vh[:2]
        self._axes = nn.functional.pad(axes.T, (0, 2 - len(axes)))

    def places(self, endpoints: Tensor) -> np.ndarray:
        return ((endpoints.cpu() - self._centre) @ self._axes).numpy()

    def label(self, cell: int) -> str | None:
        label = int(self.source.reference_labels[cell])
        return self.source.label_names[label] if label >= 0 and self.source.label_names else None

    def sample(self, sampling: Sampling, cell: int, count: int) -> Kin:
        """The model keeps no cell's context, so the samples take each context in turn."""
        require_amount(Limit.COUNT, "count", count)
        require_count("The cell's number", cell, least=0)
        if cell >= len(self.source.reference):
            raise BibridgeError(f"The cells are numbered from 0 to {len(self.source.reference) - 1:,}.")
        contexts = torch.tensor([NO_CONTEXT]) if self.source.context_key else None
        sources = Sources(self.source.reference[cell, None].cpu(), contexts=contexts)
        ((_, targets),) = sample_targets(sampling, sources, self.direction, count, stratified=True)
        names, classifier = self._classifier
        chances = classifier(targets[0].cpu()).softmax(-1)
        probabilities = dict(zip(names, chances.mean(0).tolist(), strict=True))
        return Kin(self.places(targets[0]), chances.argmax(-1).numpy(), probabilities)

    @cached_property
    def _classifier(self) -> tuple[list[str], nn.Module]:
        return fate_classifier(self.target)

"""Following one of the training cells that a cell model carries to its sampled kin of another time."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from bibridge.core.direction import Direction
from bibridge.modalities.cell.codec import CellCodec, codecs_in_time
from bibridge.model.bridge_model import BridgeModel
from bibridge.runtime.errors import BibridgeError, require_count
from bibridge.sampling.sampling import Sampling
from bibridge.sampling.targets import NO_CONTEXT, Sources
from bibridge.tasks.cells.fates import fate_classifier
from bibridge.tasks.cells.journeys import Journey


@dataclass(frozen=True)
class Kin:
    places: np.ndarray
    """(count, 2) on the map."""
    types: np.ndarray
    """(count,) the likeliest of each, as places in `probabilities`."""
    probabilities: dict[str, float]


class CellMap:
    """The model's own cells of all times, on their first two principal axes."""

    def __init__(self, model: BridgeModel, direction: Direction) -> None:
        codecs = codecs_in_time(model.codecs)
        self.direction, self._model = direction, model
        *self.sources, self.target = codecs if direction is Direction.FORWARD else codecs[::-1]
        self.endpoints = torch.cat([codec.reference.cpu() for codec in self.sources])
        """Of the cells that can be followed, which are numbered through one time after another."""
        cells = torch.cat([codec.reference.cpu() for codec in codecs]).double()
        self._centre = cells.mean(0)
        axes = torch.linalg.svd(cells - self._centre, full_matrices=False).Vh[:2]
        self._axes = nn.functional.pad(axes.T, (0, 2 - len(axes)))
        self._classifiers: dict[str, tuple[list[str], nn.Module]] = {}

    def places(self, endpoints: Tensor) -> np.ndarray:
        return ((endpoints.cpu() - self._centre) @ self._axes).numpy()

    def label(self, cell: int) -> str | None:
        """Its type, and its time where the model has more than two."""
        codec, place = self._find(cell)
        label = int(codec.reference_labels[place])
        words = [codec.label_names[label]] if label >= 0 and codec.label_names else []
        return ", ".join(words + [f"time {codec.time}"] * (len(self.sources) > 1)) or None

    def sample(self, sampling: Sampling, cell: int, count: int, to_time: str | None = None) -> Kin:
        """The model keeps no cell's context, so the samples take each context in turn."""
        require_count("count", count)
        require_count("The cell's number", cell, least=0)
        source, to_time = self._find(cell)[0], to_time or self.target.time
        if to_time in [codec.time for codec in self.sources[: self.sources.index(source) + 1]]:
            beyond = "a later" if self.direction is Direction.FORWARD else "an earlier"
            raise BibridgeError(f"This cell is of time {source.time}. Choose {beyond} time, or another cell.")
        journey = Journey.of(self._model, self.direction, source.time, to_time)
        contexts = torch.tensor([NO_CONTEXT]) if source.context_key else None
        sources = Sources(self.endpoints[cell, None], contexts=contexts)
        ((_, targets),) = journey.targets(sampling, sources, count, stratified=True)
        if to_time not in self._classifiers:
            self._classifiers[to_time] = fate_classifier(journey.target)
        names, classifier = self._classifiers[to_time]
        chances = classifier(targets[0].cpu()).softmax(-1)
        probabilities = dict(zip(names, chances.mean(0).tolist(), strict=True))
        return Kin(self.places(targets[0]), chances.argmax(-1).numpy(), probabilities)

    def _find(self, cell: int) -> tuple[CellCodec, int]:
        for codec in self.sources:
            if cell < len(codec.reference):
                return codec, cell
            cell -= len(codec.reference)
        raise BibridgeError(f"The cells are numbered from 0 to {len(self.endpoints) - 1:,}.")

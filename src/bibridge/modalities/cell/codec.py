"""The codec of the cells of one time. Both ends of a bridge share one space."""

import json
from typing import Any, Literal, Self

import numpy as np
from torch import Tensor

from bibridge.data.anndata_files import open_annotated
from bibridge.modalities.cell.conditions import Conditions
from bibridge.modalities.cell.embedding_space import EmbeddingSpace
from bibridge.modalities.cell.gene_space import GeneSpace
from bibridge.modalities.cell.noise import CountNoise, MeasurementNoise, noise_tensors, stored_noise
from bibridge.modalities.cell.obs import read_categories
from bibridge.modalities.cell.population import Population
from bibridge.modalities.cell.settings import CellSettings
from bibridge.modalities.cell.times import rows_of
from bibridge.model.codec import Codec, Codecs, CodecState

CellSpace = EmbeddingSpace | GeneSpace
_CONDITIONS_FILE = "conditions.json"


class CellCodec(Codec):
    """It keeps summaries of the training cells, so that a model alone can name and add noise to what it generates."""

    kind = "cells"
    modality = "cells"

    def __init__(
        self,
        space: CellSpace,
        population: Population,
        noise: MeasurementNoise | None,
        settings: CellSettings,
        time: str,
        label_names: list[str],
        context_names: list[str],
        trained_on: str,
        is_smooth: bool = False,
    ) -> None:
        """`settings` has every key and time filled in. `trained_on` is a digest of what decided the split.

        `is_smooth` says that its cells get noise only on request, as in models stored before version 3.
        """
        super().__init__()
        self.space, self.population, self.noise, self.is_smooth = space, population, noise, is_smooth
        self.settings, self.time, self.trained_on = settings, time, trained_on
        self.label_names, self.context_names = label_names, context_names
        self.time_key = settings.key
        self.label_key, self.context_key = settings.label_key or None, settings.context_key or None
        self.width = space.projection.width
        self.shape = (self.width,)
        self.middle: list[CellCodec] = []
        """The codec of the last time holds those of the times between the first and the last."""
        self.spans: list[tuple[int, int]] = [(0, 1)]
        """It also knows the pairs of times that the network learned, as places among all the times."""
        self.conditions: Conditions | None = None
        """And a screen's conditions."""
        self.volatility: Tensor | None = None
        """And, in a model stored before version 3, the noise between times, as (directions, gaps, width)."""

    @property
    def title(self) -> str:
        """For messages: "time 2", or a condition's name."""
        return self.time if self.settings.condition_key else f"time {self.time}"

    @property
    def type_names(self) -> list[str]:
        """Of what `population.probabilities` gives."""
        return self.label_names or [f"cluster {number + 1}" for number in range(self.population.types)]

    def named(self, time: str) -> "CellCodec":
        """That of all treated cells, for one condition."""
        return self._with(time, self.population, self.noise, self.label_names)

    def towards(self, later: "CellCodec", share: float, time: str) -> "CellCodec":
        """For a time between two. It knows the cells and the types of both."""
        names = list(dict.fromkeys(self.label_names + later.label_names))
        examples = [codec.population.examples(codec.label_names, names) for codec in (self, later)]
        cells, labels = map(np.concatenate, zip(*examples, strict=True))
        noise = (self if share < 0.5 else later).noise
        if isinstance(self.noise, CountNoise) and isinstance(later.noise, CountNoise) and not self.is_smooth:
            noise = self.noise.towards(later.noise, share)
        return self._with(time, Population.fit(cells, labels, len(names), steps=300), noise, names)

    def learn_types(self, cells: np.ndarray, labels: np.ndarray, names: list[str]) -> None:
        """In fine-tuning, from new training cells as well. `names` begin with `label_names`."""
        known, types = self.population.examples(self.label_names, names)
        self.population = Population.of_sample(np.r_[known, cells], np.r_[types, labels], len(names), times=2)
        self.label_names = names

    def _with(
        self, time: str, population: Population, noise: MeasurementNoise | None, label_names: list[str]
    ) -> "CellCodec":
        shared = self.context_names, self.trained_on, self.is_smooth
        return CellCodec(self.space, population, noise, self.settings, time, label_names, *shared)

    @property
    def columns(self) -> list[str]:
        """Of what `decode` gives: genes, or the axes of the embedding."""
        return self.space.columns

    def rows_in(self, adata: Any) -> np.ndarray:
        """The row numbers of the cells of this codec's time."""
        return rows_of(adata, self.settings, self.time, "the model's time")

    def contexts_in(self, adata: Any, rows: np.ndarray) -> np.ndarray | None:
        """Places in `context_names`, or -1 for a context that the model does not know. None if it has none."""
        if self.context_key is None:
            return None
        ids, _ = read_categories(adata, self.context_key, "cells.context_key").of(rows, self.context_names)
        return np.where(ids < len(self.context_names), ids, -1)

    def store(
        self,
        raw: Any,
        rows: np.ndarray | None = None,
        *,
        expression: Literal["auto", "counts", "logged"] = "auto",
        layer: str | None = None,
    ) -> np.ndarray:
        """All the cells of an AnnData, whatever their time, or those that `rows` numbers or marks."""
        adata = open_annotated(raw)
        everything = np.arange(adata.n_obs)
        ascending, order = np.unique(everything if rows is None else everything[rows], return_inverse=True)
        return encode_cells(self.space, adata, ascending, expression, layer)[order]

    def decode(self, endpoints: Tensor) -> np.ndarray:
        """(..., columns) float64: the units of the user's embedding, or log-normalised expression."""
        return self.space.decode(endpoints.detach().cpu().double().numpy())

    def state(self) -> CodecState:
        space = self.space.state()
        config = {
            key: getattr(self, key)
            for key in ("time", "label_names", "context_names", "trained_on", "is_smooth")
        }
        config |= {"space": space.config, "settings": self.settings.model_dump()}
        if self.middle:
            middle = [{"time": codec.time, "label_names": codec.label_names} for codec in self.middle]
            config |= {"middle": middle, "spans": self.spans}
        tensors = space.tensors | ({} if self.volatility is None else {"volatility": self.volatility})
        for place, codec in enumerate([self, *self.middle], -1):
            prefix = f"middle.{place}." * (place >= 0)
            parts = {
                "population": codec.population.tensors(),
                "noise": noise_tensors(codec.noise) if codec.noise else {},
            }
            tensors |= {f"{prefix}{part}.{name}": own[name] for part, own in parts.items() for name in own}
        documents = {_CONDITIONS_FILE: json.dumps(self.conditions.state())} if self.conditions else {}
        return CodecState(config, tensors, space.documents | documents)

    @classmethod
    def from_state(cls, state: CodecState) -> Self:
        config, tensors = dict(state.config), state.tensors
        settings = CellSettings(**config.pop("settings"))
        kind = EmbeddingSpace if settings.rep else GeneSpace
        space = kind.from_state(CodecState(config.pop("space"), tensors, state.documents))
        middle, spans = config.pop("middle", []), config.pop("spans", [(0, 1)])

        def under(prefix: str) -> dict[str, Tensor]:
            return {name.removeprefix(prefix): tensors[name] for name in tensors if name.startswith(prefix)}

        def of_time(prefix: str, own: dict[str, Any]) -> Any:
            population = Population.from_tensors(under(f"{prefix}population."))
            return cls(space, population, stored_noise(under(f"{prefix}noise.")), settings, **(config | own))

        codec = of_time("", {})
        codec.middle = [of_time(f"middle.{place}.", own) for place, own in enumerate(middle)]
        codec.spans, codec.volatility = [(start, end) for start, end in spans], tensors.get("volatility")
        if _CONDITIONS_FILE in state.documents:
            codec.conditions = Conditions.from_state(json.loads(state.documents[_CONDITIONS_FILE]))
        return codec


def codecs_in_time(codecs: Codecs) -> list[CellCodec]:
    """One for each time of a model, in order."""
    first, last = codecs
    assert isinstance(first, CellCodec) and isinstance(last, CellCodec)
    return [first, *last.middle, last]


def encode_cells(
    space: CellSpace,
    adata: Any,
    rows: np.ndarray,
    expression: Literal["auto", "counts", "logged"],
    layer: str | None = None,
) -> np.ndarray:
    """Ascending `rows` as float32 endpoints."""
    if not len(rows):
        return np.zeros((0, space.projection.width), np.float32)
    if isinstance(space, EmbeddingSpace):
        return space.encode(adata, rows).astype(np.float32)
    return space.encode(adata, rows, None if expression == "auto" else expression, layer).astype(np.float32)

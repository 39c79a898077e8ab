"""The codec of the cells of one time. Both ends of a bridge share one space."""

import json
from typing import Any, Literal, Self

import numpy as np
from torch import Tensor, nn

from bibridge.data.anndata_files import open_annotated
from bibridge.modalities.cell.counts import CountNoise
from bibridge.modalities.cell.obs import read_categories
from bibridge.modalities.cell.settings import CellSettings
from bibridge.modalities.cell.spaces import EmbeddingSpace, GeneSpace
from bibridge.modalities.cell.times import rows_at_time
from bibridge.model.codec import Codec, Codecs, CodecState

CellSpace = EmbeddingSpace | GeneSpace
_NAMES_FILE = "cells.json"


class CellCodec(Codec):
    """It also keeps training cells with their labels, so that a model alone can name what it generates."""

    kind = "cells"
    modality = "cells"
    reference: Tensor
    """(cells, width) endpoints of training cells of this time."""
    reference_labels: Tensor
    """Places in `label_names`, or -1 for a cell without a label."""

    def __init__(
        self,
        space: CellSpace,
        reference: Tensor,
        reference_labels: Tensor,
        settings: CellSettings,
        time: str,
        label_names: list[str],
        context_names: list[str],
        trained_on: str,
        noise: CountNoise | None = None,
    ) -> None:
        """`settings` has every key and time filled in. `trained_on` is a digest of the training clones."""
        super().__init__()
        self.space, self.settings, self.time, self.trained_on = space, settings, time, trained_on
        self.label_names, self.context_names = label_names, context_names
        self.time_key = str(settings.time_key)
        self.label_key, self.context_key = settings.label_key or None, settings.context_key or None
        self.width = space.projection.width
        self.shape = (self.width,)
        self.noise = noise
        """What turns this time's expression into counts, where the model was trained on any."""
        self.reference_names: list[str] | None = None
        """The obs_names of `reference`. Older models have none."""
        self.middle = nn.ModuleList()
        """The codec of the last time holds those of the times between the first and the last."""
        self.spans: list[tuple[int, int]] = [(0, 1)]
        """It also knows the pairs of times that the network learned, as places among all the times."""
        self.register_buffer("reference", reference)
        self.register_buffer("reference_labels", reference_labels)

    @property
    def columns(self) -> list[str]:
        """Of what `decode` gives: genes, or the axes of the embedding."""
        return self.space.columns

    def rows_in(self, adata: Any) -> np.ndarray:
        """The row numbers of the cells of this codec's time."""
        return rows_at_time(adata, self.time_key, self.time, "the model's time")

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
        config = {key: getattr(self, key) for key in ("time", "label_names", "context_names", "trained_on")}
        config |= {"space": space.config, "settings": self.settings.model_dump()}
        if self.middle:
            middle = [{"time": codec.time, "label_names": codec.label_names} for codec in self.middle]
            config |= {"middle": middle, "spans": self.spans}
        names = [codec.reference_names for codec in (self, *self.middle)]
        documents = {_NAMES_FILE: json.dumps(names)} if self.reference_names else {}
        return CodecState(config, space.tensors | self.state_dict(), space.documents | documents)

    @classmethod
    def from_state(cls, state: CodecState) -> Self:
        config, tensors = dict(state.config), state.tensors
        settings = CellSettings(**config.pop("settings"))
        kind = EmbeddingSpace if settings.rep else GeneSpace
        space = kind.from_state(CodecState(config.pop("space"), tensors, state.documents))
        middle, spans = config.pop("middle", []), config.pop("spans", [(0, 1)])

        def of_time(prefix: str, own: dict[str, Any]) -> Any:
            reference, labels = tensors[f"{prefix}reference"], tensors[f"{prefix}reference_labels"]
            noise = CountNoise.stored_in(tensors, f"{prefix}noise.")
            return cls(space, reference, labels, settings, **(config | own), noise=noise)

        codec = of_time("", {})
        codec.middle.extend(of_time(f"middle.{place}.", own) for place, own in enumerate(middle))
        codec.spans = [(start, end) for start, end in spans]
        names = json.loads(state.documents.get(_NAMES_FILE, "[]"))
        for each, own in zip([codec, *codec.middle], names, strict=False):
            each.reference_names = own
        return codec


def codecs_in_time(codecs: Codecs) -> list[CellCodec]:
    """One for each time of a model, in order."""
    first, last = codecs
    assert isinstance(first, CellCodec) and isinstance(last, CellCodec)
    return [first, *(codec for codec in last.middle if isinstance(codec, CellCodec)), last]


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

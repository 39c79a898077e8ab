"""Cells in the user's own embedding."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from bibridge.data.projection import Projection
from bibridge.modalities.cell.expression import (
    read_embedding,
)
from bibridge.modalities.cell.settings import CellSettings
from bibridge.model.codec import CodecState
from bibridge.runtime.errors import BibridgeError, some_of


@dataclass(frozen=True)
class EmbeddingSpace:
    rep: str
    projection: Projection
    names: list[str] | None

    @classmethod
    def fit(cls, adata: Any, rows: np.ndarray, rep: str, settings: CellSettings) -> Self:
        table = read_embedding(adata, rep, rows)
        projection = Projection.standardising(table.values, each_column=settings.protocol == "paper")
        if not projection.spread.any():
            raise BibridgeError(f"obsm[{rep!r}] is the same for all training cells. Choose another --rep.")
        return cls(rep, projection, table.columns)

    @property
    def columns(self) -> list[str]:
        return self.names or [f"{self.rep}_{n}" for n in range(self.projection.width)]

    def encode(self, adata: Any, rows: np.ndarray) -> np.ndarray:
        if self.rep not in adata.obsm:
            raise BibridgeError(
                f"The model was trained on obsm[{self.rep!r}], which these cells lack (they have: "
                f"{some_of(adata.obsm, 30) or 'none'}). Place them in that same embedding first."
            )
        table = read_embedding(adata, self.rep, rows)
        if not (self.names and table.columns) and table.values.shape[1] != self.projection.width:
            raise BibridgeError(
                f"obsm[{self.rep!r}] has {table.values.shape[1]} columns, but the model was trained on "
                f"{self.projection.width}. Place the cells in the same embedding as the training cells."
            )
        return self.projection.encode(table.matching(self.names, self.projection.width).values)

    def decode(self, codes: np.ndarray) -> np.ndarray:
        return self.projection.decode(codes)

    def state(self) -> CodecState:
        return CodecState({"rep": self.rep, "names": self.names}, self.projection.tensors())

    @classmethod
    def from_state(cls, state: CodecState) -> Self:
        return cls(projection=Projection.from_tensors(state.tensors), **state.config)

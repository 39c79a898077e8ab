"""Sampling the descendants or the progenitors of cells, and their fates."""

from typing import Any

from bibridge.core.direction import Direction
from bibridge.data.anndata_files import open_annotated
from bibridge.sampling.sampling import Choices
from bibridge.sampling.targets import Sources
from bibridge.tasks.cells.fates import cell_codecs, sample_fates
from bibridge.tasks.cells.sources import read_sources
from bibridge.tasks.row_verbs import RowVerbs


class CellVerbs(RowVerbs):
    instead = "use fates and translate"

    def sources(
        self, data: Any, direction: Direction, expression: str = "auto", layer: str | None = None
    ) -> Sources:
        return read_sources(cell_codecs(self.model, direction)[0], data, expression=expression, layer=layer)

    def fates(self, adata: Any, direction: Direction, count: int, choices: Choices) -> Any:
        sampling, adata = self._sampling(direction, count, choices), open_annotated(adata)
        sources = self.sources(adata, direction)
        return sample_fates(sampling, sources, direction, count).frame(adata, sources.rows)

    def annotate_fates(
        self, cells: Any, direction: Direction, count: int, choices: Choices, **options: Any
    ) -> Any:
        from bibridge.tasks.cells.annotating import annotated_copy  # Its plots take long to import.

        return annotated_copy(cells, self._sampling(direction, count, choices), direction, count, **options)

"""Early and late cells, paired by clone."""

from bibridge.data.cells.cell_data import CellData, CellPairs, Cells
from bibridge.data.cells.download import LARRY, open_cells
from bibridge.data.cells.prepare import prepare_cells

__all__ = ["LARRY", "CellData", "CellPairs", "Cells", "open_cells", "prepare_cells"]

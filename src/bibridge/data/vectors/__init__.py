"""Any two tables whose rows belong together."""

from bibridge.data.vectors.prepare import HeldOutRows, TableData, prepare_tables

__all__ = ["HeldOutRows", "TableData", "prepare_tables"]

"""Any two tables whose rows belong together."""

from bibridge.data.vectors.prepare import TableData, prepare_tables

__all__ = ["TableData", "prepare_tables"]

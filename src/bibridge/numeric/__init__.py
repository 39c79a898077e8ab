"""Tables of numbers: reading them from the forms that users have, and writing results."""

from bibridge.numeric.table import NumericTable
from bibridge.numeric.writing import require_result_format, write_results

__all__ = ["NumericTable", "require_result_format", "write_results"]

"""Sizes that one CPU can score. Kept free of imports, since the command line's help shows them."""

COUNT = 64
TABLE_ROWS = 5000

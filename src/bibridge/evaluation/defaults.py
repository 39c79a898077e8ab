"""Sizes that one CPU can score. Kept free of imports, since the command line's help shows them."""

COUNT = 64
ROWS = 5000

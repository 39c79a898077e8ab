"""Sizes that one CPU can score. Kept free of imports, since the command line's help shows them."""

SAMPLES = 1000
GALLERY = 10_000
DINO_SIZE = 224
SOURCES = 24
VARIATIONS = 3
STRENGTHS = (0.25, 0.5, 0.75, 1.0)

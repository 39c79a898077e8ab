"""Pairs of pictures that show the same thing, pixel for pixel."""

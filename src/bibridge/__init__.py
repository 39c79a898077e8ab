"""Bidirectional diffusion bridges: train on pairs, translate both ways."""

__version__ = "0.1.0"

"""Fate probabilities, and the genes, plots and annotations that follow from them."""

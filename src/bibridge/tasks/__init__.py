"""A package for each kind of pairing: how to recognise, open, score and use it."""

"""A transport, a predictor and two codecs, and the folder that holds them."""

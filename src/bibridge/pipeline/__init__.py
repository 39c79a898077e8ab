"""The public face of a trained model."""

"""Metrics as plain functions of arrays, and the pretrained models that judge samples."""

"""Recipes and presets."""

"""Scores, their intervals, and the scorer that each task builds on."""

"""Scoring images and captions against held-out pairs (section 6, appendix J)."""

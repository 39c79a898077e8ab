"""Scoring models of cells (section 6.4, appendix N) and of two tables, beside baselines that need no network."""

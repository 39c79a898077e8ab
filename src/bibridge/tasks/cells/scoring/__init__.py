"""The reports on models of cells."""

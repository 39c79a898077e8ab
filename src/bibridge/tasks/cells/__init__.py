"""Early and late cells, paired by clone."""

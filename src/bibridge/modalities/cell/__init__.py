"""Single cells in an AnnData: their times, labels and expression."""

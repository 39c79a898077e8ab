"""Single cells as AnnData: opening them, and reading times, labels and expression without changing them."""

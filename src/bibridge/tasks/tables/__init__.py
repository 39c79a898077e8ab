"""Any two tables whose rows belong together."""

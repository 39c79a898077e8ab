"""Any two lists of items, each with a codec. Plug-ins' tasks are built on it."""

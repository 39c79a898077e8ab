"""A package for each kind of item: how it is read and written, its codecs and its heads."""

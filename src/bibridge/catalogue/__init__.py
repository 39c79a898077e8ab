"""Models of catalogues, which have one picture for each name: the `compact` recipe and the `emoji` model.

Nothing imports this package. Its network, codecs, settings, verbs and family are listed in `built_in.py`.
"""

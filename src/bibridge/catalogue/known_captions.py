"""The captions that a catalogue's text codec knows, and what is left of them in a model that is passed on."""

import json
from collections.abc import Mapping, Sequence
from functools import cache

from bibridge.model.hub import STARTER, built_in_folder

Phrasings = Mapping[str, Sequence[str]]
"""Captions, each with any other ways to ask for its picture."""

_MOST_CAPTIONS = 8192


def some_captions(captions: Sequence[str]) -> dict[str, Sequence[str]]:
    """As `Phrasings`, with none for any."""
    distinct = list(dict.fromkeys(captions))
    return dict.fromkeys(distinct[:: -(-len(distinct) // _MOST_CAPTIONS)], ())


def public_part(known: Phrasings) -> Phrasings:
    """Those of the built-in model, if all are known. Only some of them would tell which the user's data has."""
    public = _of_starter()
    return public if public.keys() <= known.keys() else {}


@cache
def _of_starter() -> Phrasings:
    return json.loads((built_in_folder(STARTER) / "x0-captions.json").read_bytes())["phrasings"]

"""The JSON headers of versions 1 and 2, as version 3 has them."""

from typing import Any

from bibridge.config.presets import flatten, nested, preset_names
from bibridge.older.settings import migrated

Header = dict[str, Any]

# Version 1 names no task, and had only these, which their first codecs tell apart.
_TASKS_OF_VERSION_1 = {"text": "captions", "cells": "cells", "vectors": "tables"}
_SECTIONS_OF_A_MODEL = ("transport", "network", "sampling")
_WITHOUT_COMPACT = {
    "whole": False,
    "farthest_turn": 1.0,
    "vary_by_keyword": False,
    "trim_margins": False,
    "familiar_within": None,
}


def model(header: Header) -> Header:
    config, history = header["model"], dict(header["history"])
    recipe = flatten(history.get("recipe", {}))
    # The whole recipe is migrated, since a setting may have moved into the model's sections or out of them.
    settings = nested(migrated(recipe | flatten({name: config[name] for name in _SECTIONS_OF_A_MODEL})))
    if recipe:
        history["recipe"] = nested(migrated(recipe))
    return header | {
        "task": header.get("task") or _TASKS_OF_VERSION_1[header["codecs"]["x0"]["kind"]],
        "model": config | {name: settings[name] for name in _SECTIONS_OF_A_MODEL} | _compact(settings),
        "codecs": _marked_as_old(header["codecs"]),
        "history": history,
    }


def _compact(settings: Header) -> Header:
    """These were in `sampling` and `image`, and now have an optional section."""
    kept = {key: settings["compact"][key] for key in _WITHOUT_COMPACT}
    return {"sections": {} if kept == _WITHOUT_COMPACT else {"compact": kept}}


def run(header: Header) -> Header:
    if "settings" not in header:
        return header
    # `preset` was the one that we chose or, in fine-tuning, the kind of machine, and `recipe` the user's.
    chosen = None if header.get("origin") else header.get("preset")
    named = header.get("recipe") if header.get("recipe") in preset_names() else None
    kept = {key: header[key] for key in ("origin", "data") if key in header}
    return kept | {
        "preset": named or chosen,
        "settings": migrated(header["settings"]),
        "old_fingerprint": True,
        "is_older": True,
    }


def store(header: Header) -> Header:
    of_captions = "text.tokens" in header["settings"]
    settings = migrated(header["settings"], ("text", "image", "encoders") if of_captions else ("pictures",))
    return header | {
        "leaves_out_copies": False,
        "settings": settings,
        "codecs": _marked_as_old(header["codecs"]),
    }


def comparison(header: Header) -> Header:
    """Its preset is no longer needed, since each method's run has all its settings."""
    return {}


def _marked_as_old(codecs: Header) -> Header:
    """Their states are in files of their own, which `older.codecs` migrates once they are read."""
    return {end: description | {"needs_migration": True} for end, description in codecs.items()}

"""What the settings of versions 1 and 2 mean in today's."""

import json
from collections.abc import Mapping
from functools import cache
from importlib.resources import files
from typing import Any

from bibridge.config.presets import flatten
from bibridge.runtime.errors import warn

RENAMED: dict[str, str] = {
    "data.replay": "compact.replay",
    "image.whole": "compact.whole",
    "sampling.familiar_within": "compact.familiar_within",
    "sampling.farthest_turn": "compact.farthest_turn",
    "sampling.trim_margins": "compact.trim_margins",
    "sampling.vary_by_keyword": "compact.vary_by_keyword",
    "text.lexicon": "compact.lexicon",
    "text.phrasings": "compact.phrasings",
}
"""Old dotted key -> today's, which may be in another section."""

DROPPED: set[str] = {
    "image.autoencoder_steps",
    "image.decoder_share",
    "train.feature_dropout",
    "train.teacher_steps",
}
"""Old keys that no longer make a difference to a stored model or run."""

ADDED: dict[str, Any] = {
    "cells.split_by": "position",
    "sampling.repeats": False,
    "tables.copies": "apart",
    "tables.fill_values": "keep",
}
"""New keys whose default is not what versions 1 and 2 did, with the value that is."""

REPLACED: dict[tuple[str, Any], dict[str, Any]] = {("network.kind", "unet"): {"network.kind": "latent-unet"}}
"""(old key, old value) -> the settings that say the same today."""


def migrated(stored: Mapping[str, Any], sections: tuple[str, ...] | None = None) -> dict[str, Any]:
    """Flat settings of today, with all of `sections` (by default every one) spelled out as they were meant."""

    def within(settings: Mapping[str, Any]) -> dict[str, Any]:
        return {
            key: value for key, value in settings.items() if not sections or key.split(".")[0] in sections
        }

    old = within(old_defaults()) | dict(stored)
    new = within(ADDED) | {RENAMED.get(key, key): value for key, value in old.items() if key not in DROPPED}
    for (key, value), replacement in REPLACED.items():
        if key in old and old[key] == value:
            new |= within(replacement)
    return new


def asked(settings: Mapping[str, Any]) -> dict[str, Any]:
    """A user's flat settings by today's keys, so that the command that began a stored run still resumes it."""
    for key in DROPPED & settings.keys():
        warn(f"The setting {key} is gone, and changes nothing. Leave it out.")
    return {RENAMED.get(key, key): value for key, value in settings.items() if key not in DROPPED}


@cache
def old_defaults() -> dict[str, Any]:
    """What a setting was where a file leaves it out. Version 2 added only defaults that version 1 had followed."""
    return flatten(json.loads(files("bibridge.older").joinpath("version_2_defaults.json").read_bytes()))

"""The states of the codecs of versions 1 and 2, as today's classes take them."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from bibridge.config.presets import flatten, nested
from bibridge.model.codec import CodecState
from bibridge.older.pictures import migrated_state
from bibridge.older.settings import migrated

RENAMED: dict[str, str] = {}
"""Old kind -> the name that its class has in the registry today."""


def _with_settings(section: str, state: CodecState) -> CodecState:
    settings = nested(migrated(flatten({section: state.config["settings"]}), (section,)))[section]
    return replace(state, config=state.config | {"settings": settings})


def _cells(state: CodecState) -> CodecState:
    from bibridge.older.cells import summarised  # Other models need not wait for its imports.

    return summarised(_with_settings("cells", state))


STATES: dict[str, Callable[[CodecState], CodecState]] = {
    "cells": _cells,
    "labels": migrated_state,
    "tones": migrated_state,
    "vectors": partial(_with_settings, "tables"),
}
"""By the old kind."""


def codec(kind: str, state: CodecState) -> tuple[str, CodecState]:
    return RENAMED.get(kind, kind), STATES[kind](state) if kind in STATES else state

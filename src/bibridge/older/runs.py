"""What runs of versions 1 and 2 lack in order to go on from their own folder."""

import json
from pathlib import Path
from typing import Any

from bibridge.data.batches import TrainingData
from bibridge.data.matrices import digest
from bibridge.model.bridge_model import BridgeModel
from bibridge.model.folder import CONFIG_FILE, load_model
from bibridge.model.origin import Origin
from bibridge.runtime.errors import BibridgeError, warn


def origin(run: Path, identity: dict[str, str]) -> BridgeModel:
    """They kept no copy of the model that they began from, so their own model stands in for it.

    It has the same network, the codecs as they had grown, and any teacher. Only what it draws for replay differs.
    """
    if (
        identity["name"] == "emoji"
        and (built_in := Origin.opened("emoji")).fingerprint == identity["fingerprint"]
    ):
        return built_in.model
    if not (run / CONFIG_FILE).is_file():
        raise BibridgeError(
            f"{run} was stopped before it saved a model. Give {identity['name']} again to resume."
        )
    model = load_model(run)
    if "role" not in identity:
        if any(section.get("replay") for section in model.history["recipe"].values()):
            warn(
                f"{run} has no copy of {identity['name']}, so it replays its own drawings from now on, and will "
                "end a little otherwise than it would have."
            )
        model.history = model.history["origin"]["history"]
    return model


def fingerprint(run: Path, data: TrainingData) -> str:
    """That of cells and of tables took in their settings, as the codec that the run saved spells them."""
    if not (run / CONFIG_FILE).is_file():
        return data.fingerprint
    codec = json.loads((run / CONFIG_FILE).read_bytes())["codecs"]["x0"]
    settings: dict[str, Any] = {
        key: tuple(value) if isinstance(value, list) else value
        for key, value in codec["config"].get("settings", {}).items()
    }
    if codec["kind"] == "cells":
        untimed = {key: value for key, value in settings.items() if key not in ("from_time", "to_time")}
        return digest([untimed, *data.contents])
    return digest([*data.contents, settings])

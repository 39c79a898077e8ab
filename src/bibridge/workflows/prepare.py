"""The whole job of preparing: from captioned images to a store that any number of runs can train on."""

from pathlib import Path
from typing import Any

from bibridge.config.presets import Overrides
from bibridge.data.store import is_store
from bibridge.data.store_writer import prepare_store
from bibridge.runtime.errors import BibridgeError
from bibridge.runtime.files import require_empty
from bibridge.runtime.processes import Processes
from bibridge.tasks.authors.layout import is_authors_folder
from bibridge.tasks.captions.dataset import open_pairs
from bibridge.workflows.data_kinds import default_preset, kind_of, recipe_for
from bibridge.workflows.flags import with_flags


def prepare(
    data: Any,
    out: str | Path,
    *,
    recipe: str | Path | None = None,
    set: Overrides = (),
    device: str | None = None,
    image_column: str | None = None,
    text_column: str | None = None,
    image_root: str | Path | None = None,
) -> Path:
    """Encode captioned images into the folder `out`, and return it. `train` takes it in place of the data.

    The same call again finishes a store that was cut short, and leaves a finished one as it is.
    """
    overrides = with_flags(
        set, data={"image_column": image_column, "text_column": text_column, "image_root": image_root}
    )
    if (kind := kind_of(data, recipe, overrides)) != "images":
        raise BibridgeError(f"Only captioned images need a store. Give {kind} straight to `bibridge train`.")
    if is_store(data) or is_authors_folder(data):
        raise BibridgeError(f"{data} is encoded already. Give it straight to `bibridge train`.")
    folder, processes = Path(out).expanduser(), Processes(device)
    if not is_store(folder):
        require_empty(folder, "a bibridge store")
    settings = recipe_for(kind, recipe or default_preset(kind, processes.device), overrides)
    source = open_pairs(data, settings)
    with processes.locking(folder):
        return prepare_store(source, folder, settings, processes).folder

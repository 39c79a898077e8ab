"""The whole job of preparing: from captioned images to a store that any number of runs can train on."""

from pathlib import Path
from typing import Any, Unpack

from bibridge.config.presets import Overrides, changed, layered
from bibridge.data.store import Store, is_store
from bibridge.runtime.files import require_empty
from bibridge.runtime.processes import Processes
from bibridge.runtime.shortages import memory_explained
from bibridge.runtime.signatures import with_shared_keywords
from bibridge.workflows.job import Job
from bibridge.workflows.keywords import CaptionKeywords


@memory_explained()
@with_shared_keywords
def prepare(
    data: Any,
    out: str | Path,
    *,
    recipe: str | Path | None = None,
    set: Overrides = (),
    device: str | None = None,
    **flags: Unpack[CaptionKeywords],
) -> Path:
    """Encode captioned images into the folder `out`, and return it. `train` takes it in place of the data.

    The same call again finishes a store that was cut short, and leaves a finished one as it is.
    """
    job = Job.of(data, flags, recipe, set)
    folder, processes = Path(out).expanduser(), Processes(device)
    settings = job.recipe(processes.device)
    if (
        is_store(folder) and not job.named_preset
    ):  # It is finished as it was begun, whatever the default is now.
        settings = changed(settings, layered(Store(folder).header["settings"], job.asked))
    write_store = job.task.prepare(job.request(processes), settings)
    if not is_store(folder):
        require_empty(folder, "a bibridge store")
    with processes.locking(folder):
        write_store(folder)
    return folder

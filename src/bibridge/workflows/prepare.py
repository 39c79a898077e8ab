"""The whole job of preparing: from captioned images to a store that any number of runs can train on."""

from pathlib import Path
from typing import Any, Unpack

from bibridge.config.presets import changed, layered
from bibridge.data.store import Store, is_store
from bibridge.keywords import PrepareKeywords
from bibridge.runtime.files import require_empty
from bibridge.runtime.signatures import entry_point
from bibridge.workflows.job import Job


@entry_point
def prepare(data: Any, out: str | Path, **flags: Unpack[PrepareKeywords]) -> Path:
    """Encode captioned images into the folder `out`, and return it. `train` takes it in place of the data.

    The same call again finishes a store that was cut short, and leaves a finished one as it is.
    """
    job, folder = Job.of(data, flags), Path(out).expanduser()
    settings = job.recipe()
    # It is finished as it was begun, whatever the default is now.
    if is_store(folder) and not job.named_preset:
        settings = changed(settings, layered(Store(folder).header["settings"], job.asked))
    write_store = job.task.prepare(job.request(), settings)
    if not is_store(folder):
        require_empty(folder, "a bibridge store")
    with job.processes.locking(folder):
        write_store(folder)
    return folder

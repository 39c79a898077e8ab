"""Which model a run starts from: the one that the user names, or the run's own copy of it."""

import copy
from pathlib import Path

from bibridge.model.folder import load_model
from bibridge.model.origin import Origin
from bibridge.pipeline.pipeline import Pipeline, as_model
from bibridge.runtime.console import say
from bibridge.runtime.errors import BibridgeError, warn
from bibridge.runtime.registry import MIGRATIONS
from bibridge.training.run_folder import RunFolder


def origin_of(run: RunFolder, named: str | Path | Pipeline | None, is_teacher: bool = False) -> Origin | None:
    """A run that has begun needs no `named` model, which may be gone or changed by now."""
    run.require_usable()
    header = run.header()
    before = header.get("origin")
    if header and ("role" in (before or ())) != is_teacher:
        command = "train" if is_teacher else "distill"
        raise BibridgeError(
            f"{run.root} was started by `bibridge {command}`. Resume it with that, or choose another --out."
        )
    try:
        given = _opened(named, is_teacher)
    except BibridgeError:
        if not before:
            raise
        say(f"{named} cannot be opened, and {run.root} goes on without it.")
        given = None
    if given and given.folder and run.root.resolve().is_relative_to(given.folder.resolve()):
        job = "Distilling" if is_teacher else "Fine-tuning"
        raise BibridgeError(f"{job} never changes {named}. Choose an --out outside that folder.")
    if not before:
        if header and given:
            raise BibridgeError(
                f"{run.root} was started without --from. Leave that out to resume, or choose another --out."
            )
        return given
    if given and given.fingerprint == before["fingerprint"]:
        model = given.model
    else:
        if given:
            _require_same_name(run, given.name, before["name"])
        model = load_model(run.origin) if run.origin.is_dir() else MIGRATIONS["origin"](run.root, before)
    return Origin(model, before["name"], before["fingerprint"], is_teacher)


def _opened(named: str | Path | Pipeline | None, is_teacher: bool) -> Origin | None:
    if isinstance(named, Pipeline):
        return Origin.in_memory(copy.deepcopy(as_model(named, None)).cpu(), is_teacher)
    return None if named is None else Origin.opened(named, is_teacher)


def _require_same_name(run: RunFolder, given: str, before: str) -> None:
    """Another model under another name is taken for a new job with the wrong --out."""
    if given != before:
        raise BibridgeError(
            f"{run.root} was started from the model {before}, whose weights differ from those of {given}. "
            f"Leave out {given} to resume, or choose another --out."
        )
    warn(f"{given} has changed since {run.root} was started from it. The run goes on as it began.")

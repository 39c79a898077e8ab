"""The whole job of inspecting: what training would read from the data, and what it would skip."""

import json
from collections import Counter
from dataclasses import asdict
from pathlib import Path
from typing import Any, Unpack

from PIL import Image

from bibridge.keywords import InspectKeywords
from bibridge.modalities.picture.files import save_image
from bibridge.runtime.console import say
from bibridge.runtime.files import atomic, read_versioned, require_empty, write_json
from bibridge.runtime.signatures import entry_point
from bibridge.workflows.job import Job

FORMAT_VERSION = 1
"""Of the report, and not of the data's `format`."""
_REPORT_FILE, _SKIPPED_FILE, _SHEET_FILE = "inspection.json", "skipped.jsonl", "contact-sheet.png"


@entry_point
def inspect(
    data: Any = None, *, out: str | Path | None = None, **flags: Unpack[InspectKeywords]
) -> dict[str, Any]:
    """Read `data` as `train` would, decoding every image, and return what was found. Nothing is trained.

    The result has at least `format`, `pairs`, `skipped` (each with `item`, `reason` and `detail`) and
    `problem`, which is why training would refuse the data, or None. The folder `out` gets it as JSON, with the
    list of skips and a contact sheet.
    """
    job = Job.of(data, flags)
    settings = job.recipe()
    folder = None if out is None else Path(out).expanduser()
    if folder and (folder / _REPORT_FILE).is_file():
        read_versioned(folder / _REPORT_FILE, "report", FORMAT_VERSION)
    elif folder:
        require_empty(folder, "a bibridge inspection")
    found = job.task.inspect(job.data, settings)
    report = {
        "format": found.format,
        "pairs": found.pairs,
        **found.facts,
        "skipped_by_reason": dict(Counter(skip.reason for skip in found.skips).most_common()),
        "skipped": [asdict(skip) for skip in found.skips],
        "problem": found.problem,
        "format_version": FORMAT_VERSION,
    }
    if folder:
        _write(folder, report, found.sheet())
    return report


def _write(folder: Path, report: dict[str, Any], sheet: Image.Image | None) -> None:
    # The report goes first, since it is what marks the folder as ours.
    write_json(folder / _REPORT_FILE, report)
    with atomic(folder / _SKIPPED_FILE) as scratch, scratch.open("w") as listing:
        listing.writelines(json.dumps(skip) + "\n" for skip in report["skipped"])
    if sheet:
        save_image(sheet, folder / _SHEET_FILE)
    else:
        (folder / _SHEET_FILE).unlink(missing_ok=True)
    say(f"Wrote {_REPORT_FILE}, {_SKIPPED_FILE}{f' and {_SHEET_FILE}' if sheet else ''} in {folder}.")

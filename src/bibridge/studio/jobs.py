"""How a job becomes a result or a message, in the page's own words."""

import re
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from bibridge.runtime.console import console
from bibridge.runtime.errors import BibridgeError, BibridgeWarning, first_line
from bibridge.runtime.shortages import memory_explained
from bibridge.studio.forms import Job, Shown, read_choices
from bibridge.studio.workbench import Workbench

TYPED_FILE = "typed-rows.csv"
_ON_THE_PAGE = {
    "check the direction (--reverse)": "check that this is the right tab",
    "add or drop --reverse": "choose that side",
    " An annotated copy marks them in obs['far_from_training'].": "",
    "--sampler": "the sampler",
    "--steps": "the steps",
    "--guidance": "the guidance",
    "--seed": "the seed",
    "--count": "the count",
    TYPED_FILE: "your table",
}
# A user's own words are quoted, and may look like a flag.
_NAMES_A_FLAG = re.compile(r"[^']*(?:'[^']*'[^']*)*[ (]--[a-z]")


def outcome_of(bench: Workbench, job: Job, values: Mapping[str, Any], settings: Mapping[str, str]) -> Shown:
    """A "result" or an "error", and the "warnings" on the way."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", BibridgeWarning)
        try:
            with memory_explained():
                outcome = {"result": job(read_choices(settings), values)}
        except BibridgeError as error:
            outcome = {"error": in_page_words(str(error), bench.folder)}
        except Exception as error:
            console.print_exception()
            outcome = {
                "error": f"This failed unexpectedly: {first_line(error)}. The terminal has the details."
            }
    said = dict.fromkeys(str(item.message) for item in caught if item.category is BibridgeWarning)
    return outcome | {"warnings": [in_page_words(message, bench.folder) for message in said]}


def in_page_words(message: str, folder: Path) -> str:
    """Messages are written for the command line. Here a file has no folder, and most flags have no field."""
    message = re.sub(re.escape(str(folder)) + r"[/\\]\w+[/\\]", "", message)
    for theirs, ours in _ON_THE_PAGE.items():
        message = message.replace(theirs, ours)
    sentences = re.split(r"(?<=\.) (?=[A-Z])", re.sub("^your ", "Your ", message))
    return " ".join(
        f"On the command line: {each}" if _NAMES_A_FLAG.match(each) else each for each in sentences
    )

"""Self-contained HTML pages, and the files of a report."""

import base64
import io
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
from PIL import Image

from bibridge.evaluation.results import FORMAT_VERSION, REPORT_MARK, Report
from bibridge.evaluation.score_tables import missing_scores
from bibridge.runtime.errors import BibridgeError
from bibridge.runtime.files import read_versioned, write_json, write_text

_LARGEST_LOSSLESS_SIDE = 64
_MARKED_WITHIN_BYTES = 1024


class ReportFiles:
    """Made before the work, so that none is wasted on a report that has no place to go."""

    def __init__(self, folder: Path, name: str) -> None:
        self.name = name
        self.json, self.page = folder / f"{name}.json", folder / f"{name}.html"
        require_replaceable([self.json, self.page])
        if self.json.exists():
            read_versioned(self.json, "report", FORMAT_VERSION)

    def write_json(self, report: Report) -> None:
        require_replaceable([self.json, self.page])
        write_json(self.json, report)

    def write_page(self, template: str, report: Report, **content: Any) -> None:
        """`template` extends scores.html."""
        title = f"{self.name.capitalize()} on {Path(report['data']).name or report['data']}"
        page = render_page(template, title=title, report=report, missing=missing_scores(report), **content)
        write_text(self.page, page)


def render_page(template: str, **content: Any) -> str:
    """Every value is escaped. A template extends base.html."""
    return _environment().get_template(template).render(mark=REPORT_MARK, **content)


def data_uri(content: bytes, kind: str = "png") -> str:
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"


def picture_uri(pixels: np.ndarray) -> str:
    kind, file = "png" if max(pixels.shape[:2]) <= _LARGEST_LOSSLESS_SIDE else "jpeg", io.BytesIO()
    Image.fromarray(pixels).save(file, kind, quality=92)
    return data_uri(file.getvalue(), kind)


def require_replaceable(paths: Iterable[Path]) -> None:
    """Refuse to write a report over anything but an earlier one."""
    for path in paths:
        if path.parent.exists() and not path.parent.is_dir():
            raise BibridgeError(f"{path.parent} is a file. Name a folder with --out.")
        if path.exists() and not is_report_file(path):
            raise BibridgeError(f"{path} is not from an earlier report. Move it, or choose another --out.")


def is_report_file(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return REPORT_MARK.encode() in file.read(_MARKED_WITHIN_BYTES)


@cache
def _environment() -> jinja2.Environment:
    return jinja2.Environment(
        loader=jinja2.PackageLoader("bibridge.workflows"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )

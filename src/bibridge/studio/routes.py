"""The page's files, its description, uploads, and jobs."""

import asyncio
import json
from collections.abc import Callable
from importlib.resources import files
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import FileResponse, Response
from starlette.routing import Route

from bibridge.runtime.errors import BibridgeError, refusal
from bibridge.studio.caption_tabs import caption_page
from bibridge.studio.cell_tabs import cell_page
from bibridge.studio.forms import Page, sampling_fields
from bibridge.studio.guards import MIDDLEWARE, UPLOAD_MEGABYTES
from bibridge.studio.jobs import outcome_of
from bibridge.studio.pair_tabs import pair_page
from bibridge.studio.table_tabs import table_page
from bibridge.studio.workbench import FILE_ROUTE, Workbench
from bibridge.tasks.task import task_of

_PAGES: dict[str, Callable[[Workbench], Page]] = {
    "captions": caption_page,
    "cells": cell_page,
    "pictures": pair_page,
    "tables": table_page,
}
_STATIC = Path(__file__).with_name("static")
# Python would ask Windows' registry, which may call a script text/plain, and the browser then refuses to run it.
_TYPES = {".html": "text/html", ".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml"}


class _Order(BaseModel):
    values: dict[str, Any] = {}
    settings: dict[str, str] = {}


def build_app(bench: Workbench, name: str, seed: int) -> Starlette:
    if (task := task_of(bench.model)).name not in _PAGES:
        raise BibridgeError(f"The studio has no page for a model of {task.description}. Use it from Python.")
    page = _PAGES[task.name](bench)
    config = page.described() | {
        "model": name,
        "sampling": [field.described() for field in sampling_fields(bench.model, seed)],
        "upload_megabytes": UPLOAD_MEGABYTES,
    }
    # One job at a time: they share a model, and catching warnings is not thread-safe.
    turn = asyncio.Lock()

    async def run(request: Request) -> Response:
        if (job := page.jobs.get(request.path_params["name"])) is None:
            return _json({"error": "This model has no such job. Load the page again."}, 404)
        try:
            order = _Order.model_validate(await request.json())
        except (ValueError, ValidationError):
            return _json({"error": "A job takes a JSON object of values and settings."}, 400)
        async with turn:
            if await request.is_disconnected():  # The page has since asked for something else.
                return Response(status_code=204)
            return _json(await run_in_threadpool(outcome_of, bench, job, order.values, order.settings))

    async def upload(request: Request) -> Response:
        async with request.form() as form:
            given = [each for each in form.getlist("files") if not isinstance(each, str)]
            return _json([str(bench.keep(each.filename or "", await each.read())) for each in given])

    def own_file(request: Request) -> Response:
        path = request.path_params["path"]
        if why := refusal(lambda: bench.own(path)):
            return _json({"error": why}, 403)
        # As an attachment, so that an uploaded page is never shown as one of ours.
        return FileResponse(bench.own(path), filename=Path(path).name)

    routes = [
        _asset("/", _STATIC / "index.html"),
        _asset("/plotly.js", Path(str(files("plotly")), "package_data", "plotly.min.js")),
        Route("/config", lambda _: _json(config)),
        Route("/jobs/{name}", run, methods=["POST"]),
        Route("/upload", upload, methods=["POST"]),
        Route(FILE_ROUTE + "{path:path}", own_file),
        *(_asset(f"/static/{path.name}", path) for path in _STATIC.iterdir() if path.suffix in _TYPES),
    ]
    return Starlette(routes=routes, middleware=MIDDLEWARE)


def _asset(url: str, path: Path) -> Route:
    return Route(url, lambda _: FileResponse(path, media_type=_TYPES[path.suffix]))


def _json(content: Any, status: int = 200) -> Response:
    """In ASCII, which can also carry a name that is not valid Unicode."""
    return Response(json.dumps(content, separators=(",", ":")), status, media_type="application/json")

"""Serving the studio to this machine, and to no other."""

import signal
import socket
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Thread
from typing import Any

from bibridge.pipeline.pipeline import Pipeline
from bibridge.runtime.errors import BibridgeError, import_extra

_HOST, _USUAL_PORTS = "127.0.0.1", range(7860, 7960)
_SECONDS_TO_STOP = 3


@contextmanager
def serve(
    pipeline: Pipeline,
    name: str,
    port: int | None = None,
    seed: int = 0,
    data: Any = None,
    basis: str | None = None,
) -> Iterator[str]:
    """Yield the address of a running studio. Its uploads and results are deleted afterwards."""
    for module in ("starlette", "python_multipart", "plotly"):
        import_extra(module, "studio")
    uvicorn = import_extra("uvicorn", "studio")
    from bibridge.studio.routes import build_app
    from bibridge.studio.workbench import Workbench

    with TemporaryDirectory(prefix="bibridge-studio-") as folder, _listening(port) as listener:
        app = build_app(Workbench(pipeline, Path(folder).resolve(), data, basis), name, seed)
        server = uvicorn.Server(
            uvicorn.Config(app, log_config=None, access_log=False, ws="none", lifespan="off")
        )
        # A job cannot be interrupted, and Ctrl+C must not wait for a long one.
        thread = Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        try:
            yield f"http://{_HOST}:{listener.getsockname()[1]}/"
        finally:
            server.should_exit = True
            thread.join(_SECONDS_TO_STOP)


def wait_for_interrupt() -> None:
    """`kill` counts as Ctrl+C, so that it too leaves no uploads behind."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt):
        while True:
            time.sleep(1)


def _listening(port: int | None) -> socket.socket:
    for candidate in _USUAL_PORTS if port is None else [port]:
        with suppress(OSError):
            return socket.create_server((_HOST, candidate))
    which = f"Port {port} is" if port else "The usual ports are"
    raise BibridgeError(f"{which} in use or not allowed. Choose another with --port.")

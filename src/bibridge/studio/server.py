"""Serving the studio to this machine, and to no other."""

import os
import signal
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from bibridge.pipeline.pipeline import Pipeline
from bibridge.runtime.errors import BibridgeError, import_extra

_HOST = "127.0.0.1"


@contextmanager
def serve(pipeline: Pipeline, name: str, port: int | None = None, seed: int = 0) -> Iterator[str]:
    """Yield the address of a running studio. Its uploads and results are deleted afterwards."""
    with TemporaryDirectory(prefix="bibridge-studio-") as folder, _own_gradio_settings(folder):
        import_extra("gradio", "studio")
        from bibridge.studio.guards import MIDDLEWARE
        from bibridge.studio.page import LOOKS, build_page
        from bibridge.studio.workbench import UPLOAD_MEGABYTES

        page = build_page(pipeline, name, seed, Path(folder))
        try:
            _, url, _ = page.launch(
                server_name=_HOST,
                server_port=port,
                share=False,
                max_file_size=f"{UPLOAD_MEGABYTES}mb",
                app_kwargs={"middleware": MIDDLEWARE},
                enable_monitoring=False,
                run_history=False,
                ssr_mode=False,
                footer_links=[],
                inline=False,
                quiet=True,
                prevent_thread_lock=True,
                **LOOKS,
            )
        except OSError as error:
            which = f"Port {port} is" if port else "The usual ports are"
            raise BibridgeError(f"{which} in use or not allowed. Choose another with --port.") from error
        try:
            yield url
        finally:
            page.close(verbose=False)


def wait_for_interrupt() -> None:
    """`kill` counts as Ctrl+C, so that it too leaves no uploads behind."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt):
        while True:
            time.sleep(1)


@contextmanager
def _own_gradio_settings(folder: str) -> Iterator[None]:
    """Variables set for other apps could open folders or a tunnel, and Gradio's usual cache holds their files."""
    theirs = {name: os.environ.pop(name) for name in list(os.environ) if name.startswith("GRADIO_")}
    ours = {"GRADIO_TEMP_DIR": folder, "GRADIO_ANALYTICS_ENABLED": "False"}
    os.environ.update(ours)
    try:
        yield
    finally:
        for name in ours:
            del os.environ[name]
        os.environ.update(theirs)

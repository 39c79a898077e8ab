import os
from contextlib import contextmanager
from threading import Lock

import pytest
from browsing import Chromium, Firefox

from bibridge.studio import routes
from bibridge.studio.server import serve


def started(kind, tmp_path_factory):
    if not all(kind.programs):
        give_up = pytest.fail if os.environ.get("BIBRIDGE_REQUIRE_BROWSER") else pytest.skip
        give_up(f"{kind.__name__} and its driver are not on PATH")
    browser = kind(tmp_path_factory.mktemp("downloads"))
    yield browser
    browser.driver.quit()


@pytest.fixture(scope="package")
def chromium(tmp_path_factory):
    yield from started(Chromium, tmp_path_factory)


@pytest.fixture
def firefox(tmp_path_factory):
    yield from started(Firefox, tmp_path_factory)


@pytest.fixture(scope="module", autouse=True)
def quick_training(no_loss_plots):
    """A loss plot takes longer than these runs do."""


@pytest.fixture
def held_jobs(monkeypatch):
    """A lock that makes the server's jobs wait, as slow ones would."""
    lock, outcome_of = Lock(), routes.outcome_of

    def once_free(*arguments):
        with lock:
            return outcome_of(*arguments)

    monkeypatch.setattr(routes, "outcome_of", once_free)
    return lock


@pytest.fixture
def studio(chromium):
    """Opens a model's studio, and afterwards checks that the page had no fault and kept to its own server."""

    @contextmanager
    def visit(pipeline, name="model", **options):
        with serve(pipeline, name, **options) as url:
            chromium.requests(), chromium.faults(), chromium.look()
            chromium.open(url)
            try:
                yield chromium
            finally:
                chromium.driver.get("about:blank")
        asked = [address for address in chromium.requests() if address.startswith(("http", "ws"))]
        assert asked and [address for address in asked if not address.startswith(url)] == []
        assert chromium.faults() == []

    return visit

import os
from contextlib import contextmanager

import pytest

from bibridge.studio.server import serve


@pytest.fixture(scope="package")
def browser():
    from browsing import CHROMIUM, DRIVER, Browser

    if not (CHROMIUM and DRIVER):
        give_up = pytest.fail if os.environ.get("BIBRIDGE_REQUIRE_BROWSER") else pytest.skip
        give_up("chromium and chromedriver are not on PATH")
    browser = Browser()
    yield browser
    browser.driver.quit()


@pytest.fixture(scope="package")
def studio(browser):
    """Opens a model's studio, and afterwards checks that the page kept to its own server."""

    @contextmanager
    def visit(pipeline, name):
        with serve(pipeline, name) as url:
            browser.requests()
            browser.open(url)
            try:
                yield url
            finally:
                browser.driver.get("about:blank")
        asked = [address for address in browser.requests() if address.startswith(("http", "ws"))]
        assert asked and [address for address in asked if not address.startswith(url)] == []
        assert [
            line for line in browser.driver.get_log("browser") if "Content Security" in line["message"]
        ] == []

    return visit

"""Using the studio as a person would, in headless Chromium."""

import base64
import io
import json
import os
import shutil
from pathlib import Path

from PIL import Image
from selenium import webdriver
from selenium.common.exceptions import StaleElementReferenceException, TimeoutException
from selenium.webdriver.common.by import By
from selenium.webdriver.common.keys import Keys
from selenium.webdriver.support.wait import WebDriverWait

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
DRIVER = shutil.which("chromedriver")
_PATIENCE_SECONDS = 60
_FLAGS = (
    "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-sync "
    "--disable-component-update --disable-dev-shm-usage --no-proxy-server --window-size=1280,1000"
)
_VISIBLE = "return [...document.querySelectorAll(arguments[0])].filter(element => element.checkVisibility())"


class Browser:
    def __init__(self):
        options = webdriver.ChromeOptions()
        options.binary_location = CHROMIUM
        as_root = hasattr(os, "geteuid") and os.geteuid() == 0
        # No name resolves, so a page that asks for another host is seen in the log but reaches nothing.
        only_loopback = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
        for flag in [*_FLAGS.split(), only_loopback, *["--no-sandbox"] * as_root]:
            options.add_argument(flag)
        options.set_capability("goog:loggingPrefs", {"performance": "ALL", "browser": "ALL"})
        self.driver = webdriver.Chrome(options, webdriver.ChromeService(DRIVER))

    def open(self, url):
        self.driver.get(url)
        self.find(".result, .note")

    def until(self, condition):
        wait = WebDriverWait(self.driver, _PATIENCE_SECONDS, 0.1, [StaleElementReferenceException])
        try:
            return wait.until(lambda _: condition())
        except TimeoutException:
            self.screenshot("failure")
            raise AssertionError(f"Waited in vain. The page says:\n{self.all('body')[0].text}") from None

    def all(self, selector):
        """What is visible now."""
        return self.driver.execute_script(_VISIBLE, selector)

    def find(self, selector, text=""):
        """Waits for a visible element that holds `text`."""
        return self.until(lambda: next((found for found in self.all(selector) if text in found.text), None))

    def texts(self, selector):
        self.find(selector)
        return [found.text for found in self.all(selector)]

    def pictures(self, selector=".result img"):
        self.find(selector)
        encoded = (found.get_attribute("src").partition(",")[2] for found in self.all(selector))
        return [Image.open(io.BytesIO(base64.b64decode(text))) for text in encoded]

    def tab(self, title):
        self.find("[role=tab]", title).click()
        self.find("[role=tab][aria-selected=true]", title)

    def press(self, text):
        self.find("button.lg", text).click()

    def field(self, label):
        numbers = f"input[type=number][aria-label$='{label}']"
        return self.until(
            lambda: (
                self.all(numbers)
                or [
                    box.find_element(By.CSS_SELECTOR, "input, textarea")
                    for box in self.all("label")
                    if box.text == label
                ]
            )
        )[0]

    def type(self, label, text):
        self.field(label).send_keys(Keys.CONTROL, "a", Keys.NULL, Keys.DELETE, str(text))

    def upload(self, name, path):
        self.find(f"#{name}")
        self.until(lambda: self.driver.find_elements(By.CSS_SELECTOR, f"#{name} input[type=file]"))[
            0
        ].send_keys(str(path))

    def download(self, text, path):
        """Presses a button, and waits for `path` to arrive."""
        behaviour = {"behavior": "allow", "downloadPath": str(path.parent)}
        self.driver.execute_cdp_cmd("Browser.setDownloadBehavior", behaviour)
        self.press(text)
        self.until(lambda: path.exists() and path.stat().st_size)
        return path

    def requests(self):
        """The addresses that pages have asked for since the last call."""
        events = (json.loads(entry["message"])["message"] for entry in self.driver.get_log("performance"))
        return [
            event["params"]["request"]["url"]
            for event in events
            if event["method"] == "Network.requestWillBeSent"
        ]

    def screenshot(self, name):
        if folder := os.environ.get("BIBRIDGE_SCREENSHOTS"):
            Path(folder).mkdir(parents=True, exist_ok=True)
            self.driver.save_screenshot(Path(folder, f"{name}.png"))

"""Using the studio and the reports as a person would, in a headless browser."""

import io
import json
import os
import shutil
from pathlib import Path

import httpx
from PIL import Image, ImageColor
from selenium import webdriver
from selenium.common.exceptions import StaleElementReferenceException, TimeoutException
from selenium.webdriver.common.actions.action_builder import ActionBuilder
from selenium.webdriver.common.by import By
from selenium.webdriver.common.keys import Keys
from selenium.webdriver.support.wait import WebDriverWait

PHONE, LAPTOP = (390, 844), (1280, 900)
_PATIENCE_SECONDS = 60
_FLAGS = (
    "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-sync "
    "--disable-component-update --disable-dev-shm-usage --no-proxy-server --window-size=1280,1000"
)
_VISIBLE = """return [...document.querySelectorAll(arguments[0])]
    .filter((element) => element.checkVisibility() && element.innerText?.includes(arguments[1]) !== false)"""

_FAINT = """const context = new OffscreenCanvas(1, 1).getContext("2d", {willReadFrequently: true});
function luminance(layers) {
    for (context.fillStyle of layers) context.fillRect(0, 0, 1, 1);
    const [r, g, b] = [...context.getImageData(0, 0, 1, 1).data].map((part) => ((part / 255 + 0.055) / 1.055) ** 2.4);
    return 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05;
}
const behind = (part) => (part ? [...behind(part.parentElement), getComputedStyle(part).backgroundColor] : []);
const hasText = (part) => [...part.childNodes].some((node) => node instanceof Text && node.data.trim());
return [...document.querySelectorAll("body *")].filter((part) => part.checkVisibility() && hasText(part))
    .filter((part) => {
        const layers = [getComputedStyle(document.body).backgroundColor, ...behind(part)];
        const ratio = luminance(layers) / luminance([...layers, getComputedStyle(part).color]);
        return Math.max(ratio, 1 / ratio) < 4.5;
    }).map((part) => part.textContent)"""


def _on_path(*names):
    return next(filter(None, map(shutil.which, names)), None)


class Browser:
    programs: tuple[str | None, str | None]
    """The browser and its driver, where they are installed."""

    def __init__(self, downloads):
        self.downloads = downloads
        self.driver = self._start()

    def open(self, url):
        self.driver.get(url)
        self.find("h1")

    def until(self, condition):
        wait = WebDriverWait(self.driver, _PATIENCE_SECONDS, 0.1, [StaleElementReferenceException])
        try:
            return wait.until(lambda _: condition())
        except TimeoutException:
            self.screenshot("failure")
            raise AssertionError(f"Waited in vain. The page says:\n{self.all('body')[0].text}") from None

    def script(self, body, *arguments):
        return self.driver.execute_script(body, *arguments)

    def all(self, selector, text=""):
        """What is visible now, and holds `text`."""
        return self.script(_VISIBLE, selector, text)

    def find(self, selector, text=""):
        return self.until(lambda: self.all(selector, text))[0]

    def gone(self, selector):
        self.until(lambda: not self.all(selector))

    def texts(self, selector):
        self.find(selector)
        return [found.text for found in self.all(selector)]

    def pictures(self, selector=".result figure img"):
        self.find(selector)
        addresses = (found.get_attribute("src") for found in self.all(selector))
        return [Image.open(io.BytesIO(httpx.get(each, trust_env=False).content)) for each in addresses]

    def tab(self, title):
        self.find("[role=tab]", title).click()
        self.find("[role=tab][aria-selected=true]", title)

    def press(self, text, within="main"):
        self.find(f"{within} :is(button, summary)", text).click()

    def run(self):
        """Presses the tab's own button, and waits for what comes of it."""
        self.find(".primary").click()
        self.find(".result[aria-busy=false] :is(h2, .error)")

    def field(self, label):
        named = self.until(lambda: [each for each in self.all("label[for]", label) if each.text == label])
        return self.driver.find_element(By.ID, named[0].get_attribute("for"))

    def value(self, label):
        return self.field(label).get_property("value")

    def type(self, label, text):
        field = self.field(label)
        field.send_keys(Keys.CONTROL, "a")
        field.send_keys(Keys.DELETE, str(text))

    def slide(self, slider, value):
        move = "arguments[0].value = arguments[1]; arguments[0].dispatchEvent(new Event('input'))"
        self.script(move, slider, value)

    def upload(self, label, path):
        self.field(label).send_keys(str(path))
        self.until(lambda: not self.all(".drop", "Reading"))

    def point(self, element, *shares, press=False):
        """Moves over places that are shares of the element's width and height. One with `press` is a click."""
        self.script("arguments[0].scrollIntoView({block: 'nearest'})", element)
        box, actions = self.box(element), ActionBuilder(self.driver, duration=0)
        for number, (x, y) in enumerate(shares):
            place = box["left"] + x * box["width"], box["top"] + y * box["height"]
            actions.pointer_action.move_to_location(*map(round, place))
            if press and not number:
                actions.pointer_action.pointer_down()
        if press:
            actions.pointer_action.pointer_up()
        actions.perform()

    def box(self, element):
        return self.script("return arguments[0].getBoundingClientRect().toJSON()", element)

    def save(self, text, name):
        """Presses a Save button, and waits for the file of that name."""
        (path := self.downloads / name).unlink(missing_ok=True)
        self.until(lambda: [each for each in self.all(".save") if each.text == text])[0].click()
        self.until(lambda: path.exists() and path.stat().st_size and not any(self.downloads.glob("*.part")))
        return path

    def screenshot(self, name):
        if folder := os.environ.get("BIBRIDGE_SCREENSHOTS"):
            Path(folder).mkdir(parents=True, exist_ok=True)
            self.driver.save_screenshot(Path(folder, f"{name}.png"))


class Chromium(Browser):
    programs = _on_path("chromium", "chromium-browser"), _on_path("chromedriver")

    def _start(self):
        options = webdriver.ChromeOptions()
        options.binary_location = self.programs[0]
        as_root = hasattr(os, "geteuid") and os.geteuid() == 0
        # No name resolves, so a page that asks for another host is seen in the log but reaches nothing.
        only_loopback = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
        for flag in [*_FLAGS.split(), only_loopback, *["--no-sandbox"] * as_root]:
            options.add_argument(flag)
        options.set_capability("goog:loggingPrefs", {"performance": "ALL", "browser": "ALL"})
        driver = webdriver.Chrome(options, webdriver.ChromeService(self.programs[1]))
        behaviour = {"behavior": "allow", "downloadPath": str(self.downloads)}
        driver.execute_cdp_cmd("Browser.setDownloadBehavior", behaviour)
        return driver

    def look(self, screen=LAPTOP, theme="light"):
        metrics = {"width": screen[0], "height": screen[1], "deviceScaleFactor": 1, "mobile": False}
        self.driver.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", metrics)
        self.driver.execute_cdp_cmd("Emulation.setScrollbarsHidden", {"hidden": True})
        features = [{"name": "prefers-color-scheme", "value": theme}]
        self.driver.execute_cdp_cmd("Emulation.setEmulatedMedia", {"features": features})

    def scrolls_sideways(self):
        return self.script("return document.documentElement.scrollWidth > innerWidth")

    def colour(self, selector, part):
        return self.script("return getComputedStyle(arguments[0])[arguments[1]]", self.find(selector), part)

    def is_dark(self):
        return max(ImageColor.getrgb(self.colour("body", "backgroundColor"))) < 64

    def faint_texts(self):
        """Those with less than the contrast of 4.5 that WCAG asks for."""
        return self.script(_FAINT)

    def is_on_screen(self, element):
        box = self.box(element)
        return box["top"] >= 0 and box["bottom"] <= self.script("return innerHeight")

    def requests(self):
        """The addresses that pages have asked for since the last call."""
        events = (json.loads(entry["message"])["message"] for entry in self.driver.get_log("performance"))
        return [
            event["params"]["request"]["url"]
            for event in events
            if event["method"] == "Network.requestWillBeSent"
        ]

    def faults(self):
        """Errors of scripts and of the content security policy, since the last call."""
        lines = self.driver.get_log("browser")
        return [
            line["message"] for line in lines if line["level"] == "SEVERE" and line["source"] != "network"
        ]


class Firefox(Browser):
    programs = _on_path("firefox", "firefox-esr"), _on_path("geckodriver")

    def _start(self):
        options = webdriver.FirefoxOptions()
        options.binary_location = self.programs[0]
        options.add_argument("-headless")
        preferences = {
            "network.dns.disabled": True,
            "network.proxy.type": 0,
            "browser.download.folderList": 2,
            "browser.download.dir": str(self.downloads),
            "browser.download.alwaysOpenPanel": False,
        }
        for name, value in preferences.items():
            options.set_preference(name, value)
        return webdriver.Firefox(options, webdriver.FirefoxService(self.programs[1]))

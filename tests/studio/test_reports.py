"""The pages that are written as files."""

import numpy as np
import pytest
from browsing import LAPTOP, PHONE
from PIL import ImageColor

import bibridge
from bibridge.workflows.demo import run_demo


def require_legible(page, path):
    page.requests()
    page.open(path.as_uri())
    for screen, theme in ((LAPTOP, "light"), (PHONE, "dark")):
        page.look(screen, theme)
        assert page.is_dark() == (theme == "dark") and page.faint_texts() == []
        assert not page.scrolls_sideways()
    assert [address for address in page.requests() if not address.startswith(("data:", "file:"))] == []


@pytest.mark.filterwarnings("ignore::bibridge.BibridgeWarning")
def test_a_report_opens_with_its_conclusion_and_a_loss_is_red(chromium, tmp_path):
    """A line fits these rows, so ridge regression beats a model that has hardly been trained."""
    rows = np.random.default_rng(0).normal(size=(200, 2))
    np.savez(data := tmp_path / "pairs.npz", **{"rna": rows, "<i>atac": rows @ [[1, 2], [3, 1]]})
    model = bibridge.train(
        data, tmp_path / "m", source="rna", target="<i>atac", steps=1, set={"network.width": 16}
    )
    bibridge.evaluate(data, model=model, out=tmp_path, count=2)
    require_legible(chromium, tmp_path / "evaluation.html")

    answer = chromium.find("h1 + .answer")
    assert answer.text.startswith("How well is <i>atac predicted from rna?") and chromium.is_on_screen(answer)
    assert "worse than ridge regression" in answer.text and "only 20 rows" in chromium.find(".caution").text
    assert "model loses" in chromium.find(".scores tr", "ridge").text
    red, green, _ = ImageColor.getrgb(chromium.colour(".scores .lost", "color"))
    assert red > 1.5 * green
    assert chromium.box(chromium.find(".bars .line"))["width"] > 280
    # A panel is drawn 2.6 inches wide with labels of 13 points, which at this width are 11 pixels.
    assert min(chromium.box(panel)["width"] for panel in chromium.all(".panels img")) >= 160


def test_all_of_the_demo_fits_a_phone(chromium, tmp_path):
    require_legible(chromium, run_demo(tmp_path, device="cpu"))
    boxes = chromium.script(
        "return [...document.images].map((image) => image.getBoundingClientRect().toJSON())"
    )
    assert len(boxes) > 20 and all(box["width"] >= 64 and box["right"] <= PHONE[0] for box in boxes)

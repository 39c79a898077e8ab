import numpy as np
import pandas as pd
import pytest
from toy_cells import FATES, KEYS, branching_cells
from toy_data import TINY

import bibridge


def test_a_progenitor_gives_descendants_and_fates(browser, studio, tmp_path):
    settings = {"train.ema": 0.9, "network.width": 32, "network.depth": 1, "train.warmup_steps": 10}
    pipe = bibridge.train(branching_cells(), tmp_path / "m", steps=20, set=settings, rep="X_emb", **KEYS)
    with studio(pipe, "cells"):
        dot = browser.all(".sources circle")[-1]
        number = dot.get_attribute("data-cell")
        dot.click()
        browser.find(".change", f"Progenitor {number} (Progenitor) and 64 sampled descendants")
        browser.screenshot("cells")
        assert len(browser.all(".samples circle")) == 64 and sorted(browser.texts(".fate")) == FATES
        assert sum(int(text[:-1]) for text in browser.texts(".chance")) == pytest.approx(100, abs=2)

        browser.tab("Progenitors")
        browser.type("Descendant", 7)
        browser.press("Sample progenitors")
        browser.find(".change", "Descendant 7")
        assert browser.texts(".fate") == ["Progenitor"]


def test_typed_and_uploaded_rows_are_translated(browser, studio, tmp_path):
    source = pd.DataFrame(np.random.default_rng(0).normal(5, 1, (200, 2)), columns=["dose", "age"])
    target = pd.DataFrame({"<b>effect</b>": 2 * source.dose})
    pipe = bibridge.train(
        source=source, target=target, out=tmp_path / "m", steps=3, set={"network.width": 16}
    )
    target[:3].to_csv(tmp_path / "effects.csv", index=False)
    with studio(pipe, "tables"):
        assert browser.field("Rows, as CSV").get_attribute("value").startswith("dose,age\n")
        browser.type("Rows, as CSV", "dose,age\n4,5")
        browser.press("Translate")
        expected = pipe.translate(np.array([[4.0, 5.0]]), count=64).ravel()
        assert float(browser.texts("td b")[0]) == pytest.approx(np.median(expected), rel=1e-3)
        samples = pd.read_csv(browser.download("Download every sample", tmp_path / "samples.csv"))
        assert samples["<b>effect</b>"].to_numpy() == pytest.approx(expected, rel=1e-4)
        assert browser.texts("th")[1] == "<b>effect</b>"
        browser.type("Rows, as CSV", "dose,weight\n4,5")
        browser.press("Translate")
        browser.find(".note-error", "lacks 1 of the model's 2 columns: age")

        browser.tab("Target to source")
        browser.upload("reverse-file", tmp_path / "effects.csv")
        browser.find("#reverse-file .file-preview", "effects")
        browser.press("Translate")
        browser.find(".result small", "3 of 3 rows, 2 of 2 columns")
        browser.screenshot("tables")


def test_abilities_that_a_model_lacks_are_explained(browser, studio, shapes, tmp_path):
    pipe = bibridge.train(shapes, tmp_path / "m", steps=1, set=TINY | {"network.directions": "reverse"})
    with studio(pipe, "captions only"):
        browser.find("[role=tab][aria-selected=true]", "Caption")
        browser.tab("Draw")
        browser.find(".note-absent", "never learned text to image")
        browser.screenshot("absent")
        browser.tab("Bridge")
        assert browser.texts("fieldset label") == ["a picture"]

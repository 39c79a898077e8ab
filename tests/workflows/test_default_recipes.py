"""A kind of data has one default recipe, and a job that has begun no longer depends on it."""

import json
import shutil
from dataclasses import replace

import pytest
import torch
from stored_things import SMALLEST, two_tables
from toy_data import TINY

import bibridge
from bibridge.config import presets
from bibridge.config.presets import load_recipe
from bibridge.workflows.job import Job

pytestmark = pytest.mark.usefixtures("no_loss_plots")


@pytest.fixture
def change_preset(tmp_path, monkeypatch):
    """Stands for a later release, in which a preset has one more base above it."""
    folder = shutil.copytree(presets.FOLDER, tmp_path / "presets")
    monkeypatch.setattr(presets, "FOLDER", folder)

    def change(name, text):
        (folder / f"{name}.toml").rename(folder / "before.toml")
        (folder / f"{name}.toml").write_text(f'base = "before"\n{text}')

    return change


def recipe_in(folder):
    return json.loads((folder / "config.json").read_text())["history"]["recipe"]


@pytest.mark.parametrize(("device", "preset"), [("cpu", "laptop"), ("cuda", "gpu")])
def test_neither_a_setting_nor_a_file_without_a_base_changes_the_preset(shapes, tmp_path, device, preset):
    (tmp_path / "mine.toml").write_text("train.seed = 3")
    for recipe, overrides in [(None, {"train.seed": 3}), (tmp_path / "mine.toml", {})]:
        job = replace(Job.of(shapes, {"recipe": recipe, "set": overrides}), device=torch.device(device))
        assert job.recipe() == load_recipe(preset, {"train.seed": 3})


def test_a_store_of_compact_is_trained_with_compact(shapes, tmp_path):
    store = bibridge.prepare(shapes, tmp_path / "store", recipe="compact", set={"image.size": 8})
    assert Job.of(store, {}).preset == "compact"


@pytest.mark.parametrize("recipe", [None, "tables"])
def test_a_run_and_a_comparison_go_on_whatever_the_preset_says_now(tmp_path, change_preset, recipe):
    given = two_tables() | {"set": SMALLEST["tables"], "recipe": recipe, "device": "cpu"}
    bibridge.train(out=tmp_path / "run", steps=2, **given)
    bibridge.compare(out=tmp_path / "both", steps=2, method="bit", train_only=True, **given)
    before = recipe_in(tmp_path / "run")
    change_preset("tables", "train.steps = 9\ntrain.patience = 1\ntrain.ema = 0.5\nnetwork.shared = false")
    bibridge.train(out=tmp_path / "run", **given)
    bibridge.compare(out=tmp_path / "both", method=["bit", "flow"], train_only=True, **given)
    assert recipe_in(tmp_path / "run") == recipe_in(tmp_path / "both" / "bit") == before
    assert recipe_in(tmp_path / "both" / "flow")["train"] == before["train"]
    assert recipe_in(tmp_path / "both" / "flow")["network"]["shared"]
    with pytest.raises(bibridge.BibridgeError, match="the recipe was tables and is now cells"):
        bibridge.train(out=tmp_path / "run", **given | {"recipe": "cells"})


def test_a_store_is_finished_whatever_the_preset_says_now(shapes, tmp_path, change_preset):
    store = bibridge.prepare(shapes, tmp_path / "store", set=TINY, device="cpu")
    shutil.rmtree(store / "shards")
    change_preset("laptop", "text.vocabulary = 300")
    assert bibridge.inspect(bibridge.prepare(shapes, store, set=TINY, device="cpu"))["pairs"] == 16

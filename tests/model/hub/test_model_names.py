"""What `emoji` means. A tiny model stands in for the starter."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file
from toy_data import draw_shape

from bibridge import BibridgeError, Pipeline
from bibridge.model import hub


@pytest.fixture(autouse=True)
def stand_in(models, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    located = hub._starter  # It also refuses a folder of the same name.
    monkeypatch.setattr(hub, "_starter", lambda name: located(name) and models / "images")


def test_commands_default_to_the_starter(models, cli, shapes):
    assert cli("imagine", "disc", "--out", "a.png")[0] == 0
    cli("imagine", "disc", "--out", "b.png", "--model", models / "images")
    assert Path("a.png").read_bytes() == Path("b.png").read_bytes()
    status, report, _ = cli(
        "evaluate", shapes, "--json", "--judge", "all=none", "--steps", 2, "--path-steps", 2
    )
    assert status == 0 and '"emoji"' in report


def test_a_folder_named_emoji_is_never_silently_confused_with_the_starter(models):
    shutil.copytree(models / "tables", "emoji")
    with pytest.raises(BibridgeError, match="both the built-in model and .* ./emoji for yours"):
        hub.locate_model("emoji")
    assert hub.locate_model("./emoji") == hub.locate_model(Path("emoji")) == Path("emoji")


def test_float16_files_open_as_float32(models):
    folder = shutil.copytree(models / "images", Path("half"))
    for path in folder.glob("*.safetensors"):
        tensors = load_file(models / "images" / path.name)
        save_file({name: t.half() if t.is_floating_point() else t for name, t in tensors.items()}, path)
    half, whole = Pipeline.from_pretrained(folder), Pipeline.from_pretrained(models / "images")
    assert {weight.dtype for weight in half._model.parameters()} == {torch.float32}
    assert np.asarray(half.imagine("disc")[0], int) == pytest.approx(
        np.asarray(whole.imagine("disc")[0]), abs=3
    )
    assert half.caption(draw_shape("large red disc")) == whole.caption(draw_shape("large red disc"))

import json
import shutil
import subprocess
import sys

import pytest
from PIL import Image
from toy_data import nearest_shape


@pytest.fixture
def run(cli, shapes_model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return lambda *arguments: cli(*arguments, "--model", shapes_model)


def test_help_loads_no_heavy_library():
    script = "import sys, bibridge.cli\ntry: bibridge.cli.main(['--help'])\nfinally: print(*sys.modules)"
    words = set(
        subprocess.run(
            [sys.executable, "-c", script], capture_output=True, text=True, check=True
        ).stdout.split()
    )
    assert {"train", "imagine", "caption"} <= words
    assert not words & {"torch", "numpy", "PIL", "pydantic", "matplotlib", "huggingface_hub"}


def test_drawing_loads_nothing_that_only_training_needs(tmp_path):
    script = "import sys, bibridge.cli\ntry: bibridge.cli.main()\nfinally: print(*sys.modules)"
    command = [sys.executable, "-c", script, "imagine", "fox", "--out", tmp_path]
    words = set(subprocess.run(command, capture_output=True, text=True, check=True).stdout.split())
    heavy = {
        "bibridge.training",
        "huggingface_hub",
        "matplotlib",
        "pyarrow",
        "scipy",
        "sympy",
        "torch._dynamo",
    }
    assert "torch" in words and not words & heavy


def test_train_takes_its_flags(cli, shapes, tmp_path):
    flags = ["--steps", 2, "--seed", 7, "--checkpoint-every", 1, "--device", "cpu"]
    flags += ["--set", "network.width=16", "--set", "image.size=8", "--set", "finish.share=0"]
    assert cli("train", shapes, "--out", tmp_path / "m", *flags)[:2] == (0, f"{tmp_path / 'm'}\n")
    config = json.loads((tmp_path / "m" / "config.json").read_text())
    assert (config["history"]["steps"], config["history"]["recipe"]["train"]["seed"]) == (2, 7)
    assert config["model"]["network"]["width"] == 16


def test_imagine_writes_exactly_the_named_file_and_never_replaces_it_unasked(run, tmp_path):
    assert run("imagine", "large red disc", "--out", "x.png")[:2] == (0, "x.png\n")
    status, _, errors = run("imagine", "small blue disc", "--out", "x.png")
    assert (status, nearest_shape(Image.open("x.png"))) == (2, "large red disc")
    assert "--overwrite" in errors
    run("imagine", "small blue disc", "--out", "x.png", "--overwrite")
    assert nearest_shape(Image.open("x.png")) == "small blue disc"
    assert [path.name for path in tmp_path.iterdir()] == ["x.png"]


def test_imagine_names_files_safely_after_their_prompts(run):
    status, output, errors = run("imagine", "../red [b]disc", "--count", 2, "--out", "pictures")
    assert (status, output.split()) == (0, ["pictures/red-b-disc.png", "pictures/red-b-disc-2.png"])
    assert "Warning: Training never saw the word 'b'" in errors


def test_caption_reads_files_and_folders(run, shapes, tmp_path):
    assert run("caption", shapes / "large-red-disc.png")[1] == "large red disc\n"
    shutil.copy(shapes / "large-red-disc.png", tmp_path / "A.PNG")
    (tmp_path / "bad.png").write_text("no picture")
    _, output, errors = run("caption", ".", "--json")
    assert json.loads(output) == [{"image": "A.PNG", "caption": "large red disc"}]
    assert "Skipped bad.png" in errors


def test_vary_writes_pictures_or_prints_texts(run, shapes):
    output = run("vary", shapes / "large-red-disc.png", "--strength", 0.2, "--count", 2, "--out", "v")[1]
    assert [nearest_shape(Image.open(path)) for path in output.split()] == ["large red disc"] * 2
    assert (
        run("vary", "--text", "large red disc", "--strength", 0.2, "--count", 2)[1] == "large red disc\n" * 2
    )


def test_edit_writes_a_strip_and_an_animation(run, shapes):
    output = run(
        "edit", shapes / "large-red-disc.png", "--replace", "red=green", "--frames", 3, "--out", "e.png"
    )[1]
    assert output.splitlines() == ["large red disc -> large green disc", "e.png", "e.gif"]
    strip, animation = Image.open("e.png"), Image.open("e.gif")
    assert (animation.n_frames, round(strip.width / animation.width)) == (4, 3)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["train", "absent", "--out", "m"], "absent"),
        (["train", ".", "--out", "m"], "No pairs"),
        (["train", "emoji", "--out", "m", "--steps", "0"], "train.steps"),
        (["train", "emoji", "--out", "m", "--device", "tpu"], "no device 'tpu'"),
        (["imagine", "fox", "--model", "."], "not a bibridge model"),
        (["imagine", "fox", "--model", "absent"], "no such folder"),
        (["imagine", "", "--model", "MODEL"], "empty"),
        (["caption", "absent.png", "--model", "MODEL"], "absent.png"),
        (["caption", ".", "--model", "MODEL"], "no images in"),
        (["vary", "--model", "MODEL"], "IMAGE or --text"),
        (["import", "absent.pt", "--out", "m"], "no file absent.pt"),
    ],
)
def test_a_mistake_exits_with_2_names_the_cause_and_leaves_nothing(
    cli, shapes_model, tmp_path, monkeypatch, arguments, message
):
    monkeypatch.chdir(tmp_path)
    status, output, errors = cli(*(shapes_model if word == "MODEL" else word for word in arguments))
    assert (status, output, list(tmp_path.iterdir())) == (2, "", [])
    assert message in errors

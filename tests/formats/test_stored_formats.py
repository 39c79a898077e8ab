"""What earlier releases stored must go on opening. The fixtures are never rewritten."""

import json
import shutil
from pathlib import Path

import pytest
from stored_things import SMALLEST, outputs

import bibridge

every_version = pytest.mark.parametrize(
    "version", sorted(Path(__file__).parent.glob("v[0-9]*")), ids=lambda path: path.name
)
NEWEST = max(Path(__file__).parent.glob("v[0-9]*"))


@every_version
@pytest.mark.parametrize("kind", SMALLEST)
def test_a_model_gives_what_it_gave(version, kind):
    expected = json.loads((version / f"{kind}.json").read_text())
    assert outputs(kind, version / kind) == pytest.approx(expected, abs=0.01)


@every_version
def test_a_run_resumes_from_its_checkpoint_and_store(version, tmp_path, capsys):
    run = shutil.copytree(version / "images", tmp_path / "m")
    pipe = bibridge.train(run / "run" / "store", run, steps=22, set=SMALLEST["images"], device="cpu")
    assert "Resuming from step 20" in capsys.readouterr().err
    assert pipe._model.history["steps"] == 22


@pytest.mark.parametrize(
    "header",
    [
        "config.json",
        "run/run.json",
        "run/store/encoding/store.json",
        "run/checkpoints/step-000000020/checkpoint.json",
    ],
)
def test_a_newer_version_is_refused(header, tmp_path):
    run = shutil.copytree(NEWEST / "images", tmp_path / "m")
    (run / header).write_text(json.dumps(json.loads((run / header).read_text()) | {"format_version": 99}))
    with pytest.raises(bibridge.BibridgeError, match="format version 99.*Upgrade bibridge"):
        bibridge.Pipeline.from_pretrained(run)
        bibridge.train(run / "run" / "store", run, steps=22, set=SMALLEST["images"], device="cpu")


@pytest.mark.parametrize(
    "name", ["network.safetensors", "x0-codec.safetensors", "x0-tokenizer.json", "config.json"]
)
def test_a_damaged_model_is_refused_in_words(name, tmp_path):
    model = shutil.copytree(NEWEST / "images", tmp_path / "m")
    (model / name).write_bytes((model / name).read_bytes()[:100])
    with pytest.raises(bibridge.BibridgeError, match="damaged|Cannot read"):
        bibridge.Pipeline.from_pretrained(model)


def test_a_saved_copy_stands_alone_and_holds_no_pickle(tmp_path):
    bibridge.Pipeline.from_pretrained(NEWEST / "images").save_pretrained(tmp_path / "copy")
    assert {path.suffix for path in (tmp_path / "copy").iterdir()} == {".json", ".safetensors", ".md"}
    assert (outputs("images", tmp_path / "copy") == outputs("images", NEWEST / "images")).all()

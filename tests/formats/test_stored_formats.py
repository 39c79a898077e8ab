"""What earlier releases stored must go on opening. The fixtures are never rewritten."""

import json
import re
import shutil
from functools import partial
from pathlib import Path

import pytest
from stored_things import SMALLEST, compare_tables, outputs

import bibridge

pytestmark = pytest.mark.usefixtures("less_waiting")
VERSIONS = sorted(part.parent for part in Path(__file__).parent.glob("v[0-9]*/images"))
every_version = pytest.mark.parametrize("version", VERSIONS, ids=lambda path: path.name)
NEWEST = max(VERSIONS, key=lambda path: int(path.name[1:]))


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


@every_version
def test_a_finished_run_that_is_started_again_keeps_its_edited_card(version, tmp_path):
    run = shutil.copytree(version / "images", tmp_path / "m")
    (run / "README.md").write_text("My licence")
    bibridge.train(run / "run" / "store", run, steps=20, set=SMALLEST["images"], device="cpu")
    assert (run / "README.md").read_text() == "My licence"


def test_a_run_keeps_a_default_that_has_changed_unless_told_otherwise(tmp_path):
    run = shutil.copytree(Path(__file__).with_name("v1") / "images", tmp_path / "m")
    (tmp_path / "two.toml").write_text("network.shared = false")
    resume = partial(
        bibridge.train, run / "run" / "store", run, steps=22, set=SMALLEST["images"], device="cpu"
    )
    with pytest.raises(bibridge.BibridgeError, match="network.shared was True and is now False"):
        resume(recipe=tmp_path / "two.toml")
    # The run is older than this setting.
    with pytest.raises(bibridge.BibridgeError, match="network.filter_state was False and is now True"):
        resume(set=SMALLEST["images"] | {"network.filter_state": True})
    network = resume(recipe="laptop")._model.config.network
    assert network.shared and not network.filter_state


@pytest.mark.filterwarnings("ignore:.*laptop")
def test_todays_preset_fine_tunes_an_older_model(shapes, tmp_path):
    older = Path(__file__).with_name("v1") / "images"
    pipe = bibridge.train(shapes, tmp_path / "m", from_model=older, recipe="laptop", steps=1, device="cpu")
    assert pipe._model.config.network == bibridge.Pipeline.from_pretrained(older)._model.config.network


@every_version
def test_a_comparison_is_taken_up_and_its_report_keeps_its_fields(version, tmp_path):
    folder = shutil.copytree(version / "comparison", tmp_path / "c")
    old, new = json.loads((folder / "comparison.json").read_text()), compare_tables(folder, steps=2)
    assert old.keys() <= new.keys()
    assert old["results"][0].keys() <= new["results"][0].keys()


@every_version
def test_an_inspection_keeps_its_fields(version, shapes, tmp_path):
    folder = shutil.copytree(version / "inspection", tmp_path / "i")
    old = json.loads((folder / "inspection.json").read_text())
    assert old.keys() <= bibridge.inspect(shapes, out=folder).keys()


def resume(folder):
    bibridge.train(folder / "run" / "store", folder, steps=22, set=SMALLEST["images"], device="cpu")


OPENERS = {
    "images/config.json": bibridge.Pipeline.from_pretrained,
    "images/run/run.json": resume,
    "images/run/store/encoding/store.json": resume,
    "images/run/checkpoints/step-000000020/checkpoint.json": resume,
    "comparison/shared/comparison.json": lambda folder: compare_tables(folder, steps=2),
    "comparison/comparison.json": lambda folder: compare_tables(folder, steps=2),
    "inspection/inspection.json": lambda folder: bibridge.inspect("emoji", out=folder),
}


def from_the_future(header):
    header.write_text(json.dumps(json.loads(header.read_text()) | {"format_version": 99}))


@pytest.mark.parametrize("header", OPENERS)
def test_a_newer_version_is_refused_and_left_alone(header, tmp_path):
    name = Path(header).parts[0]
    folder = shutil.copytree(NEWEST / name, tmp_path / name)
    from_the_future(tmp_path / header)
    with pytest.raises(bibridge.BibridgeError, match="format version 99.*Upgrade bibridge"):
        OPENERS[header](folder)
    assert json.loads((tmp_path / header).read_text())["format_version"] == 99


def test_a_newer_run_is_refused_even_where_no_checkpoint_is_recognised(tmp_path):
    run = shutil.copytree(NEWEST / "images", tmp_path / "m")
    (run / "run" / "checkpoints").rename(run / "run" / "kept-another-way")
    from_the_future(run / "run" / "run.json")
    with pytest.raises(bibridge.BibridgeError, match="format version 99"):
        resume(run)


def test_the_fixtures_hold_no_absolute_path():
    texts = [path for path in Path(__file__).parent.glob("v[0-9]*/**/*") if path.suffix in (".json", ".md")]
    assert texts and [path for path in texts if re.search(r'["`]/\w+/', path.read_text("utf-8"))] == []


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

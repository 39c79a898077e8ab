"""A job that an earlier release began must go on from where it stopped, and end where that release ends."""

import json
import shutil

import numpy as np
import pytest
from formats import recording
from formats.recording import SCORED, STOPPED_AT, assert_as_recorded
from safetensors.numpy import load_file

import bibridge

pytestmark = pytest.mark.parametrize(
    "version",
    sorted(part.parent for part in recording.HERE.glob("v[0-9]*/half-done")),
    ids=lambda path: path.name,
)


@pytest.fixture(autouse=True)
def without_plots():
    with recording.without_plots():
        yield


def endings(version):
    return json.loads((version / "half-done" / "endings.json").read_text())


def log_of(run):
    return (run / "progress" / "log.jsonl").read_text()


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file() and path.name != ".lock")
    return {path.relative_to(folder): path.read_bytes() for path in files}


@pytest.mark.parametrize("name", recording.RUNS)
def test_a_run_goes_on_to_the_same_end_although_its_origin_is_gone(version, name, tmp_path, capsys):
    stored, expected = version / "half-done" / name, endings(version)[name]
    run = shutil.copytree(stored, tmp_path / "m")
    ending = recording.run(version, name, run, with_origin=False)
    assert f"Resuming from step {STOPPED_AT}:" in capsys.readouterr().err
    # The log has timings, which a run that began again would not repeat.
    assert log_of(run).startswith(log_of(stored))
    assert_as_recorded(ending["losses"], expected["losses"])
    # A pixel may round to the next of its 256 levels.
    assert ending["samples"] == pytest.approx(expected["samples"], abs=5e-3 if "captions" in name else 1e-3)


@pytest.mark.parametrize("side", ["source", "target"])
def test_a_run_still_refuses_other_data(version, side, tmp_path):
    other = tmp_path / "other"
    shutil.copytree(version / "data", other / "data")
    np.save(other / "data" / f"{side}.npy", np.load(other / "data" / f"{side}.npy") + 1)
    with pytest.raises(bibridge.BibridgeError, match="The data differs"):
        recording.run(other, "tables", shutil.copytree(version / "half-done" / "tables", tmp_path / "m"))
    assert recording.run(version, "tables", tmp_path / "m")["losses"][-1]["step"] == recording.STEPS


@pytest.mark.parametrize("kind", recording.COMPARISONS)
def test_a_comparison_goes_on_to_the_same_report(version, kind, tmp_path, capsys):
    name, recorded = f"{kind}-comparison", endings(version)
    stored = version / "half-done" / name
    folder = shutil.copytree(stored, tmp_path / "c")
    ending, said = recording.comparison(version, kind, folder), capsys.readouterr().err
    assert f"Resuming from step {STOPPED_AT}:" in said
    assert log_of(folder / SCORED) == log_of(stored / SCORED)
    assert log_of(folder / recording.UNFINISHED).startswith(log_of(stored / recording.UNFINISHED))
    assert_as_recorded(ending["losses"], recorded[name]["losses"])
    assert_as_recorded(ending["report"], recorded[name]["report"], rel=1e-3, abs=1e-3)


def test_a_run_keeps_the_origin_that_it_is_given(version, tmp_path):
    run = shutil.copytree(version / "half-done" / "cells-fine-tuned", tmp_path / "m")
    recording.run(version, "cells-fine-tuned", run)
    kept, given = (
        load_file(model / "network.safetensors") for model in (run / "run" / "origin", version / "cells")
    )
    assert all(np.array_equal(kept[name], given[name]) for name in given)


def test_a_finished_store_is_left_as_it_is(version, tmp_path):
    store = shutil.copytree(version / "store", tmp_path / "s")
    recording.store(version, store)
    assert contents(store) == contents(version / "store")


def test_a_store_that_was_cut_short_is_finished_with_its_own_codecs(version, tmp_path):
    store = shutil.copytree(version / "store", tmp_path / "s")
    (shard,) = (version / "store" / "shards").iterdir()
    shutil.rmtree(store / "shards" / shard.name)
    recording.store(version, store)
    for name in ("x0.npy", "x1.npy", "image_of_pair.npy"):
        assert np.load(store / "shards" / shard.name / name) == pytest.approx(np.load(shard / name), abs=5e-3)


def test_a_new_store_encodes_alike_but_for_the_signs_of_its_axes(version, tmp_path):
    """The recorded losses of captioned images start from the stored store, so they do not cover fitting."""
    store = recording.store(version, tmp_path / "s")
    for name in ("x0-codec.safetensors", "x1-codec.safetensors"):
        now, then = (load_file(folder / "encoding" / name) for folder in (store, version / "store"))
        for key in then.keys() - {"covariance.axes"}:
            assert abs(now[key]) == pytest.approx(abs(then[key]), rel=2e-3, abs=1e-3), key
    (shard,) = (version / "store" / "shards").iterdir()
    for name in ("x0.npy", "x1.npy"):
        now, then = np.load(store / "shards" / shard.name / name), np.load(shard / name)
        assert abs(now) == pytest.approx(abs(then), abs=5e-3), name

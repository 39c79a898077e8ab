"""The half-done runs that are kept as archives open and resume as they did."""

import json

import pytest
from formats import packed, recording

import bibridge

VERSIONS = sorted(record.parent for record in recording.HERE.glob("v[0-9]*/packed.json"))
every_run = pytest.mark.parametrize(
    ("version", "name"),
    [(version, name) for version in VERSIONS for name in packed.records(version)],
    ids=lambda value: getattr(value, "name", value),
)
pytestmark = pytest.mark.usefixtures("no_loss_plots")


@every_run
def test_the_model_gives_what_it_gave(version, name, tmp_path):
    folder = packed.unpacked(version, name, tmp_path)
    assert packed.outputs(name, folder) == pytest.approx(packed.records(version)[name]["outputs"], abs=0.01)


@every_run
def test_the_run_ends_as_it_did(version, name, tmp_path, capsys):
    folder = packed.unpacked(version, name, tmp_path)
    # Version 2 kept no copy of the model whose drawings it replays.
    needs_origin = version.name == "v2" and name in packed.ORIGINS
    packed.train(
        name, folder, packed.unpacked(version, packed.ORIGINS[name], tmp_path) if needs_origin else None
    )
    assert f"Resuming from step {recording.STOPPED_AT}:" in capsys.readouterr().err
    recording.assert_as_recorded(recording.losses(folder), packed.records(version)[name]["losses"], rel=1e-3)


@pytest.mark.filterwarnings("ignore:emoji has changed")
@pytest.mark.parametrize(
    ("began_from", "given"), [("emoji-1", "emoji-1"), ("emoji", "emoji"), ("compact", None)]
)
def test_a_run_of_version_2_replays_its_own_drawings_where_its_origin_is_gone(began_from, given, tmp_path):
    name, version = "compact-fine-tuned", recording.HERE / "v2"
    folder = packed.unpacked(version, name, tmp_path)
    header = json.loads((folder / "run" / "run.json").read_text())
    header["origin"]["name"] = began_from
    (folder / "run" / "run.json").write_text(json.dumps(header))
    before = json.loads((folder / "config.json").read_text())["history"]
    with pytest.warns(bibridge.BibridgeWarning, match="replays its own drawings"):
        after = packed.train(name, folder, given)._model.history
    assert (after["steps"], after["fine_tuned_from"]) == (recording.STEPS, began_from)
    assert after["origin"]["history"]["minutes"] == before["origin"]["history"]["minutes"]
    recording.assert_as_recorded(recording.losses(folder), packed.records(version)[name]["losses"], rel=0.05)

"""A user's network, codec and task train, resume, save, load and sample like built-in ones."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
import toy_plugin
from safetensors.torch import load_file
from torch import nn

import bibridge
from bibridge import BibridgeError, Pairs, Pipeline
from bibridge.plugins import Codec, Task, register_codec, register_network, register_task

pytestmark = pytest.mark.usefixtures("no_loss_plots")
OWN_NETWORK = {"network.kind": "toy-net", "toy-net.hidden": 40}


@pytest.fixture(scope="module")
def compass(tmp_path_factory):
    return toy_plugin.write_compass(tmp_path_factory.mktemp("data") / "a.compass")


@pytest.fixture(scope="module")
def model(compass, tmp_path_factory):
    out = tmp_path_factory.mktemp("model") / "m"
    settings = {
        "train.learning_rate": 0.01,
        "train.ema": 0.9,
        "train.validate_every": 1000,
        "angle.radius": "1.5",
    }
    bibridge.train(compass, out, steps=250, set=settings)
    return out


def test_a_new_modality_translates_both_ways_after_saving_and_loading(model, tmp_path):
    Pipeline.from_pretrained(model).save_pretrained(tmp_path / "copy")
    pipe = Pipeline.from_pretrained(tmp_path / "copy")
    assert pipe.translate([45, 135, 225, 315], reverse=True) == ["north", "east", "south", "west"]
    angles = np.reshape(pipe.translate(["east", "west"], count=50), (2, 50))
    assert np.median(angles, axis=1) == pytest.approx([135, 315], abs=12) and (angles.std(1) > 2).all()
    assert pipe.vary(135, strength=0.1, count=3) == pytest.approx([135] * 3, abs=25)
    assert pipe.vary("east", strength=0.1, count=2, reverse=True) == ["east", "east"]
    with pytest.raises(BibridgeError, match="one of compass.*use translate"):
        pipe.imagine("east")


def test_a_path_that_a_task_reads_stays_in_the_run_and_out_of_its_copies(compass, tmp_path):
    pipe = bibridge.train(compass, tmp_path / "run", steps=1, set={"compass.notes": str(compass)})
    assert bibridge.evaluate(compass, model=tmp_path / "run", count=2)["results"]
    pipe.save_pretrained(tmp_path / "copy")
    assert str(compass.parent) not in (tmp_path / "copy" / "config.json").read_text()


def test_its_task_is_inspected_evaluated_and_compared(model, compass, tmp_path, cli):
    assert bibridge.inspect(compass)["splits"] == {"train": 160, "validation": 20, "test": 20}
    report = bibridge.evaluate(compass, model=model, out=tmp_path / "report", count=4)
    ours, _, mean = (result["scores"] for result in report["results"])
    assert ours["reverse_own_Named rightly"]["value"] >= 0.9 and report["warnings"] == []
    assert ours["forward_mse"]["value"] < mean["forward_mse"]["value"] / 4
    assert "Named rightly" in (tmp_path / "report" / "evaluation.html").read_text()
    command = [
        "compare",
        compass,
        "--out",
        tmp_path / "c",
        "--steps=2",
        "--count=2",
        "--method=bit",
        "--method=flow",
    ]
    first, again = cli(*command), cli(*command)
    assert first[:2] == again[:2] and "Named rightly" in again[1] and "are up to date" not in again[2]


def test_a_run_resumes_exactly_though_its_codec_and_network_draw_at_random(compass, tmp_path):
    def run(out, **more):
        bibridge.train(compass, out, steps=8, set=OWN_NETWORK, **more)
        return load_file(out / "network.safetensors")

    before = torch.get_rng_state()
    run(tmp_path / "a", callbacks=lambda step: step.stop() if step.step == 3 else None)
    shutil.copytree(tmp_path / "a", tmp_path / "b")
    run(tmp_path / "b", callbacks=lambda step: step.stop() if step.step == 5 else None)
    straight, interrupted = run(tmp_path / "a"), run(tmp_path / "b")
    torch.testing.assert_close(straight, interrupted, atol=0, rtol=0)
    assert straight["networks.0.net.mlp.1.running_mean"].shape == (40,)
    assert straight["networks.0.net.mlp.1.running_mean"].any() and torch.equal(before, torch.get_rng_state())
    with pytest.raises(BibridgeError, match="toy-net.hidden was 40 and is now 41"):
        bibridge.train(compass, tmp_path / "a", steps=9, set=OWN_NETWORK | {"toy-net.hidden": 41})
    with pytest.raises(BibridgeError, match="data has changed"):
        bibridge.train(
            toy_plugin.write_compass(tmp_path / "b.compass", 199), tmp_path / "a", steps=9, set=OWN_NETWORK
        )


def test_fine_tuning_keeps_the_codec_and_learns_new_words(model, tmp_path):
    pairs = Pairs(["up", "down"] * 20, [0.0, 180.0] * 20, ("text", "angle"))
    pipe = bibridge.train(pairs, tmp_path / "m", from_model=model, steps=60)
    assert pipe.translate([0, 180], reverse=True) == ["up", "down"]
    with pytest.raises(BibridgeError, match="angle.radius is 1.5, not 2"):
        bibridge.train(pairs, tmp_path / "n", from_model=model, set={"angle.radius": 2})
    with pytest.raises(BibridgeError, match="pairs text with angle, and the data pairs text with text"):
        bibridge.train(Pairs(["a"] * 9, ["b"] * 9, ("text", "text")), tmp_path / "n", from_model=model)


def test_a_run_records_only_its_own_plug_ins_and_takes_data_from_any_task(compass, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pairs = toy_plugin.Compass().read(compass)
    bibridge.train(pairs, "m", steps=1)
    recorded = json.loads(Path("m/config.json").read_text())["history"]["recipe"]
    assert "angle" in recorded and not {"toy-net", "compass", "careless"} & recorded.keys()
    Path("east").write_text("A file that shares its name with a text.")
    assert bibridge.evaluate(compass, model="m", count=1, steps=2)["warnings"] == []


def test_a_network_serves_the_built_in_tasks(shapes, tmp_path):
    settings = {
        "image": {"size": 16, "grid": 2, "channels": 32},
        "text": {"tokens": 4},
        "train.batch_size": 8,
    } | OWN_NETWORK
    trained = bibridge.train(shapes, tmp_path / "m", steps=2, set=settings)
    loaded = Pipeline.from_pretrained(tmp_path / "m")
    assert trained.imagine("small red disc") == (images := loaded.imagine("small red disc"))
    assert trained.caption(images) == loaded.caption(images)


def test_a_folder_never_imports_what_it_names_and_says_what_is_missing(model, tmp_path):
    """In another process, where only an entry point or the user can bring the plug-in."""
    folder = shutil.copytree(model, tmp_path / "m")
    for place in (tmp_path, folder):
        shutil.copy(toy_plugin.__file__, place)
    installed = tmp_path / "site" / "toy-1.dist-info"
    installed.mkdir(parents=True)
    (installed / "METADATA").write_text("Name: toy\nVersion: 1\n")
    (installed / "entry_points.txt").write_text("[bibridge.plugins]\nbroken = absent\ntoy = toy_plugin\n")
    code = """
import sys, bibridge
try:
    print(bibridge.Pipeline.from_pretrained("m").translate([135], reverse=True))
except bibridge.BibridgeError as error:
    print(error, "toy_plugin" in sys.modules)
"""

    def run(*places):
        paths = os.pathsep.join(map(str, [Path(bibridge.__file__).parents[1], *places]))
        options = {
            "cwd": tmp_path,
            "env": os.environ | {"PYTHONPATH": paths},
            "capture_output": True,
            "text": True,
        }
        return subprocess.run([sys.executable, "-c", code], check=True, **options)

    refusal = run().stdout
    assert (
        "unknown kind 'angle'" in refusal
        and "plug-in 'toy_plugin'" in refusal
        and refusal.endswith("False\n")
    )
    with_entry_point = run(installed.parent)
    assert with_entry_point.stdout == "['east']\n" and "broken could not be loaded" in with_entry_point.stderr


def test_the_command_line_imports_a_plug_in_file(cli, tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    (tmp_path / "my_lines.py").write_text("""
import bibridge
@bibridge.plugins.register_task("lines")
class Lines(bibridge.plugins.Task):
    def claims(self, data):
        return False
    def read(self, data):
        return bibridge.Pairs(list(data), list(data.upper()), ("text", "text"))
""")
    status, out, _ = cli("--plugin", tmp_path / "my_lines.py", "inspect", "abcdefg", "--task=lines", "--json")
    assert (status, json.loads(out)["pairs"]) == (0, 7)
    assert "no module 'absent'" in cli("--plugin=absent", "inspect", "x")[2]


class Careless(Codec):
    def __init__(self, fault):
        self.fault = {"set": {1, 2}, "keys": {1: 2}}.get(fault, fault)

    @classmethod
    def fit(cls, items, *, fault=""):
        return cls(fault)

    def encode(self, items):
        rows = np.array(items, float)[:, None]
        return {
            "shape": rows[:1],
            "nan": np.where(rows == 7, np.nan, rows),
            "random": rows + id(self) % 99991,
        }.get(str(self.fault), rows)

    def decode(self, endpoints):
        return endpoints[:, 0].tolist()


register_codec("careless")(Careless)
register_network("narrow")(lambda shape: _Narrow())


class _Narrow(nn.Linear):
    def __init__(self):
        super().__init__(1, 3)

    def forward(self, state, *_):
        return super().forward(state)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"careless.fault": "shape"}, r"16 items with shape \(1, 1\), but \(16, 1\)"),
        ({"careless.fault": "nan"}, "item 7 .* not finite"),
        ({"careless.fault": "set"}, "cannot be saved"),
        ({"careless.fault": "keys"}, "key 1 is not a string"),
        ({"careless.fault": "random"}, "encodes differently once it is saved"),
        ({"careless.falt": "x"}, "Did you mean 'careless.fault'"),
        ({"network.kind": "narrow"}, r"shape \(128, 3\) for a state of shape \(128, 1\)"),
        ({"network.kind": "narow"}, "Did you mean 'narrow'"),
        ({"network.kind": "ditxa"}, "network ditxa, but endpoints of shape"),
    ],
)
def test_a_plug_ins_mistakes_are_named(settings, message, tmp_path):
    with pytest.raises(BibridgeError, match=message):
        bibridge.train(Pairs(range(20), range(20), ("careless",) * 2), tmp_path, steps=1, set=settings)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: register_network("mlp")(_Narrow), "bibridge already has a network named 'mlp'"),
        (lambda: register_codec("angle")(Careless), "toy_plugin already has a codec"),
        (lambda: register_codec("train")(Careless), "cannot name a section"),
        (lambda: register_network("odd")(lambda shape, *, sizes={}: None), "cannot be a setting of odd"),
        (lambda: register_codec(Careless), "registered under a name"),
        (lambda: register_task("half")(type("Half", (Task,), {})), "must define claims and read"),
        (lambda: register_network("needy")(lambda shape, *, size: None), "size of needy needs a default"),
    ],
)
def test_mistakes_in_registering_are_named(call, message):
    with pytest.raises(BibridgeError, match=message):
        call()

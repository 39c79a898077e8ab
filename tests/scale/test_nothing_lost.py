import errno
import json
import multiprocessing
import os
import random
import resource
import shutil
import signal
import subprocess
import sys
import time
from contextlib import contextmanager

import pytest
import torch
from scale_data import model_tensors, set_flags, write_shape_tars
from toy_data import TINY

import bibridge
from bibridge.cli import main
from bibridge.runtime.files import remove_partials

SETTINGS = {"text.decoder": "trained", "train.batch_size": 8, "sampling.steps": 1}
PATIENCE = 120


def assert_identical(ours, theirs):
    torch.testing.assert_close(model_tensors(ours), model_tensors(theirs), atol=0, rtol=0)


def train(data, out, **options):
    return bibridge.train(data, out, set=TINY | SETTINGS, device="cpu", **options)


def history(folder):
    return json.loads((folder / "config.json").read_text())["history"]


@pytest.mark.slow
def test_a_run_killed_at_random_moments_ends_as_one_left_alone(tmp_path):
    (tmp_path / "data").mkdir()
    data, run = write_shape_tars(tmp_path / "data", shards=12, each=40), tmp_path / "killed"
    # Each attempt is a new process, forked from one that has done the slow imports and nothing else.
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["bibridge.cli", "bibridge.workflows.train", "torch._dynamo"])

    def attempt(out, killed_after=None, delay=0.0):
        command = ["train", str(data), f"--out={out}", "--steps=60", "--checkpoint-every=4", "--device=cpu"]
        process = context.Process(target=main, args=([*command, *set_flags(SETTINGS)],), daemon=True)
        process.start()
        if killed_after:
            while process.is_alive() and not any(run.glob(killed_after)):
                time.sleep(0.0005)
            time.sleep(delay)
            process.kill()
        process.join(PATIENCE)
        return process.exitcode

    # Anchored to the run's own progress, so that each stage is hit however fast the machine is.
    stages = {
        ".lock": 0.05,
        "run/store/.partial-*": 0.002,
        "run/store/shards/000001-*": 0.01,
        "run/store/shards/000006-*": 0.01,
        "run/checkpoints/.partial-*": 0.002,
        "run/checkpoints/step-000000008": 0.005,
        "run/checkpoints/step-000000016": 0.05,
        "run/checkpoints/step-000000032": 0.05,
        "run/checkpoints/step-000000060": 0.0,
    }
    moments = random.Random(0)
    for stage, longest in stages.items():
        assert attempt(run, stage, moments.uniform(0, longest)) in (-signal.SIGKILL, *[0] * ("060" in stage))
        if (run / "config.json").exists():
            assert bibridge.Pipeline.from_pretrained(run, device="cpu").imagine("red")
    assert attempt(run) == attempt(tmp_path / "alone") == 0
    assert_identical(run, tmp_path / "alone")
    assert sorted(path.name for path in run.iterdir()) == sorted(
        path.name for path in (tmp_path / "alone").iterdir()
    )
    assert not list(run.rglob(".partial-*"))
    steps = [json.loads(line)["step"] for line in (run / "progress" / "log.jsonl").read_text().splitlines()]
    assert steps == sorted(set(steps)) and steps[-1] == 60


def test_a_job_killed_inside_safetensors_leaves_nothing_that_the_next_cannot_clear(tmp_path):
    # The system kills the job at the write that passes the limit.
    job = """
import pathlib, resource, signal, torch
from bibridge.runtime.tensor_files import write_tensors
signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))
write_tensors(pathlib.Path("network.safetensors"), {"weight": torch.ones(1000)})
"""
    assert subprocess.run([sys.executable, "-c", job], cwd=tmp_path).returncode == -signal.SIGXFSZ
    assert list(tmp_path.iterdir())
    remove_partials(tmp_path)
    assert not list(tmp_path.iterdir())


@pytest.fixture(scope="module")
def runs(shapes, tmp_path_factory):
    """A run at step 2, and the same run at step 4."""
    root = tmp_path_factory.mktemp("runs")
    train(shapes, root / "early", steps=2)
    train(shapes, shutil.copytree(root / "early", root / "late"), steps=4)
    return root / "early", root / "late"


@contextmanager
def files_limited_to(size):
    """The system then cuts every writer's write short, as a full disk does."""
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


def test_a_full_disk_is_named_and_leaves_the_checkpoint_and_the_model(shapes, runs, tmp_path):
    early, late = runs
    run = shutil.copytree(early, tmp_path / "m")
    with (
        pytest.raises(bibridge.BibridgeError, match="no room left.*Free some space"),
        files_limited_to(200_000),
    ):
        train(shapes, run, steps=4)
    assert_identical(run, early)
    assert [path.name for path in (run / "run" / "checkpoints").iterdir()] == ["step-000000002"]
    train(shapes, run, steps=4)
    assert_identical(run, late)


def test_a_disk_that_fills_during_preparation(shapes, tmp_path):
    store = bibridge.prepare(shapes, tmp_path / "store", set=TINY)
    shutil.rmtree(store / "shards")
    with pytest.raises(bibridge.BibridgeError, match="no room left"), files_limited_to(1000):
        bibridge.prepare(shapes, store, set=TINY)
    assert not list((store / "shards").iterdir())
    assert bibridge.inspect(bibridge.prepare(shapes, store, set=TINY))["pairs"] == 16


@pytest.mark.parametrize(
    "file", ["checkpoint.json", "x1-codec.safetensors", "network.safetensors", "config.json"]
)
def test_a_save_can_fail_at_any_file(shapes, runs, tmp_path, monkeypatch, file):
    early, late = runs
    run, replace = shutil.copytree(early, tmp_path / "m"), type(tmp_path).replace

    def failing(scratch, path):
        if path.name == file:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        return replace(scratch, path)

    with monkeypatch.context() as patch, pytest.raises(bibridge.BibridgeError, match="No space left"):
        patch.setattr(type(tmp_path), "replace", failing)
        train(shapes, run, steps=4)
    assert history(run)["steps"] == 2
    assert bibridge.Pipeline.from_pretrained(run, device="cpu").imagine("red")
    train(shapes, run, steps=4)
    assert_identical(run, late)
    assert history(run)["steps"] == 4


def test_a_budget_in_steps_follows_one_in_minutes(shapes, tmp_path, capsys):
    train(shapes, tmp_path / "m", minutes=0.001)
    before = history(tmp_path / "m")
    train(shapes, tmp_path / "m", steps=before["steps"])
    assert "has finished" in capsys.readouterr().err
    train(shapes, tmp_path / "m", steps=before["steps"] + 3)
    assert f"Resuming from step {before['steps']}" in capsys.readouterr().err
    after = history(tmp_path / "m")
    assert after["steps"] == before["steps"] + 3 and after["minutes"] > before["minutes"]

"""Two torchrun nodes on loopback, with gloo, against one process."""

import json
import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from scale_data import model_tensors, set_flags, write_shape_tars, write_tar
from tiny_judges import tiny_dino
from toy_data import draw_shape

from bibridge import BibridgeError
from bibridge.data import store_writer as prepare
from bibridge.runtime import processes
from bibridge.training import learner

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(sys.platform != "linux", reason="names Linux's loopback interface"),
]

PATIENCE = 600
# 9 rows fall as 5 and 4, which take 2 passes and 1. Adam turns the rounding error in a gradient of zero into a
# step, so the rate is low.
UNEVEN = {
    "train": {"batch_size": 9, "micro_batch": 4, "warmup_steps": 0, "cooldown": 0, "learning_rate": 1e-3},
    "train.precision": "float32",
    "text": {"decoder": "trained"},
    "sampling": {"steps": 1},
}
FLOW = {
    "transport.kind": "flow",
    "network": {"output": "raw", "cross_attention": True},
    "sampling.sampler": "euler",
    "times.kind": "uniform",
}
VARIANTS = {
    "plain": {"train.activation_checkpointing": True, "network.shared": True},
    "one-direction": {"network.directions": "reverse", "train.optimizer": "adamw"},
    "flow": FLOW,
    "finished": {"finish": {"share": 0.5, "features": None}},
    "rare-repa": {"repa": {"weight": 0.5, "share": 0.15, "image_size": 28}, "network.shared": False},
}
TABLE_VARIANT = {
    "train": {"batch_size": 9, "micro_batch": 4, "patience": 5, "validate_every": 2},
    "network": {"depth": 2, "width": 64},
}


@contextmanager
def two_nodes(folder, *program):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    launch = [sys.executable, "-m", "torch.distributed.run", "--nnodes=2", "--nproc-per-node=1"]
    launch += ["--master-addr=127.0.0.1", "--local-addr=127.0.0.1", f"--master-port={port}"]
    environment = os.environ | {
        "GLOO_SOCKET_IFNAME": "lo",
        "OMP_NUM_THREADS": "1",
        "CUDA_VISIBLE_DEVICES": "",
    }
    nodes = []
    try:
        for rank in (0, 1):
            with (folder / f"{rank}.out").open("w") as out, (folder / f"{rank}.err").open("w") as err:
                command = [*launch, f"--node-rank={rank}", *map(str, program)]
                nodes.append(subprocess.Popen(command, stdout=out, stderr=err, env=environment))
        yield nodes
    finally:
        for node in nodes:
            node.terminate()  # torchrun passes it on to its worker.
        for node in nodes:
            node.wait(PATIENCE)


def in_one_process(arguments):
    from bibridge.cli import main

    with pytest.MonkeyPatch.context() as patch, pytest.raises(SystemExit) as stop:
        patch.setattr(prepare, "_ITEMS_PER_SHARD", 6)
        patch.setattr(learner, "_VALIDATION_BATCHES", 1)
        main([*map(str, arguments), "--device=cpu"])
    assert stop.value.code == 0


def assert_same_training(ours, theirs):
    torch.testing.assert_close(model_tensors(ours), model_tensors(theirs), atol=5e-5, rtol=0)
    last = [
        json.loads((run / "progress" / "log.jsonl").read_text().splitlines()[-1]) for run in (ours, theirs)
    ]
    validation = [{name: value for name, value in line.items() if "validation/" in name} for line in last]
    assert validation[0] and validation[0] == pytest.approx(validation[1], rel=1e-4)


@pytest.fixture(scope="module", autouse=True)
def one_thread():
    """As on the nodes. Another number of threads sums in another order, and so rounds differently."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    """Everything that the two nodes are to do, done in one start."""
    root, tars = tmp_path_factory.mktemp("nodes"), write_shape_tars(tmp_path_factory.mktemp("tars"), 2, 10)
    dino = {"repa.model": tiny_dino(root / "dino")}
    captions = ["small red disc"] * 19 + [""]
    write_tar(root / "one.tar", [(str(n), draw_shape(captions[0]), text) for n, text in enumerate(captions)])
    source = np.random.default_rng(0).normal(size=(60, 3))
    np.savez(root / "tables.npz", a=source, b=source**2)

    def train(variant, out, steps=4, fsdp=False):
        if variant == "tables":
            data = [root / "tables.npz", "--source=a", "--target=b", *set_flags(TABLE_VARIANT, base={})]
        else:
            data = [tars, *set_flags(UNEVEN), *set_flags(VARIANTS[variant] | dino, base={})]
        return ["train", *data, f"--out={root / out}", f"--steps={steps}", f"--set=train.fsdp={fsdp}"]

    def evaluate(model):
        quick = ["--judge=all=none", "--sources=2", "--variations=2", "--path-steps=2", "--strength=0.5"]
        return ["evaluate", tars, f"--model={root / model}", "--json", *quick]

    commands = {
        "by-part": ["prepare", tars, f"--out={root / 'by-part'}", *set_flags()],
        "by-shard": ["prepare", root / "one.tar", f"--out={root / 'by-shard'}", *set_flags()],
    }
    for variant in (*VARIANTS, "tables"):
        in_one_process(train(variant, f"alone-{variant}"))
        for way in ("ddp", "fsdp"):
            commands[f"{way}-{variant}"] = train(variant, f"{way}-{variant}", fsdp=way == "fsdp")
    for way in ("ddp", "fsdp"):
        in_one_process(train("plain", f"{way}-resumed", steps=2))
        commands[f"{way}-resumed"] = train("plain", f"{way}-resumed", steps=3, fsdp=way == "fsdp")
    commands["refused"] = [*train("plain", "ddp-plain"), "--seed=5"]
    commands["evaluate"] = evaluate("alone-plain")

    (root / "jobs.json").write_text(json.dumps(commands, default=str))
    with two_nodes(root, Path(__file__).with_name("on_each_node.py"), root / "jobs.json") as nodes:
        statuses = [node.wait(PATIENCE) for node in nodes]
    assert statuses == [0, 0], (root / "0.err").read_text() + (root / "1.err").read_text()
    ranks = [json.loads((root / f"rank-{rank}.json").read_text()) for rank in (0, 1)]
    outcomes = {name: [rank[name] for rank in ranks] for name in commands}
    return SimpleNamespace(root=root, commands=commands, outcomes=outcomes, train=train)


@pytest.mark.parametrize("name", ["by-part", "by-shard"])
def test_the_nodes_share_the_encoding_and_write_the_same_store(job, tmp_path, name):
    in_one_process([*job.commands[name], f"--out={tmp_path}"])
    files = sorted(path.relative_to(tmp_path) for path in (tmp_path / "shards").rglob("*.*"))
    assert [(job.root / name / file).read_bytes() for file in files] == [
        (tmp_path / file).read_bytes() for file in files
    ]
    shards = len(list((tmp_path / "shards").iterdir()))
    assert [rank["shards_encoded"] for rank in job.outcomes[name]] == [shards / 2] * 2


@pytest.mark.parametrize("variant", [*VARIANTS, "tables"])
@pytest.mark.parametrize("way", ["ddp", "fsdp"])
def test_two_nodes_learn_what_one_process_does(job, way, variant):
    first, second = job.outcomes[f"{way}-{variant}"]
    assert (first["status"], second["status"]) == (0, 0), first["err"]
    assert_same_training(job.root / f"{way}-{variant}", job.root / f"alone-{variant}")
    assert first.get("decoder") == second.get("decoder")


def test_fsdp_leaves_each_node_half_of_the_weights_the_average_and_the_optimiser(job):
    for name, share in (("ddp-rare-repa", 1), ("fsdp-tables", 0.5)):
        for rank in job.outcomes[name]:
            assert rank["share_held"] == pytest.approx(dict.fromkeys(rank["share_held"], share), abs=0.02)
    assert list((job.root / "fsdp-plain" / "progress").glob("samples-*.png"))


@pytest.mark.parametrize("way", ["ddp", "fsdp"])
def test_a_run_moves_from_one_process_to_two_and_back(job, way):
    assert "Resuming from step 2" in job.outcomes[f"{way}-resumed"][0]["err"]
    in_one_process(job.train("plain", f"{way}-resumed", fsdp=way == "fsdp"))
    assert_same_training(job.root / f"{way}-resumed", job.root / "alone-plain")


def test_two_nodes_report_the_scores_of_one_process(job, cli):
    def numbers(value):
        if isinstance(value, dict):
            return numbers([each for name, each in value.items() if "seconds" not in name])
        if isinstance(value, list):
            return [number for each in value for number in numbers(each)]
        return [value] * isinstance(value, float)

    alone = numbers(json.loads(cli(*job.commands["evaluate"], "--device=cpu")[1]))
    assert alone and numbers(json.loads(job.outcomes["evaluate"][0]["out"])) == pytest.approx(alone, abs=1e-4)


def test_one_node_speaks_for_both_and_both_stop_at_a_mistake(job):
    for name, (first, second) in job.outcomes.items():
        if name != "refused":
            assert first["out"] and (second["out"], second["err"]) == ("", ""), name
    assert "Warning" not in job.outcomes["ddp-plain"][0]["err"]
    assert "Warning: Skipped 1 (empty caption" in job.outcomes["by-shard"][0]["err"]
    for rank in job.outcomes["refused"]:
        assert rank["status"] == 2 and "train.seed was 0 and is now 5" in rank["err"]


def test_sigterm_to_one_node_saves_and_stops_both(job, tmp_path):
    run = job.root / "stopped"
    command = [*job.train("plain", "stopped", steps=10**6), "--checkpoint-every=5"]
    with two_nodes(tmp_path, "-m", "bibridge", *command) as nodes:
        deadline = time.monotonic() + PATIENCE
        while not (run / "config.json").exists():
            assert time.monotonic() < deadline and nodes[0].poll() is None, (tmp_path / "0.err").read_text()
            time.sleep(0.05)
        nodes[1].send_signal(signal.SIGTERM)
        assert all(node.wait(PATIENCE) for node in nodes)
    step = json.loads((run / "config.json").read_text())["history"]["steps"]
    assert f"Stopped at step {step:,} and saved" in (tmp_path / "0.err").read_text()
    assert (run / "run" / "checkpoints" / f"step-{step:09d}").is_dir()
    in_one_process(job.train("plain", "stopped", steps=step + 1))


def test_a_node_that_cannot_see_the_folder_says_so(tmp_path, monkeypatch):
    monkeypatch.setattr(processes, "_SECONDS_TO_APPEAR", 0)
    with pytest.raises(BibridgeError, match="file system that all nodes share"):
        processes.Processes("cpu")._require_shared(tmp_path)

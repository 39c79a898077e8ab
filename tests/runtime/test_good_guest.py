"""A call from Python leaves the caller's process as it found it."""

import io
import itertools
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from PIL import Image

from bibridge import BibridgeError
from bibridge.modalities.picture.files import open_image
from bibridge.runtime.devices import tf32
from bibridge.runtime.processes import Processes

HOST = Path(__file__).with_name("host_program.py")


def run_host(scene, folder, *launcher):
    paths = os.pathsep.join([str(HOST.parents[1]), *map(os.path.abspath, sys.path)])
    ours = {
        "PYTHONPATH": paths,
        "HF_HUB_OFFLINE": "1",
        "HF_HOME": str(folder / "hub"),
        "GLOO_SOCKET_IFNAME": "lo",
        "OMP_NUM_THREADS": "1",
        "CUDA_VISIBLE_DEVICES": "",
    }
    command = [sys.executable, *launcher, HOST, scene, folder]
    done = subprocess.run(command, env=os.environ | ours, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stderr[-4000:]
    return done.stdout


def test_no_public_call_changes_global_state(tmp_path):
    pytest.importorskip("anndata")
    pytest.importorskip("diffusers")
    assert json.loads(run_host("every_call", tmp_path).splitlines()[-1]) == {}


def test_training_goes_before_and_after_the_callers_accelerator(tmp_path):
    pytest.importorskip("accelerate")
    run_host("around_an_accelerator", tmp_path)


@pytest.mark.skipif(sys.platform != "linux", reason="names Linux's loopback interface")
@pytest.mark.parametrize("scene", ["around_an_accelerator", "in_the_callers_group"])
def test_several_processes_share_the_job_with_the_caller(scene, tmp_path):
    pytest.importorskip("accelerate")
    meeting = ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    run_host(scene, tmp_path, "-m", "torch.distributed.run", "--nproc-per-node=2", *meeting)


def test_a_world_size_without_a_launcher_is_explained(monkeypatch):
    monkeypatch.setenv("WORLD_SIZE", "2")
    monkeypatch.delenv("RANK", raising=False)
    with pytest.raises(BibridgeError, match="RANK is not set.*torchrun"):
        Processes("cpu")


@pytest.mark.skipif(not hasattr(torch.backends.mkldnn, "matmul"), reason="needs the newer switches")
def test_every_mixture_of_precision_switches_is_put_back():
    backends = torch.backends
    cuda, cpu = backends.cuda.matmul, backends.mkldnn.matmul

    def choose(older, wide, on_cuda, on_cpu):
        torch.set_float32_matmul_precision(older)
        backends.fp32_precision, cuda.fp32_precision, cpu.fp32_precision = wide, on_cuda, on_cpu

    def readings():
        found = [backends.fp32_precision, cuda.fp32_precision, cpu.fp32_precision]
        for read in (torch.get_float32_matmul_precision, lambda: cuda.allow_tf32):
            try:
                found.append(read())
            except RuntimeError:
                found.append("refused")
        return found

    values = ["none", "ieee", "tf32"]
    choices = itertools.product(["highest", "high", "medium"], values, values, [*values, "bf16"])
    try:
        for choice, enabled in itertools.product(choices, [False, True]):
            choose(*choice)
            before = readings()
            with tf32(enabled):
                with tf32(False):
                    assert {cuda.fp32_precision, cpu.fp32_precision} <= {"none", "ieee"}
                assert (cuda.fp32_precision == "tf32") == enabled
            assert readings() == before, choice
        choose("highest", "tf32", "none", "none")
        with tf32(False):
            pass
        backends.fp32_precision = "ieee"
        assert cuda.fp32_precision == cpu.fp32_precision == "ieee"
    finally:
        choose("highest", "none", "none", "none")


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("kind", ["JPEG", "PNG", "BMP", "TIFF"])
def test_pictures_over_pillows_limit_open_while_it_stays_in_force(kind, monkeypatch):
    file = io.BytesIO()
    Image.new("RGB", (40, 30), "red").save(file, kind, disposal=2)
    expected = open_image(file.getvalue())
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 100)
    limits = set()
    sys.setprofile(lambda *_: limits.add(Image.MAX_IMAGE_PIXELS))
    try:
        opened = open_image(file.getvalue())
    finally:
        sys.setprofile(None)
    assert opened.tobytes() == expected.tobytes() and limits == {100}


def test_a_damaged_picture_over_pillows_limit_is_named(tmp_path, monkeypatch):
    path = tmp_path / "scan.tiff"
    Image.new("RGB", (40, 30)).save(path)
    path.write_bytes(path.read_bytes()[:-500])
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 100)
    with pytest.raises(BibridgeError, match="scan.tiff: corrupt image"):
        open_image(path)

"""The examples run, in a tiny size."""

import io
import runpy
import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import torch
from PIL import Image

EXAMPLES = Path(__file__).parents[1] / "examples"
pytestmark = pytest.mark.usefixtures("no_loss_plots")


@pytest.fixture
def run(tmp_path, monkeypatch):
    def run(name, *arguments):
        monkeypatch.chdir(tmp_path)
        monkeypatch.setattr(sys, "argv", [name, *arguments])
        with torch.random.fork_rng():
            return runpy.run_path(str(EXAMPLES / name), run_name="__main__")

    return run


def test_own_loop(run):
    made, start = run("own_loop.py", "150")["panels"]["forward, from the ring"]
    assert (made[:, 0].sign() == start[:, 0].sign()).float().mean() > 0.75
    assert Image.open("own-loop.png").width > 500


def test_own_network(run):
    assert run("own_network.py", "3")["pipe"].translate([[1, 1]]).shape == (1, 1, 2)
    assert "gated, hidden = 96" in Path("runs/gated/README.md").read_text()


def test_spoken_digits(run, tmp_path, capsys):
    """Two tones stand for two words, since the real clips may not be shared."""
    soundfile = pytest.importorskip("soundfile")
    pytest.importorskip("librosa")
    random, pitches, rows = np.random.default_rng(0), {"low": 300, "high": 1500}, []
    for number, word in enumerate(list(pitches) * 20):
        seconds, file = np.arange(random.integers(2000, 4000)) / 8000, io.BytesIO()
        soundfile.write(file, 0.5 * np.sin(2 * np.pi * pitches[word] * seconds), 8000, format="FLAC")
        rows.append({"audio": file.getvalue(), "text": word, "split": "test" if number < 6 else "train"})
    pq.write_table(pa.Table.from_pylist(rows), tmp_path / "tones.parquet")
    run("spoken_digits.py", "tones.parquet", "0.01")
    assert "Test clips named rightly" in capsys.readouterr().out
    clip, rate = soundfile.read("runs/digits/progress/low.wav")
    assert rate == 8000 and len(clip) / rate == pytest.approx(0.4, abs=0.02) and abs(clip).max() > 0.8

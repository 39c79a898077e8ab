"""Half-done runs that are kept as archives, since most of their weights are zeros: what each is, and its results."""

import tarfile

import numpy as np
from formats import recording
from toy_data import CAPTIONS, draw_shape

import bibridge

RUNS = ("compact", "compact-fine-tuned", "python-pairs")
_QUICK = {
    "train.warmup_steps": 2,
    "train.batch_size": 8,
    "train.precision": "float32",
    "train.validate_every": 3,
}
_NETWORK = {"network.width": 8, "network.depth": 1, "network.heads": 1}


def unpacked(version, name, folder):
    with tarfile.open(version / f"{name}.tar.xz") as archive:
        archive.extractall(folder, filter="data")
    return folder / name


def train(version, name, out, from_model="compact"):
    """Begins the run, or goes on with it."""
    given = {"out": out, "steps": recording.STEPS, "device": "cpu"}
    if name == "python-pairs":
        rows = np.load(recording.HERE / "v1" / "data" / "source.npy")
        pairs = bibridge.Pairs(
            ["up" if row[0] > 0 else "down" for row in rows], rows, codecs=("text", "table")
        )
        return bibridge.train(pairs, set=_QUICK | _NETWORK, **given)
    if name == "compact":
        settings = _QUICK | _NETWORK | {"image.size": 8}
        return bibridge.train(version / "pairs" / "shapes", recipe="compact", set=settings, **given)
    shapes = [
        (draw_shape(caption).resize((8, 8)).rotate(45), f"tilted {caption}") for caption in CAPTIONS[:4]
    ]
    return bibridge.train(shapes, from_model=from_model, set=_QUICK, **given)


def outputs(name, folder):
    pipe = bibridge.Pipeline.from_pretrained(folder, device="cpu")
    if name == "python-pairs":
        words = pipe.translate(np.eye(2), reverse=True)
        return [*np.ravel(pipe.translate(["up", "down"])).tolist(), *map(ord, " ".join(words))]
    picture = draw_shape("large red disc")
    drawn = [*pipe.imagine("large red disc"), *pipe.vary(picture, count=1)]
    return [*(np.ravel(drawn)[::5] / 255).tolist(), *map(ord, pipe.caption(picture)[0])]

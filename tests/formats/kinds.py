"""The kinds of model that version 2 added: how each stored one was trained, and what is asked of it."""

import numpy as np
from formats.recording import HERE
from toy_data import draw_shape
from toy_pictures import label_map, photo

import bibridge

STEPS = 8
_CELLS = HERE / "v1" / "data" / "cells.h5ad"
_QUICK = {"train.warmup_steps": 0, "train.batch_size": 8, "train.ema": 0.5, "train.precision": "float32"}
_NETWORK = {"network.width": 8, "network.depth": 1, "network.heads": 1}
_PHOTOS = {
    "encoders": {"text": "bert", "image": "dino", "image_size": 28},
    "image": {"size": 8, "grid": 4, "channels": 4, "autoencoder_steps": 2},
    "text.tokens": 4,
    "network.writer_width": 8,
    "network.writer_depth": 1,
}
KINDS = ("photos", "pictures", "time-course", "distilled")


def train(version, kind, out, steps):
    """Goes on with the run, by the call that began it but for the teacher, which may be gone."""
    given = {"out": out, "steps": steps, "device": "cpu"}
    pairs = {"source": version / "pairs" / "maps", "target": version / "pairs" / "photos"}
    if kind == "distilled":
        return bibridge.distill(**pairs, set=_QUICK, **given)
    given["set"] = _QUICK | _NETWORK
    if kind == "pictures":
        return bibridge.train(**pairs, **given)
    if kind == "time-course":
        given["set"] |= {"cells.components": 3}
        keys = {"time_key": "day", "times": "all", "clone_key": "clone", "label_key": "cell_type"}
        return bibridge.train(_CELLS, **keys, **given)
    given["set"] |= _PHOTOS
    return bibridge.train(version / "pairs" / "shapes", recipe=kind, **given)


def outputs(kind, folder):
    pipe = bibridge.Pipeline.from_pretrained(folder, device="cpu")
    if kind == "time-course":
        return pipe.translate(_CELLS, from_time=2, to_time=5)[:4].ravel()
    if kind in ("pictures", "distilled"):
        drawn, classes = pipe.translate([label_map(99)])[0], pipe.translate([photo(99)], reverse=True)[0]
        return np.append(np.asarray(drawn)[::4, ::4] / 255, np.asarray(classes)[::4, ::4])
    letters = [ord(letter) for letter in pipe.caption(draw_shape("large red disc"))[0]]
    return np.append(np.asarray(pipe.imagine("large red disc")[0])[::2, ::2] / 255, letters)

"""What the format fixtures are trained with, and what is asked of them."""

import numpy as np
from toy_cells import branching_cells
from toy_data import draw_shape

import bibridge

_QUICK = {"train": {"warmup_steps": 0, "batch_size": 8}}
_SMALL = {"width": 8, "depth": 1, "heads": 1}
SMALLEST = {
    "images": _QUICK
    | {
        "network": _SMALL | {"source_mlp": 4},
        "image": {"size": 8, "grid": 2, "channels": 8},
        "text": {"tokens": 4},
    },
    "cells": _QUICK | {"network": _SMALL, "cells.components": 3},
    "tables": _QUICK | {"network": _SMALL},
}


def two_tables():
    source, target = np.sin(np.arange(240.0) ** 2).round(3).reshape(2, 60, 2)
    return {"source": source, "target": target}


def compare_tables(out, steps):
    settings = {"method": "bit", "set": SMALLEST["tables"], "count": 2, "sampling_steps": 2, "device": "cpu"}
    return bibridge.compare(**two_tables(), out=out, steps=steps, **settings)


def outputs(kind, folder):
    pipe = bibridge.Pipeline.from_pretrained(folder, device="cpu")
    if kind == "images":
        letters = [ord(letter) for letter in pipe.caption(draw_shape("large red disc"))[0]]
        return np.append(np.asarray(pipe.imagine("large red disc")[0]) / 255, letters)
    if kind == "cells":
        return pipe.translate(branching_cells(clones=20, genes=30))[:2].ravel()
    return pipe.translate(np.eye(2)).ravel()

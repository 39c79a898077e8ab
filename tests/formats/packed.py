"""Half-done runs that are kept as archives, since most of their weights are zeros: what each is, and its results."""

import json
import tarfile

import numpy as np
from formats import recording
from toy_data import CAPTIONS, TINY, draw_shape
from toy_pictures import label_map

import bibridge
from bibridge.config.presets import flatten

NAMES = (
    *("captions", "captions-fine-tuned", "compact", "compact-fine-tuned", "picture-pairs", "distilled-pairs"),
    *("python-pairs", "cell-fates", "table-pairs"),
)
"""Of those that a new version gets. Each comes after its origin."""
ORIGINS = {
    "captions-fine-tuned": "captions",
    "compact-fine-tuned": "compact",
    "distilled-pairs": "picture-pairs",
}
_QUICK = {
    "train.warmup_steps": 2,
    "train.batch_size": 8,
    "train.precision": "float32",
    "train.validate_every": 3,
}
_WRITER = {"network.writer_width": 8, "network.writer_depth": 1, "network.source_mlp": 8}
_NETWORK = {"network.width": 8, "network.depth": 1, "network.heads": 1}


def records(version):
    return json.loads((version / "packed.json").read_text())


def unpacked(version, name, folder):
    with tarfile.open(version / f"{name}.tar.xz") as archive:
        archive.extractall(folder, filter="data")
    return folder / name


def train(name, out, origin=None, fixtures=recording.HERE, **given):
    """Begins the run, or goes on with it. Every version's runs read the data of versions 1 and 2."""
    given |= {"out": out, "steps": recording.STEPS, "device": "cpu"}
    pairs = fixtures / "v2" / "pairs"
    pictures = {"source": pairs / "maps", "target": pairs / "photos"}
    if name == "distilled-pairs":
        return bibridge.distill(**pictures, model=origin, set=_QUICK, **given)
    if name in ORIGINS:
        shapes = [
            (draw_shape(caption).resize((8, 8)).rotate(45), f"tilted {caption}") for caption in CAPTIONS[:4]
        ]
        return bibridge.train(shapes, from_model=origin, set=_QUICK, **given)
    given["set"] = _QUICK | _NETWORK
    if name == "captions":
        # TINY follows the default recipe, which a run that has begun does not.
        given["set"] = {} if out.exists() else flatten(TINY) | given["set"] | _WRITER
        return bibridge.train(pairs / "shapes", **given)
    if name == "compact":
        given["set"] |= {"image.size": 8}
        return bibridge.train(pairs / "shapes", recipe="compact", **given)
    if name == "picture-pairs":
        given["set"] |= {"finish.share": 0}  # The critic alone would take 4 MB.
        return bibridge.train(**pictures, **given)
    if name == "cell-fates":
        given["set"] |= {"cells.components": 3}
        return bibridge.train(**recording.data(fixtures / "v1", "cells"), **given)
    tables = recording.data(fixtures / "v1", "tables")
    if name == "table-pairs":
        return bibridge.train(**tables, **given)
    words = ["up" if row[0] > 0 else "down" for row in tables["source"]]
    return bibridge.train(bibridge.Pairs(words, tables["source"], codecs=("text", "table")), **given)


def outputs(name, folder):
    pipe = bibridge.Pipeline.from_pretrained(folder, device="cpu")
    if name == "python-pairs":
        words = pipe.translate(np.eye(2), reverse=True)
        return [*np.ravel(pipe.translate(["up", "down"])).tolist(), *map(ord, " ".join(words))]
    if name in ("cell-fates", "table-pairs"):
        rows = recording.HERE / "v1" / "data" / "cells.h5ad" if name == "cell-fates" else np.eye(2)
        return pipe.translate(rows)[:2].ravel().tolist()
    if name in ("picture-pairs", "distilled-pairs"):
        return (np.ravel(pipe.translate([label_map(99)]))[::37] / 255).tolist()
    picture = draw_shape("large red disc")
    drawn = [*pipe.imagine("large red disc"), *pipe.vary(picture, count=1)]
    return [*(np.ravel(drawn)[::5] / 255).tolist(), *map(ord, pipe.caption(picture)[0])]

"""The jobs whose results are on record, for the tests and for scripts/write_format_fixtures.py.

The jobs use only public names, so that the record outlives any change inside the package. Each job takes
the folder of a format version and reads its data from there: a run knows its data by the exact bytes, which
another machine might not generate again.
"""

import json
import tomllib
import zlib
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
from PIL import Image
from safetensors.numpy import load_file, save_file

import bibridge
from bibridge.config.presets import flatten
from bibridge.config.recipe import default_recipe
from bibridge.older.settings import migrated

HERE = Path(__file__).parent
STEPS, STOPPED_AT = 12, 7
CELL_KEYS = {"time_key": "day", "from_time": 2, "to_time": 6, "clone_key": "clone", "label_key": "cell_type"}

_BLANK = Image.new("RGB", (1, 1))
_NETWORK = {"network.width": 8, "network.depth": 1, "network.heads": 1}
_PICTURES = {"image.size": 8, "image.grid": 2, "image.channels": 8, "text.tokens": 4, "network.source_mlp": 4}
_QUICK = {"train.warmup_steps": 2, "train.batch_size": 8}
# A run does not keep these, so they would follow a later release's presets.
_NOT_KEPT = {
    "train.precision": "float32",
    "train.validate_every": 3,
    "sampling.sampler": "multistep",
    "sampling.steps": 3,
    "sampling.guidance": 0.0,
    "sampling.fresh_noise": 0.0,
    "sampling.path_steps": 3,
    "sampling.largest_noise": 12.0,
    "sampling.smallest_noise": 0.05,
}
_SETTINGS = {
    "captions": _NETWORK | _PICTURES | _QUICK | _NOT_KEPT,
    "cells": _NETWORK | _QUICK | _NOT_KEPT | {"cells.components": 3, "train.patience": 15},
    "tables": _NETWORK | _QUICK | _NOT_KEPT | {"train.patience": 15},
}
_NO_JUDGES = {"judge": "all=none", "sources": 2, "variations": 2, "strength": [0.5], "path_steps": 2}


def as_recorded(preset):
    """Every setting of a preset as it was when the losses were recorded, so that today's has no say."""
    own = {"laptop": ("data", "text", "image", "encoders")}.get(preset, (preset,))
    sections = (*own, "repa", "transport", "network", "times", "train", "sampling", "finish")
    written = flatten(tomllib.loads((HERE / "recipes" / f"{preset}.toml").read_text()))
    every = flatten(default_recipe().model_dump()) | migrated(written)
    return {key: value for key, value in every.items() if key.split(".")[0] in sections}


PATCHES = as_recorded("laptop") | {
    **{"image.size": 16, "image.grid": 2, "image.channels": 32, "text.tokens": 4},
    **{"network.width": 64, "network.source_mlp": 64},
    **{"train.batch_size": 32, "train.learning_rate": 5e-3, "train.warmup_steps": 10},
}
"""A tiny DiTXA on patch components, for the tests of those. Give it as `set`."""


def data(version, kind):
    folder = version / "data"
    if kind == "tables":
        return {"source": np.load(folder / "source.npy"), "target": np.load(folder / "target.npy")}
    return {"data": folder / "cells.h5ad", **CELL_KEYS} if kind == "cells" else {"data": folder / "shapes"}


def losses(model):
    """The lines of a run's log, less its timings."""
    lines = map(json.loads, (model / "progress" / "log.jsonl").read_text().splitlines())
    return [{key: value for key, value in line.items() if key == "step" or "/" in key} for line in lines]


def without_plots():
    """Drawing a plot takes longer than one of these jobs does."""
    return mock.patch("matplotlib.figure.Figure.savefig", lambda _, file, **__: _BLANK.save(file, "png"))


def assert_as_recorded(now, then, rel=1e-4, abs=1e-5, at=""):
    """Numbers may differ by another CPU's rounding, a mapping may have gained keys, and a list named items."""
    if isinstance(then, dict):
        assert then.keys() <= now.keys(), f"{at} has lost {then.keys() - now.keys()}"
        if "metrics" in then:
            now = now | {"results": [_of_metrics(row, then["metrics"]) for row in now["results"]]}
        for key in then:
            assert_as_recorded(now[key], then[key], rel, abs, f"{at}[{key!r}]")
    elif isinstance(then, list):
        for field in ("key", "name"):
            if then and all(isinstance(item, dict) and field in item for item in then):
                now = [item for item in now if item[field] in {old[field] for old in then}]
        assert len(now) == len(then), f"{at} has {len(now)} items, and had {len(then)}"
        for index, pair in enumerate(zip(now, then, strict=True)):
            assert_as_recorded(*pair, rel, abs, f"{at}[{index}]")
    else:
        expected = pytest.approx(then, rel=rel, abs=abs) if isinstance(then, float) else then
        assert now == expected, f"{at} is {now!r}, and was {then!r}"


def _of_metrics(result, metrics):
    """A metric that is newer than the record may be missing."""
    return result | {"missing": sorted({metric["key"] for metric in metrics} & set(result["missing"]))}


# Half-done jobs. They name no recipe, since the command that began a run must also resume it.

RUNS = {
    "cells-genes": ("cells", {}),
    "cells-embedding": ("cells", {"rep": "X_emb"}),
    "tables": ("tables", {}),
    "captions-fine-tuned": ("captions", {"from_model": "images"}),
    "cells-fine-tuned": ("cells", {"from_model": "cells"}),
    "tables-fine-tuned": ("tables", {"from_model": "tables"}),
}
COMPARISONS = ("captions", "cells", "tables")
SCORED, UNFINISHED = "bit", "flow"


def run(version, name, out, with_origin=True):
    kind, keywords = RUNS[name]
    settings = _SETTINGS[kind]
    if "from_model" in keywords:
        keywords, settings = (
            {"from_model": (version if with_origin else out.parent) / keywords["from_model"]},
            _QUICK | _NOT_KEPT,
        )
    pipe = bibridge.train(**data(version, kind), **keywords, out=out, steps=STEPS, set=settings, device="cpu")
    if kind == "captions":
        samples = np.asarray(pipe.imagine("large red disc")[0])[::4, ::4] / 255
    else:
        samples = pipe.translate(version / "data" / "cells.h5ad" if kind == "cells" else np.eye(2))[:2]
    return {"losses": losses(out), "samples": samples.ravel().tolist()}


def comparison(version, kind, out, methods=(SCORED, UNFINISHED)):
    scoring = _NO_JUDGES if kind == "captions" else {"count": 4}
    bibridge.compare(
        **data(version, kind),
        **scoring,
        out=out,
        method=methods,
        steps=STEPS,
        set=_SETTINGS[kind],
        device="cpu",
    )
    return {"losses": losses(out / methods[-1]), "report": _lasting(out / "comparison.json")}


def store(version, out):
    settings = as_recorded("laptop") | _SETTINGS["captions"]
    return bibridge.prepare(version / "data" / "shapes", out, set=settings, device="cpu")


# New runs. The files in recipes/ spell out what the default presets were, since those may change.

_RAW = {"network.output": "raw", "sampling.sampler": "euler", "times.kind": "uniform"}
_EACH_STEP = {"train.validate_every": 1, "train.precision": "float32"}
# With the paper's warm-up and average, four steps would leave no mark on the losses.
_HASTY = {"train.warmup_steps": 2, "train.learning_rate": 3e-3, "train.ema": 0.5}
_WIDER = {"network.width": 16, "network.depth": 2, "network.heads": 2}
TRAININGS = {
    "captions": ("captions", "laptop.toml", {}),
    "captions-jitter": ("captions", "laptop.toml", {"train.jitter": 0.2}),
    "captions-flow": ("captions", "laptop.toml", _RAW | {"transport.kind": "flow"}),
    "captions-noise-to-data": ("captions", "laptop.toml", {"transport.kind": "noise-to-data"}),
    "cells": ("cells", "cells.toml", {}),
    "tables": ("tables", "tables.toml", {}),
    "paper-larry": ("cells", "paper-larry", _HASTY | {"network.patch": 2, "cells.context_key": "well"}),
    "paper-l": ("paper", "paper-l", _HASTY),
    "paper-xl": ("paper", "paper-xl", _HASTY),
}


def training(version, name, folder):
    kind, recipe, changes = TRAININGS[name]
    if kind == "paper":
        given, settings = data(version, "captions"), _tiny_paper(folder)
    elif kind == "captions":
        # The signs of an image codec's axes are up to the machine that fits it, and the losses depend on them.
        given, settings = {"data": version / "store"}, _SETTINGS[kind] | _WIDER
    else:
        given, settings = (
            data(version, kind),
            _QUICK | _WIDER | ({"cells.components": 4} if kind == "cells" else {}),
        )
    if recipe.endswith(".toml"):
        recipe, settings = None, as_recorded(recipe.removesuffix(".toml")) | settings
    settings = settings | _EACH_STEP | changes
    bibridge.train(**given, out=folder / "model", recipe=recipe, steps=4, seed=7, set=settings, device="cpu")
    return losses(folder / "model")


def _tiny_paper(folder):
    from tiny_judges import tiny_dino, tiny_qwen3, word_tokenizer
    from tiny_models import save_tiny_vae

    word_tokenizer().save_pretrained(folder / "words")
    qwen3 = _reweighted(tiny_qwen3(folder / "qwen3", folder / "words"))
    vae, dino = _reweighted(save_tiny_vae(folder / "vae")), _reweighted(tiny_dino(folder / "dino"))
    return {
        "text": {"model": qwen3, "tokens": 8},
        "image": {"vae": vae, "size": 16, "smallest_side": 16},
        "repa": {"model": dino, "image_size": 56, "share": 0.5},
        "network": {"depth": 2, "width": 32, "heads": 2, "repa_block": 0},
        "train.batch_size": 8,
        "train.micro_batch": 4,
        "sampling.steps": 2,
    }


def _reweighted(folder):
    """Weights that depend on their names alone, and not on how a release of a library initialises them."""
    (file,) = Path(folder).glob("*.safetensors")
    weights = load_file(file)
    for name, weight in weights.items():
        noise = np.random.RandomState(zlib.crc32(name.encode())).normal(0, 0.1, weight.shape)
        weights[name] = (noise + ("norm" in name and name.endswith("weight"))).astype(weight.dtype)
    save_file(weights, file, {"format": "pt"})
    return str(folder)


# Scores of the stored models.

# Only the training rows are enough for intervals.
EVALUATIONS = {
    "images": ("images", "test"),
    "cells": ("cells", "test"),
    "tables": ("tables", "test"),
    "cells-with-intervals": ("cells", "train"),
    "tables-with-intervals": ("tables", "train"),
}


def evaluation(version, name, out):
    model, split = EVALUATIONS[name]
    given = (
        data(version, "captions") | _NO_JUDGES if model == "images" else data(version, model) | {"count": 4}
    )
    bibridge.evaluate(**given, model=version / model, out=out, split=split, steps=3, device="cpu")
    return _lasting(out / "evaluation.json")


_PASSING = {"bibridge_version", "data", "model", "recipe", "training_minutes"}
_PROSE = {"method", "notes", "reason", "summary", "warnings"}


def _lasting(report):
    """A report with only the type of what belongs to the machine or the release, or may be reworded."""

    def kept(fields):
        loose = {key: type(fields[key]).__name__ for key in fields if key in _PASSING | _PROSE}
        return fields | loose | ({"missing": sorted(fields["missing"])} if "missing" in fields else {})

    return json.loads(report.read_text("utf-8"), object_hook=kept)

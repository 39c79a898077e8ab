"""A user's program that calls bibridge. Its arguments are one of the functions below, and a folder."""

import atexit
import json
import logging
import os
import random
import signal
import sys
import warnings
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import torch
from torch import distributed

import bibridge

SMALL = {"network": {"width": 8, "depth": 1}, "train.batch_size": 4}


def train_on_tables(out, **options):
    source, target = np.random.default_rng(0).normal(size=(2, 40, 2))
    return bibridge.train(source=source, target=target, out=out, steps=2, set=SMALL, device="cpu", **options)


def around_an_accelerator(folder):
    @atexit.register  # It runs after any that bibridge registers.
    def leave_no_thread_that_could_abort_the_exit():
        if any("gloo_runloop" in name.read_text() for name in Path("/proc/self/task").glob("*/comm")):
            os._exit(1)

    train_on_tables(folder / "before")
    assert "accelerate" not in sys.modules
    from accelerate import Accelerator

    accelerator = Accelerator(mixed_precision="bf16", cpu=True)
    train_on_tables(folder / "after")
    assert accelerator.mixed_precision == "bf16"
    assert accelerator.reduce(torch.ones(1), "sum") == int(os.environ.get("WORLD_SIZE", 1))


def in_the_callers_group(folder):
    from accelerate import Accelerator

    @atexit.register  # It runs after any that bibridge registers.
    def use_the_group_last():
        if not distributed.is_initialized():
            os._exit(1)
        distributed.barrier()
        distributed.destroy_process_group()

    accelerator = Accelerator(mixed_precision="bf16", cpu=True)
    train_on_tables(folder / "model")
    assert accelerator.reduce(torch.ones(1), "sum") == 2


def every_call(folder):
    """Prints what each call changed."""
    # What a library sets as it is first imported is its own affair.
    import anndata  # noqa: F401
    import matplotlib
    import sklearn  # noqa: F401
    import transformers  # noqa: F401
    from huggingface_hub import utils as hub
    from PIL import Image
    from tiny_models import save_tiny_vae, save_word_tokenizer
    from toy_cells import KEYS, branching_cells
    from toy_data import TINY, write_shapes

    from bibridge.runtime.pretrained import load_pretrained, load_weights

    shapes, cells = write_shapes(folder / "shapes"), branching_cells()
    vae, words = save_tiny_vae(folder / "vae"), save_word_tokenizer(folder / "words", 8)
    for name in bibridge.__all__:
        getattr(bibridge, name)

    torch.set_float32_matmul_precision("medium")
    hub.disable_progress_bars()
    signal.signal(signal.SIGTERM, lambda *_: None)
    loggers = ["", "torch", "transformers", "diffusers", "huggingface_hub", "matplotlib", "PIL"]
    libc_names, changed = [], {}
    sys.addaudithook(lambda event, arguments: event == "ctypes.dlsym" and libc_names.append(arguments[1]))

    def state():
        return {
            "torch's generator": torch.get_rng_state().tolist(),
            "numpy's generator": [np.asarray(part).tolist() for part in np.random.get_state()],
            "random": random.getstate(),
            "threads": torch.get_num_threads(),
            "modes": (torch.is_grad_enabled(), torch.is_autocast_enabled("cpu"), torch.get_default_dtype()),
            "precision": (torch.get_float32_matmul_precision(), torch.backends.cuda.matmul.allow_tf32),
            "warnings": (list(warnings.filters), warnings.showwarning),
            "logging": [logging.getLogger(name).level for name in loggers],
            "hub's bars": hub.are_progress_bars_disabled(),
            "signals": [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)],
            "environment": dict(os.environ),
            "matplotlib": dict(dict.items(matplotlib.rcParams)),
            "pixel limit": Image.MAX_IMAGE_PIXELS,
            "streams": (sys.stdout, sys.stderr),
            "mallopt": libc_names.count("mallopt"),
        }

    @contextmanager
    def watched(call):
        before = state()
        yield
        if names := [name for name, value in state().items() if value != before[name]]:
            changed[call] = names

    with watched("inspect"):
        bibridge.inspect(shapes, out=folder / "look")
    with watched("train on images"):
        bibridge.train(shapes, folder / "images", steps=2, set=TINY | {"sampling.steps": 2}, device="cpu")
    with watched("from_pretrained"):
        pipe = bibridge.Pipeline.from_pretrained(folder / "images", device="cpu")
    picture = Image.new("RGB", (16, 16), "red")
    with watched("imagine"):
        pipe.imagine("red disc")
    with watched("caption"):
        pipe.caption(picture)
    with watched("vary"):
        pipe.vary(picture)
    with watched("edit"):
        pipe.edit(picture, to="blue disc")
    with watched("evaluate on images"):
        bibridge.evaluate(
            shapes, model=folder / "images", out=folder / "image-scores", samples=8, device="cpu"
        )
    with watched("train on cells"):
        pipe = bibridge.train(
            cells, folder / "cells", steps=2, set=SMALL | {"cells": KEYS, "sampling.steps": 2}
        )
    with watched("fates"):
        pipe.fates(cells)
    with watched("evaluate on cells"):
        bibridge.evaluate(cells, model=folder / "cells", out=folder / "cell-scores", device="cpu")
    with watched("pretrained parts"):
        load_weights("diffusers", "AutoencoderKL", str(vae))
        load_pretrained("transformers", "PreTrainedTokenizerFast", str(words))
    print(json.dumps(changed))


globals()[sys.argv[1]](Path(sys.argv[2]))

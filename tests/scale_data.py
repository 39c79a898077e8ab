"""Sharded data and command lines for the tests of big jobs."""

import io
import tarfile

import numpy as np
from PIL import Image
from safetensors.torch import load_file
from toy_data import CAPTIONS, TINY, draw_shape

from bibridge.config.presets import flatten


def write_tar(path, samples):
    """`samples` has (name, image, caption)."""
    with tarfile.open(path, "w") as tar:
        for name, image, caption in samples:
            image.save(picture := io.BytesIO(), "PNG")
            for suffix, content in ((".png", picture.getvalue()), (".txt", caption.encode())):
                member = tarfile.TarInfo(name + suffix)
                member.size = len(content)
                tar.addfile(member, io.BytesIO(content))
    return path


def write_shape_tars(folder, shards, each):
    """Noisy shapes in training tars, a validation tar and a test tar."""
    generator = np.random.default_rng(0)

    def sample(number):
        caption = generator.choice(CAPTIONS)
        pixels = np.asarray(draw_shape(caption)) // 2 + generator.integers(0, 100, (32, 32, 3), np.uint8)
        return str(number), Image.fromarray(pixels), caption

    for name in [*(f"train-{shard}" for shard in range(shards)), "validation-0", "test-0"]:
        write_tar(folder / f"{name}.tar", map(sample, range(each)))
    return folder


def set_flags(settings=None, base=TINY):
    merged = flatten(base) | flatten(settings or {})
    return [f"--set={key}={value}" for key, value in merged.items()]


def model_tensors(folder):
    """All that is trained, the token decoder included."""
    return {
        f"{path.name}:{name}": value
        for path in folder.glob("*.safetensors")
        for name, value in load_file(path).items()
    }

"""A short run of each GPU preset, with no download: its speed, its memory, and whether its loss falls.

`gpu-pretrained` gets a VAE with random weights that shrinks pictures as Stable Diffusion's does, and no
encoders. The finish has a random ResNet. Its network, its batch and its 4x32x32 latents are the real ones.
"""

import argparse
import sys
import tempfile
from itertools import islice
from pathlib import Path

import numpy as np
import torch
from diffusers import AutoencoderKL
from PIL import ImageFilter

import bibridge

_PAIRS, _SIDE = 96, 288


def jobs(scratch: Path) -> dict[str, dict]:
    emoji = [
        (pair.image.resize((_SIDE, _SIDE)), pair.text)
        for pair in islice(bibridge.read_pairs("emoji"), _PAIRS)
    ]
    for side in ("outlines", "pictures"):
        (scratch / side).mkdir()
    for number, (picture, _) in enumerate(emoji):
        picture.save(scratch / "pictures" / f"{number}.png")
        picture.convert("L").filter(ImageFilter.CONTOUR).save(scratch / "outlines" / f"{number}.png")
    blocks = {
        f"{way.lower()}_block_types": [f"{way}{part}Block2D"] * 4
        for way, part in (("Down", "Encoder"), ("Up", "Decoder"))
    }
    AutoencoderKL(block_out_channels=[8] * 4, norm_num_groups=4, **blocks).save_pretrained(scratch / "vae")
    stand_ins = {"image.vae": str(scratch / "vae"), "encoders.text": None, "encoders.image": None}
    return {
        "gpu": {"data": "emoji"},
        "gpu-pretrained": {"data": emoji, "set": stand_ins},
        "pictures-gpu": {"source": scratch / "outlines", "target": scratch / "pictures"},
    }


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=100)
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--batch-size", type=int, help="in place of each preset's own")
    options, failed = parser.parse_args(), False
    on_gpu = options.device.startswith("cuda")
    short = {"train.warmup_steps": 10, "finish.features": None} | (
        {"train.batch_size": options.batch_size} if options.batch_size else {}
    )
    with tempfile.TemporaryDirectory() as scratch:
        for preset, job in jobs(Path(scratch)).items():
            seen: list[bibridge.TrainingStep] = []
            if on_gpu:
                torch.cuda.reset_peak_memory_stats()
            job |= {"set": job.get("set", {}) | short, "steps": options.steps, "device": options.device}
            bibridge.train(out=Path(scratch, preset), recipe=preset, callbacks=seen.append, **job)
            first, *_, last = (
                np.mean(part) for part in np.array_split([step.losses["forward"] for step in seen], 4)
            )
            speed = 1e3 * np.median(np.diff([step.seconds for step in seen]))
            memory = f", {torch.cuda.max_memory_allocated() / 2**30:.1f} GiB" if on_gpu else ""
            print(f"{preset}: {speed:.0f} ms a step{memory}, loss from {first:.3f} to {last:.3f}")
            failed |= last >= first
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())

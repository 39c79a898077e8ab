"""Time to a validation score on CamVid: the default recipe against diffusers' UNet2DModel in a plain bridge loop.

The peer gets what is not bibridge's own: the same widths, crops, batch, 2x2 cells, channels-last tensors and number
format. bibridge then gets an eighth, a quarter and half of its time, until its pixel accuracy is as high. Time is that
of the CPU, on one thread, so that other work on the machine does not count. The bar: half of the time is enough.
"""

import argparse
import sys
import tempfile
import time
from functools import partial
from itertools import pairwise
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import numpy as np
import torch
import torch.nn.functional as F
from diffusers import UNet2DModel
from picture_scores import by_bibridge, palette_of, read, scores
from quality import table
from torch import Tensor

import bibridge
from bibridge.config.presets import load_recipe
from bibridge.networks.precision import network_dtype
from bibridge.runtime.allocator import keep_freed_memory
from bibridge.runtime.devices import autocast
from bibridge.tasks.pictures.crops import batch_of, cropped

CROP, CPU = 56, torch.device("cpu")
RECIPE = load_recipe("pictures")
# Of the Brownian bridge between pictures that run from -1 to 1.
VARIANCE = 2.0


class Peer:
    """One network for both directions, which predicts the far end from the state and the source."""

    def __init__(self) -> None:
        torch.manual_seed(0)
        self.net = UNet2DModel(
            in_channels=24,
            out_channels=12,
            block_out_channels=(32, 64, 96),
            down_block_types=("DownBlock2D",) * 3,
            up_block_types=("UpBlock2D",) * 3,
            layers_per_block=1,
            norm_num_groups=8,
            add_attention=False,
            num_class_embeds=2,
        ).to(memory_format=torch.channels_last)
        self.dtype = network_dtype(RECIPE.network, (3, CROP, CROP), CPU)

    def predict(self, state: Tensor, source: Tensor, t: Tensor, reverse: Tensor) -> Tensor:
        cells = F.pixel_unshuffle(torch.cat([state, source], 1), 2).contiguous(
            memory_format=torch.channels_last
        )
        with autocast(CPU, self.dtype):
            return F.pixel_shuffle(self.net(cells, 1000 * t, reverse.long()).sample.float(), 2)

    def train(self, maps: np.ndarray, photos: np.ndarray, seconds: float, rate: float) -> int:
        optimiser = torch.optim.AdamW(self.net.parameters(), rate, fused=True)
        random, size, step, began = np.random.default_rng(0), RECIPE.train.batch_size, 0, time.process_time()
        reverse = torch.arange(2 * size) >= size
        while (left := 1 - (time.process_time() - began) / seconds) > 0:
            step += 1
            optimiser.param_groups[0]["lr"] = rate * min(1, step / 50, left / RECIPE.train.cooldown)
            rows = random.integers(len(maps), size=size)
            batch = batch_of([cropped([maps[row], photos[row]], CROP, True, random) for row in rows])
            source, target = signed(torch.cat([batch.x0, batch.x1])), signed(torch.cat([batch.x1, batch.x0]))
            t = torch.rand(2 * size, 1, 1, 1)
            state = source.lerp(target, t) + (VARIANCE * t * (1 - t)).sqrt() * torch.randn_like(target)
            optimiser.zero_grad()
            F.mse_loss(self.predict(state, source, t.flatten(), reverse), target).backward()
            torch.nn.utils.clip_grad_norm_(self.net.parameters(), 1.0)
            optimiser.step()
        return step

    @torch.no_grad()
    def translate(self, pictures: np.ndarray, reverse: bool) -> np.ndarray:
        made = []
        for source in signed(torch.from_numpy(pictures)).split(16):
            state, ones = source, torch.ones(len(source))
            for t, t_next in pairwise(np.linspace(0, 1, RECIPE.sampling.steps + 1).tolist()):
                target, share = self.predict(state, source, t * ones, reverse * ones), (t_next - t) / (1 - t)
                state = state.lerp(target, share)
                state += (VARIANCE * share * (1 - t_next)) ** 0.5 * torch.randn_like(state)
            made.append(state)
        return ((torch.cat(made).clamp(-1, 1) + 1) * 127.5).round().byte().permute(0, 2, 3, 1).numpy()


def signed(pixels: Tensor) -> Tensor:
    return pixels.permute(0, 3, 1, 2) / 127.5 - 1


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=Path("../shared/data/pairs/camvid128.parquet"))
    parser.add_argument("--minutes", type=float, default=4, help="the peer's")
    parser.add_argument("--rate", type=float, default=2e-3, help="the peer's learning rate")
    options = parser.parse_args()

    torch.set_num_threads(1)
    training, validation = read(options.data, "train"), read(options.data, "validation")
    palette = palette_of(training[0])
    peer = Peer()
    steps = peer.train(*training, 60 * options.minutes, options.rate)
    theirs = scores(peer.translate, *validation, palette)
    found = {"UNet2DModel": {"minutes": options.minutes, "steps": steps} | theirs}
    print(table(found, "Model"), flush=True)
    for factor in (8, 4, 2):
        cpu_clock = mock.patch("bibridge.training.trainer.time", SimpleNamespace(monotonic=time.process_time))
        with tempfile.TemporaryDirectory() as out, cpu_clock:
            pipe = bibridge.train(options.data, out, minutes=options.minutes / factor, device="cpu")
        ours = scores(partial(by_bibridge, pipe), *validation, palette)
        facts = {"minutes": options.minutes / factor, "steps": pipe._model.history["steps"]}
        found[f"bibridge, 1/{factor} of the time"] = facts | ours
        if reached := ours["pixel accuracy"] >= theirs["pixel accuracy"]:
            break
    print(table(found, "Model"))
    return int(not reached)


if __name__ == "__main__":
    keep_freed_memory()
    sys.exit(main())

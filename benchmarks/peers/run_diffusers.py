"""diffusers' conditional U-Net, trained as in its examples: run_diffusers.py PAIRS.npz MADE.npz CPU_SECONDS

It is about as large as ours, and attends to learned word vectors. It predicts v under the cosine schedule, with AdamW
and an average of the weights, and draws by 50 guided steps of DDIM.
"""

import sys
import time
from itertools import count

import numpy as np
import torch
import torch.nn.functional as F
from diffusers import DDIMScheduler, UNet2DConditionModel
from diffusers.training_utils import EMAModel
from torch import Tensor, nn

from bibridge.networks.precision import cpu_has_bfloat16

_WIDTHS, _TEXT_WIDTH, _BATCH, _RATE, _WARM_UP = (32, 64, 64, 128), 64, 8, 1e-3, 50
_TEXT_DROPOUT, _GUIDANCE, _STEPS, _DRAWN_AT_ONCE = 0.1, 1.5, 50, 8


class Drawer(nn.Module):
    def __init__(self, words: int) -> None:
        super().__init__()
        self.words = nn.Embedding(words, _TEXT_WIDTH)
        self.unet = UNet2DConditionModel(
            in_channels=3,
            out_channels=3,
            block_out_channels=_WIDTHS,
            layers_per_block=1,
            down_block_types=(*["DownBlock2D"] * 3, "CrossAttnDownBlock2D"),
            up_block_types=("CrossAttnUpBlock2D", *["UpBlock2D"] * 3),
            cross_attention_dim=_TEXT_WIDTH,
            attention_head_dim=4,
            norm_num_groups=8,
        ).to(memory_format=torch.channels_last)

    def forward(self, noisy: Tensor, times: Tensor, ids: Tensor) -> Tensor:
        with torch.autocast("cpu", enabled=cpu_has_bfloat16()):
            return self.unet(noisy, times, self.words(ids)).sample.float()


def train(drawer: Drawer, scheduler: DDIMScheduler, pictures: Tensor, ids: Tensor, seconds: float) -> None:
    optimiser = torch.optim.AdamW(drawer.parameters(), fused=True)
    average = EMAModel(drawer.parameters(), use_ema_warmup=True, power=0.75, foreach=True)
    began = time.process_time()
    for step in count(1):
        if (left := 1 - (time.process_time() - began) / seconds) <= 0:
            print(f"diffusers made {step:,} steps.")
            break
        rows, times = (torch.randint(most, (_BATCH,)) for most in (len(ids), len(scheduler)))
        clean, told = pictures[rows] / 127.5 - 1, ids[rows] * (torch.rand(_BATCH, 1) >= _TEXT_DROPOUT)
        noise = torch.randn_like(clean)
        guess = drawer(scheduler.add_noise(clean, noise, times), times, told)
        F.mse_loss(guess, scheduler.get_velocity(clean, noise, times)).backward()
        nn.utils.clip_grad_norm_(drawer.parameters(), 1.0)
        optimiser.param_groups[0]["lr"] = _RATE * min(1, step / _WARM_UP, 2 * left)
        optimiser.step()
        optimiser.zero_grad()
        average.step(drawer.parameters())
    average.copy_to(drawer.parameters())


@torch.no_grad()
def draw(drawer: Drawer, scheduler: DDIMScheduler, ids: Tensor, shape: torch.Size) -> Tensor:
    scheduler.set_timesteps(_STEPS)
    state = torch.randn(len(ids), *shape)
    for now in scheduler.timesteps:
        told, untold = drawer(state.repeat(2, 1, 1, 1), now, torch.cat([ids, 0 * ids])).chunk(2)
        state = scheduler.step(untold.lerp(told, _GUIDANCE), now, state).prev_sample
    return state


def main(file: str, made: str, seconds: str) -> None:
    pairs = np.load(file)
    texts = [text.split() for text in (*pairs["texts"], *pairs["prompts"])]
    numbers = {word: number for number, word in enumerate(sorted(set().union(*texts)), start=1)}
    ids = nn.utils.rnn.pad_sequence([torch.tensor([*map(numbers.get, text)]) for text in texts], True)
    pictures = torch.from_numpy(pairs["pictures"]).permute(0, 3, 1, 2)
    torch.manual_seed(0)
    drawer = Drawer(1 + len(numbers))
    scheduler = DDIMScheduler(
        beta_schedule="squaredcos_cap_v2", prediction_type="v_prediction", timestep_spacing="trailing"
    )
    train(drawer, scheduler, pictures, ids[: len(pictures)], float(seconds))
    began, prompts = time.process_time(), ids[len(pictures) :].split(_DRAWN_AT_ONCE)
    drawn = torch.cat([draw(drawer, scheduler, some, pictures.shape[1:]) for some in prompts])
    np.savez(made, pictures=(drawn.permute(0, 2, 3, 1).numpy() + 1) / 2, seconds=time.process_time() - began)


if __name__ == "__main__":
    main(*sys.argv[1:])

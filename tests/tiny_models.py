"""The real pretrained classes in tiny random configurations, and files in the authors' layout."""

import torch
from tokenizers import Tokenizer, models, pre_tokenizers

WORDS = "a the in on and with red blue green black white dog man woman old small two of sky hat".split()  # noqa: SIM905


def save_tiny_vae(folder, channels=4):
    """Halves the side of an image."""
    from diffusers import AutoencoderKL

    torch.manual_seed(0)
    AutoencoderKL(
        down_block_types=["DownEncoderBlock2D"] * 2,
        up_block_types=["UpDecoderBlock2D"] * 2,
        block_out_channels=[8, 8],
        norm_num_groups=4,
        latent_channels=channels,
    ).save_pretrained(folder)
    return folder


def save_word_tokenizer(folder, size):
    from transformers import PreTrainedTokenizerFast

    words = ["?", *WORDS, *(f"word{number}" for number in range(size))][:size]
    tokenizer = Tokenizer(models.WordLevel({word: index for index, word in enumerate(words)}, unk_token="?"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    PreTrainedTokenizerFast(tokenizer_object=tokenizer).save_pretrained(folder)
    return folder


def authors_checkpoint(weights, decoder, **arguments):
    """The live weights are zero, so that importing any but the moving average shows."""
    defaults = {
        "model": "DiTXA-L/2",
        "sde": "periodic",
        "K": 1.0,
        "periodic_sde_alpha": 0.95,
        "periodic_sde_k": 1.0,
        "periodic_sde_eps": 0.05,
        "no_forward": False,
        "no_reverse": False,
        "text_as_noise": False,
        "image_as_noise": False,
        "unconditional_percent": 0.3,
        "prompt_kind_dropout": 0.2,
        "forward_cond_scale": 1.0,
        "token_layout": "row_major",
        "repa_image_layer": None,
        "edm_precond": False,
    }
    content = {
        "step": 200_000,
        "model": {name: torch.zeros_like(weight) for name, weight in weights.items()},
        "ema": weights,
        "optimizer": {"state": {}, "param_groups": [{"lr": 1.5e-4, "betas": (0.9, 0.999)}]},
        "args": defaults | arguments,
    }
    return content | ({"token_decoder": decoder} if decoder else {})

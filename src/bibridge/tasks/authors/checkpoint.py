"""Reading one of the .pt files that the authors' trainer writes."""

import math
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from pydantic import ValidationError
from torch import Tensor

from bibridge.config.presets import NETWORK_SIZES
from bibridge.config.recipe import NetworkSettings, TransportSettings
from bibridge.model.hub import locate_file
from bibridge.runtime.errors import BibridgeError, first_line
from bibridge.tasks.authors.weight_names import convert_weights

_SCHEDULES = {"uniform": "uniform", "periodic": "periodic", "cosine_decay": "cosine"}
# Options of theirs that we cannot reproduce, with the values that switch them off.
_ONLY_VALUES = {
    "edm_precond": False,
    "forward_cond_scale": 1,
    "token_layout": "row_major",
    "flow_text_sigma": 0,
    "flow_image_sigma": 0,
}


@dataclass(frozen=True)
class AuthorsCheckpoint:
    name: str
    step: int
    transport: TransportSettings
    network: NetworkSettings
    shape: tuple[int, int, int]
    state_only: bool
    weights: dict[str, Tensor]
    """The moving average, under our names."""
    decoder: dict[str, Tensor] | None


def read_checkpoint(reference: str | Path, heads: int | None = None) -> AuthorsCheckpoint:
    path = locate_file(reference)
    try:
        content = torch.load(path, map_location="cpu", weights_only=True, mmap=True)
    except Exception as error:  # The restricted loader raises many kinds, and its advice is to turn it off.
        raise BibridgeError(
            f"{reference} cannot be read as tensors and plain values ({type(error).__name__}). It is damaged, or "
            "it holds Python objects, which could run code and are never loaded."
        ) from error
    if not isinstance(content, dict) or not {"ema", "args"} <= content.keys():
        raise BibridgeError(
            f"{reference} is not a checkpoint of the authors' trainer: it has no 'ema' and 'args'."
        )
    try:
        return _interpret(Path(reference).name, content, heads)
    except (KeyError, ValidationError) as error:
        raise BibridgeError(
            f"{reference} is not laid out as the authors' DiTXA: {first_line(error)}"
        ) from error


def _interpret(name: str, content: dict[str, Any], heads: int | None) -> AuthorsCheckpoint:
    args, theirs = content["args"], content["ema"]
    for option, only in _ONLY_VALUES.items():
        if args.get(option) not in (None, only):
            raise BibridgeError(
                f"{name} was trained with {option}={args[option]!r}; only {only!r} can be imported."
            )
    transport = _transport(name, args)
    if args.get("force_unconditional") and transport.kind != "flow":
        raise BibridgeError(
            f"{name} was trained with force_unconditional, so it never learned to follow a source."
        )
    width, channels, patch, _ = theirs["x_embedder.proj.weight"].shape
    side = math.isqrt(theirs["pos_embed"].shape[1]) * patch
    depth = len({key.split(".")[1] for key in theirs if key.startswith("blocks.")})
    dropout = args.get("prompt_kind_dropout") or 0.0
    repa_head = next(
        (value for key, value in theirs.items() if re.fullmatch(r"repa_image_head_\w+\.4\.bias", key)), ()
    )
    repa_block = args.get("repa_image_layer")
    one_way = "reverse" if args.get("no_forward") else "forward" if args.get("no_reverse") else "both"
    network = NetworkSettings(
        depth=depth,
        width=width,
        heads=heads or _heads(name, depth, width),
        patch=patch,
        mlp_ratio=len(theirs["blocks.0.mlp.fc1.weight"]) // width,
        cross_attention=True,
        source_as_input=False,
        source_mlp=0,
        output="raw",
        classify_tokens=False,
        directions="both" if transport.kind == "flow" else one_way,  # type: ignore[arg-type]
        shared=True,
        labels=len(theirs["y_embedder.embedding_table.weight"]) - (dropout > 0),
        label_dropout=dropout,
        repa_width=len(repa_head),
        repa_block=depth // 3 if repa_block is None else repa_block,
    )
    return AuthorsCheckpoint(
        name,
        int(content.get("step", 0)),
        transport,
        network,
        (channels, side, side),
        state_only=(args.get("unconditional_percent") or 0) > 0,
        weights=convert_weights(
            {key: value for key, value in theirs.items() if not key.startswith("repa_text")}
        ),
        decoder=content.get("token_decoder"),
    )


def _transport(name: str, args: dict[str, Any]) -> TransportSettings:
    if args["sde"] == "flow_matching":
        return TransportSettings(kind="flow")
    if args["sde"] not in _SCHEDULES:
        raise BibridgeError(f"{name} was trained with the unknown sde {args['sde']!r}.")
    settings: dict[str, Any] = {
        "kind": "noise-to-data" if args.get("text_as_noise") or args.get("image_as_noise") else "bridge",
        "schedule": _SCHEDULES[args["sde"]],
    }
    if args["sde"] == "uniform":
        return TransportSettings(**settings, volatility=args["K"])
    cycles = args["periodic_sde_k"] if args["sde"] == "periodic" else 1.0
    return TransportSettings(
        **settings, volatility=args["periodic_sde_alpha"], floor=args["periodic_sde_eps"], cycles=cycles
    )


def _heads(name: str, depth: int, width: int) -> int:
    """The one size that the weights do not show."""
    for size_depth, size_width, heads in NETWORK_SIZES.values():
        if (size_depth, size_width) == (depth, width):
            return heads
    raise BibridgeError(
        f"{name} has {depth} blocks of width {width}, which is none of the authors' sizes. "
        "Give its number of attention heads with --heads."
    )

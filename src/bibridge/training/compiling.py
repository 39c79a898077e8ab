"""torch.compile, for the runs that earn back its start-up."""

from functools import cache

import torch

from bibridge.model.predictor import NetworkPredictor
from bibridge.recipe import Recipe
from bibridge.training.sharding import blocks_of

_STEPS_WORTH_COMPILING = {"cpu": 1_000, "cuda": 10_000}
_MINUTES_WORTH_COMPILING, _WIDTH_WORTH_COMPILING = 10, 384


def compiles(recipe: Recipe, device: torch.device) -> bool:
    train = recipe.train
    if train.compile is not None:
        return train.compile
    network = recipe.network
    gains = device.type == "cuda" or (device.type == "cpu" and network.kind == "ditxa")
    if not gains or train.fsdp or network.width < _WIDTH_WORTH_COMPILING:
        return False
    has_steps = (train.steps or 0) >= _STEPS_WORTH_COMPILING[device.type]
    return (has_steps or (train.minutes or 0) >= _MINUTES_WORTH_COMPILING) and _compiler_works(device)


def compile_blocks(predictor: NetworkPredictor) -> None:
    """In place. All blocks share one compiled function, so the start-up does not grow with the depth."""
    for block in (block for network in predictor.networks for block in blocks_of(network)):
        block.forward = torch.compile(block.forward, fullgraph=True, dynamic=False)


@cache
def _compiler_works(device: torch.device) -> bool:
    """It needs a C++ compiler and Python's headers, or Triton, and a run that never asked for it must not."""
    try:
        torch.compile(lambda x: x.sin() + 1, fullgraph=True)(torch.zeros(64, device=device))
    except Exception:  # Each missing piece raises an error of its own kind.
        return False
    return True

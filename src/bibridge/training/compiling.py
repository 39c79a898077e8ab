"""torch.compile, for the runs that earn back its start-up."""

from collections.abc import Callable
from functools import cache, partial

import torch
from torch._dynamo.exc import FailOnRecompileLimitHit, TorchDynamoException

from bibridge.config.recipe import Recipe
from bibridge.model.predictor import NetworkPredictor
from bibridge.runtime.console import say
from bibridge.runtime.errors import first_line
from bibridge.training.sharding import blocks_of

COMPILER_ERRORS = (TorchDynamoException, FailOnRecompileLimitHit)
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


def compile_blocks(predictor: NetworkPredictor, *, optional: bool = False) -> None:
    """In place. All blocks share one compiled function, so the start-up does not grow with the depth.

    Where compiling is `optional`, a failure leaves the blocks running as they were.
    """
    blocks = [block for network in predictor.networks for block in blocks_of(network)]
    # torch keeps only eight versions of a function, which the earlier runs of a sweep would use up.
    torch._dynamo.eval_frame.remove_from_cache(type(blocks[0]).forward.__code__)
    failed = False

    def compiled_or_plain(compiled: Callable, plain: Callable, *arguments: object) -> object:
        nonlocal failed
        if not failed:
            try:
                return compiled(*arguments)
            except COMPILER_ERRORS as error:
                failed = True
                say(f"torch.compile failed ({first_line(error)}), so training goes on without it.")
        return plain(*arguments)

    for block in blocks:
        compiled = torch.compile(block.forward, fullgraph=True, dynamic=False)
        block.forward = partial(compiled_or_plain, compiled, block.forward) if optional else compiled


@cache
def _compiler_works(device: torch.device) -> bool:
    """It needs a C++ compiler and Python's headers, or Triton, and a run that never asked for it must not."""
    try:
        torch.compile(lambda x: x.sin() + 1, fullgraph=True)(torch.zeros(64, device=device))
    except Exception:  # Each missing piece raises an error of its own kind.
        return False
    return True

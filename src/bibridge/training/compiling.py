"""torch.compile, for the runs that earn back its start-up."""

from collections.abc import Callable
from functools import cache, partial
from types import FunctionType

import torch

from bibridge.config.recipe import Recipe
from bibridge.model.predictor import NetworkPredictor
from bibridge.runtime.console import say
from bibridge.runtime.errors import first_line
from bibridge.runtime.registry import NETWORKS
from bibridge.training.sharding import blocks_of

_STEPS_WORTH_COMPILING = {"cpu": 1_000, "cuda": 10_000}
_MINUTES_WORTH_COMPILING, _WIDTH_WORTH_COMPILING = 10, 384


def compiles(recipe: Recipe, device: torch.device) -> bool:
    train = recipe.train
    if train.compile is not None:
        return train.compile
    network = recipe.network
    gains = device.type == "cuda" or (device.type == "cpu" and NETWORKS[network.kind].compiles_on_cpu)
    if not gains or train.fsdp or network.width < _WIDTH_WORTH_COMPILING:
        return False
    has_steps = (train.steps or 0) >= _STEPS_WORTH_COMPILING[device.type]
    return (has_steps or (train.minutes or 0) >= _MINUTES_WORTH_COMPILING) and _compiler_works(device)


def compile_blocks(predictor: NetworkPredictor, *, optional: bool = False) -> None:
    """In place. Blocks of a class share one compiled function, so the start-up does not grow with the depth.

    Where compiling is `optional`, a failure leaves the blocks running as they were.
    """
    blocks = [block for network in predictor.networks for block in blocks_of(network)]
    callers = {kind: _compiled_caller() for kind in {type(block) for block in blocks}}
    failed = False

    def compiled_or_plain(
        caller: Callable, forward: Callable, /, *arguments: object, **named: object
    ) -> object:
        nonlocal failed
        if not failed:
            try:
                return caller(forward, *arguments, **named)
            except Exception as error:
                if not is_compiler_error(error):
                    raise
                failed = True
                say(f"torch.compile failed ({first_line(error)}), so training goes on without it.")
        return forward(*arguments, **named)

    for block in blocks:
        caller = callers[type(block)]
        block.forward = partial(partial(compiled_or_plain, caller) if optional else caller, block.forward)


def is_compiler_error(error: Exception) -> bool:
    """torch gives these no public class, so they are known by the package that defines them."""
    homes = [kind.__module__ for kind in type(error).__mro__]
    return any(home.startswith("torch.") and ("dynamo" in home or "inductor" in home) for home in homes)


def _compiled_caller() -> Callable:
    """With code of its own: torch keeps eight versions of a code object, which a sweep's runs would use up."""

    def call(forward: Callable, /, *arguments: object, **named: object) -> object:
        return forward(*arguments, **named)

    return torch.compile(FunctionType(call.__code__.replace(), globals()), fullgraph=True, dynamic=False)


@cache
def _compiler_works(device: torch.device) -> bool:
    """It needs a C++ compiler and Python's headers, or Triton, and a run that never asked for it must not."""
    try:
        torch.compile(lambda x: x.sin() + 1, fullgraph=True)(torch.zeros(64, device=device))
    except Exception:  # Each missing piece raises an error of its own kind.
        return False
    return True

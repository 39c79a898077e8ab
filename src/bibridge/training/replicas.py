"""Where the weights of a run live: whole in every process (DDP), or sliced among them (FSDP)."""

import copy
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import partial

import torch
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from bibridge.config.recipe import Recipe
from bibridge.model.bridge_model import BridgeModel
from bibridge.runtime.devices import seeded
from bibridge.runtime.processes import Processes
from bibridge.runtime.sliced_tensors import my_slice
from bibridge.training.compiling import compile_blocks, compiles
from bibridge.training.distilling import Distilling
from bibridge.training.objective import ExtraLoss, Objective
from bibridge.training.sharding import blocks_of, gathered, shard_networks


class Replicas:
    """The weights that learn and their moving average, kept the same in every process.

    Under FSDP `model` gives its weights up, and has them only within `showing`.
    """

    def __init__(
        self, model: BridgeModel, recipe: Recipe, processes: Processes, extra_loss: ExtraLoss | None
    ) -> None:
        self._model, self._processes = model, processes
        self.sharded = recipe.train.fsdp and processes.count > 1
        if self.sharded:
            live, average = copy.deepcopy(model.predictor), copy.deepcopy(model.predictor)
            shard_networks(live, processes)
            shard_networks(average, processes)
            for part in (*model.codecs, *model.predictor.heads, model.predictor.readers):
                part.to(processes.device)
            model.predictor.networks.to("meta")
        else:
            average = model.to(processes.device).learning
            live = copy.deepcopy(average)
        if compiles(recipe, processes.device):
            compile_blocks(live, optional=recipe.train.compile is None)
        if recipe.train.activation_checkpointing:
            for block in (block for network in live.networks for block in blocks_of(network)):
                # A wrapper module would rename the weights.
                block.forward = partial(checkpoint, block.forward, use_reentrant=False)
        with seeded(recipe.train.seed):
            made = {way: way.order(*model.codecs)[1].finish(recipe) for way in live.learned}
        finishes = {way: finish.to(processes.device) for way, finish in made.items() if finish is not None}
        self.live, self.averaged = (
            Distilling(weights, model, recipe, own)
            if model.student
            else Objective(weights, model.codecs, recipe, extra_loss, finishes=own)
            for weights, own in ((live.train(), finishes), (average.eval().requires_grad_(False), {}))
        )
        self._replicated = (
            processes.replicated(self.live) if processes.count > 1 and not self.sharded else None
        )
        self.synchronised: nn.Module = self._replicated or self.live

    def accumulating(self) -> AbstractContextManager[None]:
        """For all passes of a step but the last. FSDP sums after each, so that gradients stay sliced."""
        return self._replicated.no_sync() if self._replicated else nullcontext()

    def finish_gradients(self) -> None:
        """FSDP leaves critics and the learning parts of codecs whole, and their gradients to us."""
        parts = [*(loss.module for _, loss in self.live.auxiliary.values()), *self.live.finishing.values()]
        for weight in (weight for part in parts for weight in part.parameters()) if self.sharded else ():
            assert weight.grad is not None
            weight.grad = self._processes.sum(weight.grad) / self._processes.count

    @torch.no_grad()
    def update_average(self, decay: float) -> None:
        average, live = (
            [my_slice(weight) for weight in objective.predictor.parameters()]
            for objective in (self.averaged, self.live)
        )
        torch._foreach_lerp_(average, live, 1 - decay)
        # A user's network may keep running statistics, which are averages already.
        for kept, moving in zip(
            self.averaged.predictor.networks.buffers(), self.live.predictor.networks.buffers(), strict=True
        ):
            kept.copy_(moving)

    def average(self) -> dict[str, Tensor]:
        return self.averaged.predictor.state_dict()

    @contextmanager
    def showing(self) -> Iterator[None]:
        """The main process can sample from the model. Every process must enter."""
        if not self.sharded:
            yield
            return
        self._fill(gathered(self.average(), keep=self._processes.is_main))
        try:
            yield
        finally:
            self._model.predictor.networks.to("meta")

    def finished_model(self, best: dict[str, Tensor]) -> BridgeModel:
        """With the `best` weights if there are any, and else the average. Whole in every process."""
        if self.sharded:
            self._fill(gathered(best or self.average(), keep=True))
        elif best:
            self._model.learning.load_state_dict(best)
        return self._model.eval().requires_grad_(False)

    def _fill(self, weights: dict[str, Tensor]) -> None:
        if weights:
            self._model.predictor.load_state_dict(weights, assign=True)
            self._model.to(self._processes.device)

"""The weights of a run, and one step of learning."""

import copy
import math
from collections import Counter
from contextlib import nullcontext

import numpy as np
import torch
from torch import Tensor

from bibridge.data.batches import Batch, Pairs
from bibridge.devices import autocast, fast_dtype
from bibridge.model.bridge_model import BridgeModel
from bibridge.process.noise import SeededNoise
from bibridge.processes import Processes
from bibridge.recipe import Recipe
from bibridge.training.objective import Objective
from bibridge.training.optimisation import Optimisers, rate_factor

_VALIDATION_BATCHES = 16


class NotFinite(ArithmeticError):
    """Raised before the weights are touched."""


class Learner:
    """`model` holds the moving average of the weights, which is what samples and what is saved."""

    def __init__(self, model: BridgeModel, recipe: Recipe, processes: Processes) -> None:
        self.model, self.settings, self.processes = model.to(processes.device), recipe.train, processes
        precision = recipe.train.precision
        self._dtype = fast_dtype(processes.device) if precision == "auto" else getattr(torch, precision)
        self._live = Objective(copy.deepcopy(model.predictor), model.codecs, recipe)
        self._averaged = Objective(model.predictor.requires_grad_(False), model.codecs, recipe)
        self._wrapped = processes.accelerator.prepare_model(self._live) if processes.count > 1 else self._live
        self._optimisers = Optimisers(self._live, recipe.train)

    def my_positions(self, step: int) -> np.ndarray:
        """This process's share of the global batch, as positions in the stream of pairs."""
        size = self.settings.batch_size
        return np.array_split(np.arange(step * size, (step + 1) * size), self.processes.count)[
            self.processes.rank
        ]

    def learn(self, batch: Batch, step: int, progress: float) -> dict[str, float]:
        """One update from this process's share of the batch. Returns the global mean of each loss."""
        positions = torch.from_numpy(self.my_positions(step))
        counts = self._summed(self._live.counts(batch))
        batch, sums = batch.to(self.processes.device), Counter[str]()
        passes = self._passes(len(batch))
        for rows in passes:
            synchronise = rows is passes[-1]
            with nullcontext() if synchronise else self.processes.accelerator.no_sync(self._wrapped):
                with autocast(self.processes.device, self._dtype):
                    terms = self._wrapped(
                        batch[rows], SeededNoise(self.settings.seed, positions[rows], "train")
                    )
                loss = sum(self._live.weight(name) * terms[name] / max(1, counts[name]) for name in terms)
                # Gradients are averaged over the processes, and these are already shares of the mean.
                (loss * self.processes.count).backward()
            sums.update({name: term.detach() for name, term in terms.items()})

        norm = self._optimisers.clip()
        losses = {name: total / max(1, counts[name]) for name, total in self._summed(sums).items()}
        for name, value in {
            **{f"{name} loss": value for name, value in losses.items()},
            "gradient": norm,
        }.items():
            if not math.isfinite(value):
                raise NotFinite(f"the {name} was {float(value)}")
        self._optimisers.step(rate_factor(self.settings, step, progress))
        self._update_average(step)
        return losses

    @torch.no_grad()
    def validate(self, pairs: Pairs) -> dict[str, float]:
        """The averaged weights' losses, always on the same rows, times and noise."""
        # A small set is gone through several times, at other times and with other noise.
        size = min(_VALIDATION_BATCHES * self.settings.batch_size, max(32 * len(pairs), self.processes.count))
        positions = np.array_split(np.arange(size), self.processes.count)[self.processes.rank]
        sums, counts = Counter[str](), Counter[str]()
        for rows in self._passes(len(positions)):
            batch = pairs.take(positions[rows]).to(self.processes.device)
            with autocast(self.processes.device, self._dtype):
                sums.update(
                    self._averaged(batch, SeededNoise(0, torch.from_numpy(positions[rows]), "validation"))
                )
            counts.update(self._averaged.counts(batch))
        totals = self._summed(counts)
        return {name: total / max(1, totals[name]) for name, total in self._summed(sums).items()}

    def state_dict(self) -> dict[str, dict[str, Tensor]]:
        return {name: part.state_dict() for name, part in self._parts().items()}

    def load_state_dict(self, state: dict[str, dict[str, Tensor]]) -> None:
        for name, part in self._parts().items():
            part.load_state_dict(state[name])

    def _parts(self) -> dict[str, torch.nn.Module | Optimisers]:
        return {"weights": self._live, "average": self.model.predictor, "optimiser": self._optimisers}

    def _passes(self, rows: int) -> list[slice]:
        size = self.settings.micro_batch or -(-self.settings.batch_size // self.processes.count)
        return [slice(start, start + size) for start in range(0, rows, size)]

    def _summed(self, values: dict[str, float] | Counter[str]) -> dict[str, float]:
        totals = self.processes.sum(torch.stack([torch.as_tensor(value) for value in values.values()]))
        return dict(zip(values, totals.tolist(), strict=True))

    @torch.no_grad()
    def _update_average(self, step: int) -> None:
        decay = min(self.settings.ema, step / (step + 10)) if self.settings.ema_warmup else self.settings.ema
        torch._foreach_lerp_(
            list(self.model.predictor.parameters()), list(self._live.predictor.parameters()), 1 - decay
        )

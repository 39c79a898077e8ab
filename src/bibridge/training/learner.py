"""The weights of a run, and one step of learning."""

import math
from collections import Counter
from contextlib import nullcontext

import numpy as np
import torch

from bibridge.data.batches import Batch, Pairs
from bibridge.devices import autocast, fast_dtype
from bibridge.model.bridge_model import BridgeModel
from bibridge.process.noise import SeededNoise
from bibridge.processes import Processes
from bibridge.recipe import Recipe
from bibridge.training.checkpoints import TensorGroups
from bibridge.training.optimisation import Optimisers, rate_factor
from bibridge.training.replicas import Replicas
from bibridge.training.sharding import gathered, sharded_like

_VALIDATION_BATCHES = 16


class NotFinite(ArithmeticError):
    """Raised before the weights are touched."""


class Learner:
    """`model` holds the moving average of the weights, which is what samples and what is saved."""

    def __init__(self, model: BridgeModel, recipe: Recipe, processes: Processes) -> None:
        self.settings, self.processes = recipe.train, processes
        precision = recipe.train.precision
        self._dtype = fast_dtype(processes.device) if precision == "auto" else getattr(torch, precision)
        self.replicas = Replicas(model, recipe, processes)
        self._live, self._averaged = self.replicas.live, self.replicas.averaged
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
        passes = self._passes(len(batch), self.settings.batch_size)
        for number, (rows, share) in enumerate(passes, start=1):
            with nullcontext() if number == len(passes) else self.replicas.accumulating():
                with autocast(self.processes.device, self._dtype):
                    noise = SeededNoise(self.settings.seed, positions[rows], "train")
                    terms = self.replicas.synchronised(batch[rows], noise)
                loss = sum(self._live.weight(name) * terms[name] / max(1, counts[name]) for name in terms)
                # Gradients are averaged over the processes, and these are already shares of the mean.
                (loss * (share * self.processes.count)).backward()
            sums.update({name: share * term.detach() for name, term in terms.items()})

        self.replicas.finish_gradients()
        norm = self._optimisers.clip()
        losses = {name: total / max(1, counts[name]) for name, total in self._summed(sums).items()}
        for name, value in {
            **{f"{name} loss": value for name, value in losses.items()},
            "gradient": norm,
        }.items():
            if not math.isfinite(value):
                raise NotFinite(f"the {name} was {float(value)}")
        self._optimisers.step(rate_factor(self.settings, step, progress))
        ema = self.settings.ema
        self.replicas.update_average(min(ema, step / (step + 10)) if self.settings.ema_warmup else ema)
        return losses

    @torch.no_grad()
    def validate(self, pairs: Pairs) -> dict[str, float]:
        """The averaged weights' losses, always on the same rows, times and noise."""
        # A small set is gone through several times, at other times and with other noise.
        size = min(_VALIDATION_BATCHES * self.settings.batch_size, max(32 * len(pairs), self.processes.count))
        positions = np.array_split(np.arange(size), self.processes.count)[self.processes.rank]
        sums, counts = Counter[str](), Counter[str]()
        for rows, share in self._passes(len(positions), size):
            batch = pairs.take(positions[rows]).to(self.processes.device)
            with autocast(self.processes.device, self._dtype):
                terms = self._averaged(batch, SeededNoise(0, torch.from_numpy(positions[rows]), "validation"))
            sums.update({name: share * term for name, term in terms.items()})
            counts.update({name: share * count for name, count in self._averaged.counts(batch).items()})
        totals = self._summed(counts)
        return {name: total / max(1, totals[name]) for name, total in self._summed(sums).items()}

    def state_dict(self) -> TensorGroups:
        """Whole tensors, however many processes share them. All must call it, and the main one gets them."""
        parts = self._modules() | {"optimiser": self._optimisers}
        return {name: gathered(part.state_dict(), self.processes.is_main) for name, part in parts.items()}

    def load_state_dict(self, state: TensorGroups) -> None:
        for name, module in self._modules().items():
            mine = module.state_dict()
            module.load_state_dict(
                {key: sharded_like(mine.get(key), value) for key, value in state[name].items()}
            )
        self._optimisers.load_state_dict(state["optimiser"])

    def _modules(self) -> dict[str, torch.nn.Module]:
        return {"weights": self._live, "average": self._averaged.predictor}

    def _passes(self, mine: int, of_all: int) -> list[tuple[slice, int]]:
        """This process's rows, a pass at a time, and whether the pass counts (1) or not (0).

        Under FSDP every pass is collective, so a process that has run out of rows repeats one for nothing.
        """
        size = self.settings.micro_batch or -(-self.settings.batch_size // self.processes.count)
        most = -(-of_all // self.processes.count) if self.replicas.sharded else mine
        return [
            (slice(start, start + size), 1) if start < mine else (slice(0, 1), 0)
            for start in range(0, most, size)
        ]

    def _summed(self, values: dict[str, float] | Counter[str]) -> dict[str, float]:
        totals = self.processes.sum(torch.stack([torch.as_tensor(value) for value in values.values()]))
        return dict(zip(values, totals.tolist(), strict=True))

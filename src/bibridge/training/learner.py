"""The weights of a run, and one step of learning."""

import math
from collections import Counter
from collections.abc import Callable
from contextlib import nullcontext

import numpy as np
import torch
from torch import Tensor

from bibridge.config.recipe import Recipe
from bibridge.core.noise import SeededNoise
from bibridge.data.batches import Batch, PairStream
from bibridge.model.bridge_model import BridgeModel
from bibridge.runtime.cuda_graphs import Graphed, uses_graphs
from bibridge.runtime.devices import autocast, seeded, tf32
from bibridge.runtime.processes import Processes
from bibridge.runtime.sliced_tensors import sharded_like
from bibridge.training.checkpoints import TensorGroups
from bibridge.training.objective import ExtraLoss
from bibridge.training.optimisation import Optimisers, rate_factor
from bibridge.training.replicas import Replicas
from bibridge.training.sharding import gathered

_VALIDATION_BATCHES = 16


class NotFinite(ArithmeticError):
    """Raised before any weights that it has spoiled are saved."""


class Learner:
    """`model` holds the moving average of the weights, which is what samples and what is saved."""

    def __init__(
        self, model: BridgeModel, recipe: Recipe, processes: Processes, extra_loss: ExtraLoss | None = None
    ) -> None:
        self.settings, self.processes = recipe.train, processes
        precision, device = recipe.train.precision, processes.device
        named = torch.bfloat16 if precision == "bfloat16" else torch.float32
        self._dtype = (
            model.predictor.fast_dtype(device, recipe.train.batch_size) if precision == "auto" else named
        )
        self._tf32 = precision == "tf32"
        self.replicas = Replicas(model, recipe, processes, extra_loss)
        self._live, self._averaged = self.replicas.live, self.replicas.averaged
        self._optimisers = Optimisers(self._live, recipe.train, self._dtype)
        self._terms: list[str] = []
        self._coming: tuple[Tensor, torch.cuda.Event] | None = None
        self._gradients: Callable[..., Tensor] = self._find_gradients
        if uses_graphs(device) and processes.count == 1 and self._live.suits_graphs:
            self._gradients = Graphed(self._find_gradients, device, warm_up=2)

    def my_positions(self, step: int) -> np.ndarray:
        """This process's share of the global batch, as positions in the stream of pairs."""
        size = self.settings.batch_size
        return np.array_split(np.arange(step * size, (step + 1) * size), self.processes.count)[
            self.processes.rank
        ]

    def learn(self, batch: Batch, step: int, progress: float) -> dict[str, float]:
        """One update from this process's share of the batch. Returns the global mean of each loss.

        On CUDA those are of the step before, so that the host never waits for the step that it has begun.
        """
        self._live.spent = progress
        counts = self._live.counts(batch)
        self._terms = list(counts)
        positions = torch.from_numpy(self.my_positions(step))
        # A user's network or loss may draw from torch's own generator, as dropout does.
        with seeded(hash((self.settings.seed, step, self.processes.rank)), self.processes.device):
            report = self._gradients(positions, torch.tensor(list(counts.values())), *batch.columns())
        losses = self._read(report)
        self._optimisers.step(rate_factor(self.settings, step, progress))
        ema = self.settings.ema
        self.replicas.update_average(min(ema, step / (step + 10)) if self.settings.ema_warmup else ema)
        return losses

    def _find_gradients(self, positions: Tensor, counts: Tensor, *columns: Tensor | None) -> Tensor:
        """Leaves the clipped gradients with the weights. Returns each mean loss, and then the gradient's norm."""
        device = self.processes.device
        batch = Batch(*columns).to(device)  # type: ignore[arg-type]
        positions = positions.to(device, non_blocking=True) if device.type == "cuda" else positions
        counts = self.processes.sum(counts.to(device, non_blocking=device.type == "cuda")).clamp(min=1)
        self._optimisers.clear()
        means, passes = torch.zeros_like(counts), self._passes(len(batch), self.settings.batch_size)
        for number, (rows, share) in enumerate(passes, start=1):
            with nullcontext() if number == len(passes) else self.replicas.accumulating(), tf32(self._tf32):
                with autocast(device, self._dtype):
                    noise = SeededNoise(self.settings.seed, positions[rows], "train")
                    sums = self.replicas.synchronised(batch[rows], noise)
                terms = share * torch.stack([sums[name] for name in self._terms]) / counts
                loss = torch.stack(
                    [self._live.weight(name) * terms[i] for i, name in enumerate(self._terms)]
                ).sum()
                # Gradients are averaged over the processes, and these are already shares of the mean.
                (loss * self.processes.count).backward()
            means += terms.detach()
        self.replicas.finish_gradients()
        return torch.cat([self.processes.sum(means), self._optimisers.clip()[None]])

    def _read(self, report: Tensor) -> dict[str, float]:
        if report.is_cuda:
            coming = (
                report.to("cpu", non_blocking=True),
                torch.cuda.current_stream(report.device).record_event(),
            )
            (report, arrival), self._coming = self._coming or coming, coming
            arrival.synchronize()
        *means, norm = report.tolist()
        losses = dict(zip(self._terms, means, strict=True))
        for name, value in {
            **{f"{name} loss": mean for name, mean in losses.items()},
            "gradient": norm,
        }.items():
            if not math.isfinite(value):
                raise NotFinite(f"the {name} was {value}")
        return losses

    @torch.no_grad()
    def validate(self, pairs: PairStream) -> dict[str, float]:
        """The averaged weights' losses, always on the same rows, times and noise."""
        # A small set is gone through several times, at other times and with other noise.
        size = min(_VALIDATION_BATCHES * self.settings.batch_size, max(32 * len(pairs), self.processes.count))
        positions = np.array_split(np.arange(size), self.processes.count)[self.processes.rank]
        sums, counts = Counter[str](), Counter[str]()
        for rows, share in self._passes(len(positions), size):
            batch = pairs.take(positions[rows]).to(self.processes.device)
            with seeded(0, self.processes.device), autocast(self.processes.device, self._dtype):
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

"""Updating the weights: clipping, the optimisers and their learning rates."""

from collections import defaultdict
from functools import partial

import torch
from torch import Tensor, nn

from bibridge.config.recipe import TrainSettings
from bibridge.networks.muon import Muon
from bibridge.runtime.sliced_tensors import sharded_like, whole
from bibridge.training.objective import Objective

_FIRST_RATE = 1e-3
# Without momentum, a critic keeps up with a network that is always moving.
_CRITIC_RATE, _CRITIC_BETAS = 2e-3, (0.0, 0.99)


def rate_factor(settings: TrainSettings, step: int, progress: float) -> float:
    """Linear warm-up (appendix G), then constant, then linear to zero over the last `cooldown` of the budget."""
    warm = (
        min(1.0, _FIRST_RATE + (1 - _FIRST_RATE) * step / settings.warmup_steps)
        if settings.warmup_steps
        else 1.0
    )
    return warm * (min(1.0, max(0.0, 1 - progress) / settings.cooldown) if settings.cooldown else 1.0)


class Optimisers:
    """Each network, head and learning part of a codec is clipped apart, as if they were trained apart."""

    def __init__(
        self, objective: Objective, settings: TrainSettings, dtype: torch.dtype = torch.float32
    ) -> None:
        """`dtype` is the network's."""
        self._clip = settings.clip
        trained = {name: weight for name, weight in objective.named_parameters() if weight.requires_grad}
        self._names: dict[Tensor, str] = {weight: name for name, weight in trained.items()}
        auxiliary = [loss for _, loss in objective.auxiliary.values()]
        parts = [
            *objective.predictor.networks,
            *objective.predictor.heads,
            *objective.predictor.readers,
            *(loss.module for loss in auxiliary),
            *objective.finishes,
        ]
        learning = ([weight for weight in part.parameters() if weight.requires_grad] for part in parts)
        self._clipped = [weights for weights in learning if weights]

        alike = [f"{name}." for name, (_, loss) in objective.auxiliary.items() if loss.learning_rate is None]
        network = {
            name: weight for name, weight in trained.items() if name.startswith(("predictor.", *alike))
        }
        writers = filter(None, map(objective.predictor.sequential, objective.predictor.learned))
        of_writers = {weight for writer in writers for weight in writer.parameters()}
        groups: dict[tuple[bool, float], list[nn.Parameter]] = defaultdict(list)
        for name, weight in network.items():
            own = settings.writer_weight_decay if weight in of_writers else None
            by_muon = settings.optimizer == "muon" and _is_hidden(name, weight)
            groups[by_muon, settings.weight_decay if own is None else own].append(weight)
        fused = next(iter(network.values())).device.type in ("cpu", "cuda")
        adamw = partial(torch.optim.AdamW, betas=settings.betas, fused=fused)
        self._scheduled: list[tuple[torch.optim.Optimizer, float]] = [
            (Muon(weights, 0.0, decay, dtype), settings.muon_learning_rate)
            if by_muon
            else (adamw(weights, weight_decay=decay), settings.learning_rate)
            for (by_muon, decay), weights in groups.items()
        ]
        self._all = [optimiser for optimiser, _ in self._scheduled]
        self._all += [
            torch.optim.AdamW(loss.module.parameters(), loss.learning_rate, weight_decay=0, fused=fused)
            for loss in auxiliary
            if loss.learning_rate is not None
        ]
        self._all += [
            torch.optim.AdamW(finish.parameters(), _CRITIC_RATE, _CRITIC_BETAS, fused=fused)
            for finish in objective.finishes
        ]

    def clip(self) -> Tensor:
        """Returns the sum of the gradient norms before clipping."""
        return torch.stack(
            [
                whole(nn.utils.clip_grad_norm_(part, self._clip, foreach=None))
                for part in self._clipped
                if any(weight.grad is not None for weight in part)
            ]
        ).sum()

    def step(self, factor: float) -> None:
        for optimiser, rate in self._scheduled:
            for group in optimiser.param_groups:
                group["lr"] = rate * factor
        for optimiser in self._all:
            optimiser.step()

    def clear(self) -> None:
        for optimiser in self._all:
            optimiser.zero_grad()

    def state_dict(self) -> dict[str, Tensor]:
        """By weight name, so that a checkpoint does not depend on how weights are grouped."""
        return {
            f"{self._names[weight]}:{key}": value
            for optimiser in self._all
            for weight, state in optimiser.state.items()
            for key, value in state.items()
        }

    def load_state_dict(self, tensors: dict[str, Tensor]) -> None:
        by_weight: dict[str, dict[str, Tensor]] = defaultdict(dict)
        weights = {name: weight for weight, name in self._names.items()}
        for full_name, value in tensors.items():
            name, key = full_name.split(":")
            by_weight[name][key] = sharded_like(weights.get(name), value).clone()
        for optimiser in self._all:
            names = [self._names[weight] for group in optimiser.param_groups for weight in group["params"]]
            state = {index: by_weight[name] for index, name in enumerate(names) if name in by_weight}
            optimiser.load_state_dict(optimiser.state_dict() | {"state": state})


def _is_hidden(name: str, weight: Tensor) -> bool:
    """Muon suits the matrices inside blocks. Inputs, outputs and modulations go to AdamW."""
    return weight.ndim == 2 and ".blocks." in name and "modulation" not in name

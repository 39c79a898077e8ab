"""The losses of one batch (Algorithm 3)."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from bibridge.config.recipe import Recipe
from bibridge.core.broadcast import per_row
from bibridge.core.direction import Direction
from bibridge.core.examples import draw_example
from bibridge.core.noise import SeededNoise
from bibridge.data.batches import Batch
from bibridge.model.codec import AuxiliaryLoss, Codecs
from bibridge.model.finish import Finish
from bibridge.model.predictor import NetworkPredictor, Query
from bibridge.runtime.errors import BibridgeError
from bibridge.runtime.registry import NETWORKS

_FEATURE_DROPOUT = 0.1
"""How often an encoder's features are blank, which guidance needs."""
_EXTRA, FINISH, CRITIC = "extra", "finish", "critic"
# The finish costs more than the network, so it sees half of the rows, unless that would leave a critic too few.
_SHARE_FINISHED, _FEWEST_FINISHED = 0.5, 8


@dataclass(frozen=True)
class Prediction:
    """One direction of one batch, for a user's own loss. The tensors are endpoints (B, ...), but for `t` (B,)."""

    source: Tensor
    target: Tensor
    expected: Tensor
    """The target as the network expects it from the state at `t`. Gradients flow through it."""
    t: Tensor
    reverse: bool


ExtraLoss = Callable[[Prediction], Tensor]
"""Gives each row's loss (B,), or their mean."""


def repa_losses(aligned: Tensor, features: Tensor) -> Tensor:
    """(B,): one minus the cosine to each patch's feature, averaged over the patches."""
    return (1 - F.cosine_similarity(aligned.float(), features.float(), dim=-1)).mean(1)


class Objective(nn.Module):
    """Holds all that is trained, so that wrapping it keeps all of that in step across processes.

    Losses come back as sums, with `counts` to divide by, so that a batch can be split in any way.
    """

    def __init__(
        self,
        predictor: NetworkPredictor,
        codecs: Codecs,
        recipe: Recipe,
        extra_loss: ExtraLoss | None = None,
        codecs_learn: bool = True,
        finishes: Mapping[Direction, Finish] | None = None,
    ) -> None:
        super().__init__()
        self.predictor, self.codecs, self.recipe = predictor, codecs, recipe
        # In a list, since a user's loss may be a module, whose weights are not ours to train or to save.
        self._extra_losses = [] if extra_loss is None else [extra_loss]
        self._network_type = NETWORKS[predictor.settings.kind]
        self.auxiliary: dict[str, tuple[str, AuxiliaryLoss]] = {}
        """By the name of its term: the side that it is of, and the loss."""
        for side, codec in codecs._asdict().items():
            if codecs_learn and (loss := codec.auxiliary_loss(recipe)):
                name = f"{loss.name}_{side}" if loss.name in self.auxiliary else loss.name
                self.auxiliary[name] = side, loss
                self.add_module(name, loss.module)
        self.finishes = nn.ModuleList((finishes or {}).values())
        self._finishes = dict(finishes or {})
        self.spent = 0.0
        """The share of the budget, which says whether the finish has begun."""

    @property
    def finishing(self) -> dict[Direction, Finish]:
        return {way: finish for way, finish in self._finishes.items() if self.spent >= finish.begins_at}

    @property
    def suits_graphs(self) -> bool:
        """A sequential head packs its tokens, so its shapes depend on the data."""
        in_turn = any(map(self.predictor.sequential, self.predictor.learned))
        return not (in_turn or self._finishes or self.recipe.train.activation_checkpointing)

    def counts(self, batch: Batch) -> dict[str, float]:
        counts = {str(direction): float(len(batch)) for direction in self.predictor.learned}
        if batch.has_features is not None:
            counts["repa"] = float(batch.has_features.sum())
        for name in self._network_type.loss_weights:
            counts[name] = float(len(batch) * len(self.predictor.learned))
        counts |= dict.fromkeys((FINISH, CRITIC) if self.finishing else (), float(len(batch)))
        if self._extra_losses:
            counts[_EXTRA] = float(len(batch))
        return counts | {
            name: loss.count(getattr(batch, side)) for name, (side, loss) in self.auxiliary.items()
        }

    def weight(self, term: str) -> float:
        return {"repa": self.recipe.repa.weight, **self._network_type.loss_weights}.get(term, 1.0)

    def forward(self, batch: Batch, noise: SeededNoise) -> dict[str, Tensor]:
        predictor, transport, settings = self.predictor, self.predictor.transport, self.recipe.train
        x0, x1 = self.codecs.x0.endpoint(batch.x0), self.codecs.x1.endpoint(batch.x1)
        sums: dict[str, Tensor] = defaultdict(lambda: x0.new_zeros(()))
        shared = (noise.uniform(), noise.normal(x0)) if self.recipe.times.shared else None
        for direction in predictor.learned:
            (source, target), (of_source, of_target) = direction.order(x0, x1), direction.order(*self.codecs)
            stored_source = direction.order(batch.x0, batch.x1)[0]
            source = of_source.as_source(stored_source, source, settings.jitter, noise)
            times = of_target.training_times(self.recipe.times)
            state, t, keep = draw_example(
                transport,
                source,
                target,
                direction,
                times,
                settings.condition_dropout,
                noise,
                shared,
                not predictor.knows_source(direction),
            )
            query = Query(
                state, t, direction, source, keep, self._labels(batch, noise), batch.features is not None
            )
            if direction in predictor.encoded:
                query = replace(query, features=self._features(batch, direction, noise))
            query = replace(query, hints=self._network_type.hints(self.codecs, (batch.x0, batch.x1), noise))
            losses = predictor.losses(query, target, stored_target=direction.order(batch.x0, batch.x1)[1])
            sums[str(direction)] = losses.rows.sum()
            for name, rows in (losses.own or {}).items():
                sums[name] = sums[name] + rows.sum()
            if losses.aligned is not None and batch.features is not None and batch.has_features is not None:
                sums["repa"] = (
                    sums["repa"] + (repa_losses(losses.aligned, batch.features) * batch.has_features).sum()
                )
            if direction in self.finishing:
                log_noise = transport.given_source(t, direction).noise_level.log()
                made_target = of_target.without_missing(
                    losses.expected(), direction.order(batch.x0, batch.x1)[1]
                )
                self.add_finish(sums, direction, made_target, target, source, log_noise, noise)
            for extra_loss in self._extra_losses:
                times_of_rows = t.float().to(state.device)
                made = Prediction(
                    source, target, losses.expected(), times_of_rows, direction is Direction.REVERSE
                )
                sums[_EXTRA] = sums[_EXTRA] + _total(extra_loss(made), len(batch))
        for name, (side, loss) in self.auxiliary.items():
            sums[name] = loss.total(getattr(batch, side), transport, noise)
        return dict(sums)

    def add_finish(
        self,
        sums: dict[str, Tensor],
        direction: Direction,
        made: Tensor,
        real: Tensor,
        source: Tensor,
        log_noise: Tensor,
        noise: SeededNoise,
    ) -> None:
        """Rows at the source are left out, so that one step stays the expected target."""
        finish = self._finishes[direction]
        share = min(1.0, max(_SHARE_FINISHED, _FEWEST_FINISHED / self.recipe.train.batch_size))
        rows = (log_noise.isfinite() & (noise.uniform() < share)).nonzero()[:, 0]
        # With no row at all, the critic would have no gradient to share with other processes.
        counted, rows = len(rows) > 0, rows if len(rows) else rows.new_zeros(1)
        both = finish.losses(made[rows], real[rows], source[rows], log_noise[rows], noise.of_rows(rows))
        for name, losses in zip((FINISH, CRITIC), both, strict=True):
            sums[name] = sums[name] + losses.sum() * counted / share

    def _features(self, batch: Batch, direction: Direction, noise: SeededNoise) -> Tensor:
        """The encoder's, under noise so that they name no single row. Some are blank, for guidance."""
        features, settings = direction.order(batch.x0_features, batch.x1_features)[0], self.recipe.train
        assert features is not None
        features = features.float() + settings.feature_noise * noise.normal(features.float())
        return features * per_row(noise.uniform() >= _FEATURE_DROPOUT, features)

    def _labels(self, batch: Batch, noise: SeededNoise) -> Tensor | None:
        network = self.recipe.network
        if not network.labels:
            return None
        labels = batch.x0.new_zeros(len(batch), dtype=torch.long) if batch.label is None else batch.label
        if network.label_features:
            return labels
        dropped = noise.uniform() < network.label_dropout
        return labels.masked_fill(dropped.to(labels.device), network.labels)


def _total(losses: object, rows: int) -> Tensor:
    if not isinstance(losses, Tensor) or losses.shape not in ((), (rows,)):
        got = f"shape {tuple(losses.shape)}" if isinstance(losses, Tensor) else f"a {type(losses).__name__}"
        raise BibridgeError(
            f"extra_loss returned {got}. It must return a scalar tensor, or one of shape ({rows},)."
        )
    return losses.float().expand(rows).sum()

"""The losses of one batch (Algorithm 3)."""

from collections import defaultdict

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from bibridge.config.recipe import Recipe
from bibridge.core.broadcast import per_row
from bibridge.core.direction import Direction
from bibridge.core.noise import SeededNoise
from bibridge.core.times import logit_normal_times, noise_level_times, uniform_times
from bibridge.core.transport import BrownianBridge
from bibridge.data.batches import Batch
from bibridge.modalities.image.codec import ImageCodec
from bibridge.modalities.image.jitter import jittered
from bibridge.modalities.text.codec import PADDING, TextCodec
from bibridge.modalities.text.token_decoder import TokenDecoder
from bibridge.model.codec_files import Codecs
from bibridge.model.predictor import NetworkPredictor, Query

_DECODER_NOISE = 0.01


def repa_losses(aligned: Tensor, features: Tensor) -> Tensor:
    """(B,): one minus the cosine to each patch's feature, averaged over the patches."""
    return (1 - F.cosine_similarity(aligned.float(), features.float(), dim=-1)).mean(1)


class Objective(nn.Module):
    """Holds all that is trained, so that wrapping it keeps all of that in step across processes.

    Losses come back as sums, with `counts` to divide by, so that a batch can be split in any way.
    """

    def __init__(self, predictor: NetworkPredictor, codecs: Codecs, recipe: Recipe) -> None:
        super().__init__()
        self.predictor, self.codecs, self.recipe = predictor, codecs, recipe
        self.decoder: TokenDecoder | None = None
        if isinstance(codecs.x0, TextCodec) and recipe.text.decoder == "trained":
            self.decoder = codecs.x0.decoder

    def counts(self, batch: Batch) -> dict[str, float]:
        counts = {str(direction): float(len(batch)) for direction in self.predictor.learned}
        if batch.has_features is not None:
            counts["repa"] = float(batch.has_features.sum())
        if self.decoder is not None:
            counts["decoder"] = float((batch.x0 != PADDING).sum())
        return counts

    def weight(self, term: str) -> float:
        return self.recipe.repa.weight if term == "repa" else 1.0

    def forward(self, batch: Batch, noise: SeededNoise) -> dict[str, Tensor]:
        predictor, transport = self.predictor, self.predictor.transport
        x0, x1 = self.codecs.x0.endpoint(batch.x0), self.codecs.x1.endpoint(batch.x1)
        sums: dict[str, Tensor] = defaultdict(lambda: x0.new_zeros(()))
        shared = (noise.uniform(), noise.normal(x0)) if self.recipe.times.shared else None
        for direction in predictor.learned:
            source, target = direction.order(x0, x1)
            if self.recipe.train.jitter and isinstance(codec := direction.order(*self.codecs)[0], ImageCodec):
                source = jittered(codec, source, self.recipe.train.jitter, noise)
            quantiles, z = shared or (noise.uniform(), noise.normal(x0))
            keep = noise.uniform() >= self.recipe.train.condition_dropout
            t = self._times(quantiles, keep, direction)
            state = transport.draw(transport.start(source, noise), target, t, direction, z)
            label = self._labels(batch, noise)
            query = Query(state, t, direction, source, keep, label, align=batch.features is not None)
            losses, aligned = predictor.losses(
                query, target, stored_target=direction.order(batch.x0, batch.x1)[1]
            )
            sums[str(direction)] = losses.sum()
            if aligned is not None and batch.features is not None and batch.has_features is not None:
                sums["repa"] = (
                    sums["repa"] + (repa_losses(aligned, batch.features) * batch.has_features).sum()
                )
        if self.decoder is not None:
            sums["decoder"] = self._decoder_loss(batch.x0, noise)
        return dict(sums)

    def _times(self, quantiles: Tensor, keep: Tensor, direction: Direction) -> Tensor:
        times = self.recipe.times
        if times.kind == "logit-normal":
            return logit_normal_times(quantiles, times.mean, times.std, times.margin)
        uniform = uniform_times(quantiles, times.margin)
        if times.kind == "uniform":
            return uniform
        to_text = direction.order(*self.codecs)[1].modality == "text"
        mean, std = (times.text_mean, times.text_std) if to_text else (times.mean, times.std)
        # A round trip may turn anywhere, so the state-only drift needs the whole interval.
        return torch.where(
            keep, noise_level_times(quantiles, mean, std, self.predictor.transport, direction), uniform
        )

    def _labels(self, batch: Batch, noise: SeededNoise) -> Tensor | None:
        network = self.recipe.network
        if not network.labels:
            return None
        labels = batch.x0.new_zeros(len(batch), dtype=torch.long) if batch.label is None else batch.label
        dropped = noise.uniform() < network.label_dropout
        return labels.masked_fill(dropped.to(labels.device), network.labels)

    def _decoder_loss(self, ids: Tensor, noise: SeededNoise) -> Tensor:
        """Appendix H.2, with the noise of the authors' code: that of the bridge's first hundredth."""
        text, transport = self.codecs.x0, self.predictor.transport
        assert isinstance(text, TextCodec) and self.decoder is not None
        vectors, times = text.vectors(ids), _DECODER_NOISE * noise.uniform()
        if isinstance(transport, BrownianBridge):
            std = transport.schedule.variance(0.0, times).sqrt()
        else:
            std = torch.full_like(times, _DECODER_NOISE)
        noisy, ids = (
            (vectors + per_row(std, vectors) * noise.normal(vectors)).flatten(0, 1),
            ids.flatten().long(),
        )
        if ids.device.type == "cpu":
            # A GPU would have to stop and count them, which costs more than their logits.
            noisy, ids = noisy[ids != PADDING], ids[ids != PADDING]
        return F.cross_entropy(self.decoder(noisy).float(), ids, ignore_index=PADDING, reduction="sum")

"""A writer that looks at the picture, or at what a state of the bridge shows of it."""

from collections.abc import Callable

import torch
from torch import Tensor

from bibridge.config.recipe import NetworkSettings
from bibridge.core.noise import Noise
from bibridge.core.observation import Observation
from bibridge.modalities.text.packing import Packing
from bibridge.modalities.text.writer import Writer
from bibridge.model.heads import RecallingHead, Writing
from bibridge.networks.layers import linear
from bibridge.networks.picture_reader import PictureReader

# An encoder knows only clean pictures.
_CLEAR_ENOUGH_FOR_FEATURES = 0.9


class PictureWriter(Writer, RecallingHead):
    def __init__(
        self,
        packing: Packing,
        counts: Tensor,
        vectors_of: Callable[[Tensor], Tensor],
        settings: NetworkSettings,
        pairings: Tensor | None,
    ) -> None:
        self._summary_width = 2 * settings.writer_width
        super().__init__(packing, counts, vectors_of, settings, pairings, self._summary_width)
        self.eye = PictureReader(packing.shape, settings.writer_width, self._summary_width)
        self.features_in: torch.nn.Module | None = None

    def expect_features(self, width: int) -> None:
        self.features_in = linear(width, self._summary_width)

    def summary(self, source: Tensor, clarity: Tensor, features: Tensor | None) -> Tensor:
        # It fades to the null condition, from which guidance leads away.
        seen = self.eye(source, clarity) * clarity**0.25
        if self.features_in is None or features is None:
            return seen
        return seen + self.features_in(features) * (clarity > _CLEAR_ENOUGH_FOR_FEATURES)

    def recalled(self, summary: Tensor, seen: Observation, writing: Writing, noise: Noise) -> Tensor:
        # The Gaussian log likelihood of each token's vector at a place, less what all tokens share.
        tokens, precision = self.packing.unpack(seen.noisy), seen.precision.reshape(-1, 1)
        writing = writing._replace(repeats=True)  # What the state holds must be readable.
        halved_norms = self.vectors.square().sum(1) / 2

        def evidence(place: int) -> Tensor:
            return precision * (tokens[:, place] @ self.vectors.T - halved_norms)

        return self.continued(
            summary.new_zeros(len(summary), 0, dtype=torch.long), summary, writing, noise, evidence
        )

    def progress(self, target: Tensor, elapsed: float) -> Tensor:
        """Every pixel carries every token, so all cross together."""
        return torch.full_like(target, elapsed)

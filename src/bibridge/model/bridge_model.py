"""Everything needed to translate."""

from typing import Any

import torch
from torch import nn

from bibridge.config.recipe import NetworkSettings, Recipe, SamplingSettings, Settings, TransportSettings
from bibridge.core.direction import Direction
from bibridge.modalities.image.codec import ImageCodec
from bibridge.modalities.image.patch_pca import PatchPCACodec
from bibridge.modalities.text.codec import TextCodec
from bibridge.modalities.text.head import TokenHead
from bibridge.model.codec_files import Codecs
from bibridge.model.predictor import NetworkPredictor
from bibridge.model.transports import build_transport
from bibridge.runtime.errors import BibridgeError


class ModelConfig(Settings):
    """The part of a recipe that a trained model still needs."""

    transport: TransportSettings
    network: NetworkSettings
    sampling: SamplingSettings
    state_only: bool
    """Whether training dropped the condition, and so taught the drift of Corollaries 13 and 14."""

    @classmethod
    def of(cls, recipe: Recipe) -> "ModelConfig":
        return cls(
            transport=recipe.transport,
            network=recipe.network,
            sampling=recipe.sampling,
            state_only=recipe.train.condition_dropout > 0,
        )


class BridgeModel(nn.Module):
    """A transport, a predictor and two codecs. `history` says how it came about, for people to read."""

    def __init__(self, config: ModelConfig, codecs: Codecs, history: dict[str, Any] | None = None) -> None:
        super().__init__()
        self.config, self.history = config, history or {}
        self.x0, self.x1 = codecs
        self.transport = build_transport(config.transport)
        network = config.network
        classifies = (
            network.output == "endpoint" and network.classify_tokens and network.directions != "forward"
        )
        tokens = TokenHead(self.x0) if classifies and isinstance(self.x0, TextCodec) else None
        covariance = self.x1.covariance if isinstance(self.x1, PatchPCACodec) else None
        self.predictor = NetworkPredictor(network, self.transport, self.x1.shape, tokens, covariance)

    @property
    def codecs(self) -> Codecs:
        return Codecs(self.x0, self.x1)

    @property
    def device(self) -> torch.device:
        return next(self.predictor.parameters()).device

    def describe(self, direction: Direction) -> str:
        source, target = direction.order(*self.codecs)
        if source.modality == target.modality:
            return f"the {direction} direction"
        return f"{source.modality} to {target.modality}"

    def text_and_image(self, action: str) -> tuple[TextCodec, ImageCodec]:
        """The codecs, for an `action` that suits no other kind of model."""
        text, image = self.codecs
        if not (isinstance(text, TextCodec) and isinstance(image, ImageCodec)):
            raise BibridgeError(
                f"{action} needs a model of text and images, but this is one of {text.modality}. "
                "Name another with --model."
            )
        return text, image

    def require(self, direction: Direction) -> None:
        if direction not in self.predictor.directions:
            raise BibridgeError(
                f"This model never learned {self.describe(direction)}, only {self.describe(direction.opposite)}. "
                "Train one with --set network.directions=both."
            )

    def require_state_only(self, purpose: str) -> None:
        if not self.config.state_only:
            raise BibridgeError(
                f"{purpose} needs the state-only drift, which this model never learned because it was trained "
                "without condition dropout. Train one with --set train.condition_dropout=0.1."
            )

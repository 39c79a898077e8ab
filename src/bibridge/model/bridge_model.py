"""Everything needed to translate."""

from typing import Any

import torch
from pydantic import Field
from torch import nn

from bibridge.config.recipe import NetworkSettings, Recipe, SamplingSettings, Section, TransportSettings
from bibridge.config.settings import Settings
from bibridge.core.direction import Direction
from bibridge.model.codec import Codecs
from bibridge.model.heads import Head
from bibridge.model.padding import of_one_shape
from bibridge.model.predictor import NetworkPredictor
from bibridge.model.student import Student
from bibridge.model.transports import build_transport
from bibridge.networks.base import require_suitable_network
from bibridge.runtime.errors import BibridgeError
from bibridge.runtime.registry import NETWORKS, SECTIONS


class ModelConfig(Settings):
    """The part of a recipe that a trained model still needs."""

    transport: TransportSettings
    network: NetworkSettings
    sampling: SamplingSettings
    state_only: bool
    """Whether training dropped the condition, and so taught the drift of Corollaries 13 and 14."""
    network_options: dict[str, Any] = Field(default_factory=dict)
    """A plug-in network's own settings."""
    sections: dict[str, dict[str, Any]] = Field(default_factory=dict)
    """What it keeps of the optional sections that its recipe used."""
    distilled: bool = False
    """Whether a student stands beside the predictor."""

    @property
    def typed_network_options(self) -> dict[str, Any]:
        """As they were in training, where JSON has since made lists of tuples."""
        kind = self.network.kind
        return (
            dict(SECTIONS[kind](**self.network_options)) if SECTIONS.provider(kind) else self.network_options
        )

    def settings(self, kind: type[Section]) -> Section:
        return kind(**self.sections.get(kind.section, {}))

    @classmethod
    def of(cls, recipe: Recipe) -> "ModelConfig":
        return cls(
            transport=recipe.transport,
            network=recipe.network,
            sampling=recipe.sampling,
            state_only=recipe.train.condition_dropout > 0,
            network_options=recipe.options(recipe.network.kind),
            sections=recipe.model_sections(),
        )


class BridgeModel(nn.Module):
    """A transport, a predictor and two codecs. `history` says how it came about, for people to read."""

    def __init__(
        self, config: ModelConfig, codecs: Codecs, task: str, history: dict[str, Any] | None = None
    ) -> None:
        """`task` is the name of the one whose verbs the model answers to."""
        super().__init__()
        self.config, self.task, self.history = config, task, history or {}
        self.x0, self.x1 = of_one_shape(codecs)
        self.transport = build_transport(config.transport)
        require_suitable_network(config.network, len(self.x1.shape), f"endpoints of shape {self.x1.shape}")
        options = config.typed_network_options | NETWORKS[config.network.kind].options_from(
            self.codecs, self.transport
        )
        parts = (
            config.network,
            self.transport,
            self.x1.shape,
            self._head_for,
            options,
            {way: encoder.width for way in Direction if (encoder := way.order(*self.codecs)[0].encoder)},
        )
        self.predictor = NetworkPredictor(*parts)
        self.student = Student(*parts).add_stages() if config.distilled else None

    def _head_for(self, direction: Direction) -> Head:
        return direction.order(*self.codecs)[1].head(self.config.network)

    @property
    def learning(self) -> NetworkPredictor:
        """What a run changes. A student's teacher stays as it is."""
        return self.student or self.predictor

    def record(self, steps: int, minutes: float) -> None:
        prefix = "distilling_" if self.student else ""
        self.history |= {f"{prefix}steps": steps, f"{prefix}minutes": minutes}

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

"""A user's network, which has the plain signature of `bibridge.core`, as one of ours."""

import math
from collections.abc import Callable, Sequence
from typing import Any, ClassVar

from torch import nn

from bibridge.config.recipe import NetworkSettings
from bibridge.core.direction import Direction
from bibridge.core.plain_network import call_plain
from bibridge.networks.base import Network, NetworkInput, NetworkOutput
from bibridge.runtime.errors import BibridgeError


class PluggedInNetwork(Network):
    """`register_network` makes a subclass for each `build`."""

    build: ClassVar[Callable[..., nn.Module]]

    def __init__(
        self,
        settings: NetworkSettings,
        shape: Sequence[int],
        directions: Sequence[Direction],
        /,
        **options: Any,
    ) -> None:
        super().__init__()
        if settings.labels:
            raise BibridgeError(
                f"The network {settings.kind} is not told labels or contexts. "
                "Set network.labels to 0 and leave out cells.context_key, or use a built-in network."
            )
        self.net = type(self).build(tuple(shape), **options)
        if not isinstance(self.net, nn.Module) or next(self.net.parameters(), None) is None:
            raise BibridgeError(f"The network {settings.kind} must be a torch.nn.Module that has parameters.")

    @property
    def blocks(self) -> nn.Module:
        blocks = getattr(self.net, "blocks", None)
        return blocks if isinstance(blocks, nn.ModuleList | nn.Sequential) else nn.ModuleList()

    @staticmethod
    def tokens(settings: NetworkSettings, shape: Sequence[int]) -> int:
        """Nothing is known of its inside, so it is taken to hold a vector for each place of a grid."""
        return math.prod(shape[1:])

    def forward(self, inputs: NetworkInput) -> NetworkOutput:
        assert inputs.t is not None
        return NetworkOutput(
            call_plain(self.net, inputs.state, inputs.t, inputs.direction, inputs.condition, inputs.keep)
        )

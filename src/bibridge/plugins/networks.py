"""A user's own network."""

from collections.abc import Callable
from typing import TypeVar

from torch import nn

from bibridge.networks.plugged_in import PluggedInNetwork
from bibridge.plugins.registering import register, require_name
from bibridge.runtime.registry import NETWORKS

Builder = TypeVar("Builder", bound=Callable[..., nn.Module])


def register_network(name: str) -> Callable[[Builder], Builder]:
    """A decorator for a class or a function that builds a network, for the setting `network.kind`.

    It is called with the shape of one endpoint, and its keyword-only parameters are the settings `name`.*.
    The network has the signature that `bibridge.core.Bridge` describes.
    """
    require_name(name)

    def decorate(build: Builder) -> Builder:
        kind = type("PluggedInNetwork", (PluggedInNetwork,), {"build": staticmethod(build)})
        register(NETWORKS, name, kind, build, build, kept=True)
        return build

    return decorate

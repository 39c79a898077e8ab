"""What every network takes and returns."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, TypeVar

from torch import Tensor, nn

from bibridge.config.recipe import NetworkSettings
from bibridge.core.direction import Direction
from bibridge.core.noise import SeededNoise
from bibridge.core.transport import Transport
from bibridge.runtime.errors import BibridgeError
from bibridge.runtime.registry import NETWORKS

T = TypeVar("T")


class Memo:
    """Results that hold for as long as the very tensor that they came from is in use."""

    def __init__(self) -> None:
        self._kept: dict[str, tuple[Tensor | None, Any]] = {}

    def once(self, name: str, origin: Tensor | None, compute: Callable[[], T]) -> T:
        if name not in self._kept or self._kept[name][0] is not origin:
            self._kept[name] = (origin, compute())
        return self._kept[name][1]


@dataclass(frozen=True)
class NetworkInput:
    state: Tensor
    """(B, ...)"""
    time: Tensor
    """(B,), or (1,) when the rows share it. float32 whatever the precision of the rest."""
    direction: Direction
    condition: Tensor | None = None
    """The source, shaped like the state. None is the null condition for every row."""
    keep: Tensor | None = None
    """(B,) bool: False gives that row the null condition. None keeps all."""
    label: Tensor | None = None
    """(B,) or (1,) int64, or float32 with a further axis of `network.label_features`. None is label 0."""
    align: bool = False
    """Whether to return the REPA projection too."""
    memo: Memo | None = None
    """In sampling, what the steps of a path and the two branches of guidance can share."""
    t: Tensor | None = None
    """() or (B,) float64: the bridge's own time, of which `time` may be a function."""
    hints: Any = None
    """In training, what the network's own `hints` made of the batch."""
    features: Tensor | None = None
    """(B, width): the source as its encoder sees it, for a network that `reads_features`."""

    @property
    def label_or_first(self) -> Tensor:
        return self.state.new_zeros(1).long() if self.label is None else self.label

    def dropped(self, features: Tensor) -> Tensor:
        """Features (B, ...) of the condition, zeroed for the rows that do not keep it."""
        if self.keep is None:
            return features
        return features * self.keep.reshape(-1, *[1] * (features.ndim - 1))


class NetworkOutput(NamedTuple):
    output: Tensor
    """Shaped like the state, with twice the channels if the settings ask for an endpoint."""
    aligned: Tensor | None = None
    """(B, patches, feature width), to compare with a pretrained encoder's features."""
    losses: Mapping[str, Tensor] | None = None
    """In training, a (B,) for each name in its `loss_weights`."""
    sketch: Tensor | None = None
    """(B, C, h, w): a small target as the source alone suggests it, which training regresses on the true one."""


class Network(nn.Module):
    """Built as cls(settings, shape, directions), and called with a `NetworkInput`.

    Its `blocks`, if it has any, are what is compiled, checkpointed and sharded, and what Muon trains.
    """

    ranks: ClassVar[tuple[int, ...] | None] = None
    """The numbers of dimensions that one endpoint may have. None is any."""
    aligns: ClassVar[bool] = False
    """Whether it has a projection for REPA."""
    reads_features: ClassVar[bool] = False
    """Whether it takes an encoder's features of x0 beside the source. Others get them in its place."""
    compiles_on_cpu: ClassVar[bool] = False
    """Whether compiling makes it faster there."""
    least_width_for_bfloat16: ClassVar[int] = 256
    """From here on its products are enough of the work that a CPU gains by bfloat16."""
    loss_weights: ClassVar[Mapping[str, float]] = {}
    """Of the losses of its own that it returns, by name."""

    @staticmethod
    def options_from(codecs: Any, transport: Transport) -> dict[str, Any]:
        """Further arguments to build it with, where it depends on the model's `Codecs` or transport."""
        return {}

    @staticmethod
    def hints(codecs: Any, stored: tuple[Tensor, Tensor], noise: SeededNoise) -> Any:
        """What it is told in training alone, of the pairs that are `stored` as these rows of x0 and x1."""
        return None

    @staticmethod
    def tokens(settings: NetworkSettings, shape: Sequence[int]) -> int:
        """How many vectors of `settings.width` it holds for a row, which sizes the batches of sampling."""
        return 1


def require_suitable_network(settings: NetworkSettings, rank: int, what: str) -> None:
    def suits(name: str) -> bool:
        return rank in (NETWORKS[name].ranks or [rank])

    if not suits(settings.kind):
        raise BibridgeError(
            f"The recipe has the network {settings.kind}, but {what} need "
            f"{' or '.join(filter(suits, NETWORKS.names()))}. Leave out --recipe, or choose one for this kind of data."
        )

"""A user's own codec."""

import json
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from copy import copy
from typing import Any, ClassVar, Self, TypeVar

import numpy as np
import torch
from torch import Tensor

from bibridge.config.recipe import Recipe
from bibridge.core.noise import SeededNoise
from bibridge.model import codec as ours
from bibridge.model.codec import CodecState
from bibridge.plugins.registering import register, require_name, require_subclass
from bibridge.runtime.devices import seeded
from bibridge.runtime.errors import BibridgeError, first_line
from bibridge.runtime.registry import CODECS
from bibridge.tasks.pairs.pairs import take

Written = TypeVar("Written", bound="type[Codec]")
_ITEMS_CHECKED = 16
_TORCH_TYPES = {str(kind): kind for kind in vars(torch).values() if isinstance(kind, torch.dtype)}


class Codec(ABC):
    """From the items of one modality to endpoints, and back. It works on the CPU.

    A dataclass whose fields are arrays, tensors and plain JSON values is saved and loaded as it is.
    """

    @classmethod
    @abstractmethod
    def fit(cls, items: Any) -> Self:
        """A codec for the training `items`. Any keyword-only parameters that you add are its settings."""

    @abstractmethod
    def encode(self, items: Any) -> np.ndarray | Tensor:
        """(len(items), ...) endpoints, all of one shape, with a mean of about 0 and a variance of about 1."""

    @abstractmethod
    def decode(self, endpoints: Tensor) -> Sequence[Any]:
        """An item for each endpoint."""

    def augment(self, endpoints: Tensor, amount: float) -> Tensor:
        """Disturbs a training batch of sources, on the device of training. `amount` is `train.jitter`, above 0."""
        return endpoints

    def state(self) -> dict[str, Any]:
        """What to save: arrays, tensors and plain JSON values, by name."""
        return dict(vars(self))

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        return cls(**state)


def register_codec(name: str) -> Callable[[Written], Written]:
    """A decorator for a subclass of `Codec`, which `Pairs` can then name."""
    require_name(name)

    def decorate(written: Written) -> Written:
        require_subclass(written, Codec)
        kind = type("PluggedInCodec", (PluggedInCodec,), {"written": written, "kind": name, "modality": name})
        register(CODECS, name, kind, written, written.fit, kept=True)
        return written

    return decorate


class PluggedInCodec(ours.Codec):
    """The user's codec as one of ours, with what it returns checked."""

    written: ClassVar[type[Codec]]
    own: Codec

    def __init__(self, own: Codec, shape: tuple[int, ...]) -> None:
        super().__init__()
        self.shape = shape
        vars(self)["own"] = own  # Even a module must stay on the CPU, and out of the weights.

    @classmethod
    def fitted(cls, items: Any, recipe: Recipe) -> Self:
        own = cls.written.fit(items, **recipe.options(cls.kind))
        if not isinstance(own, Codec):
            raise BibridgeError(
                f"{cls.written.__name__}.fit returned {type(own).__name__}. It must return the codec."
            )
        first = _as_array(own.encode(take(items, [0])))
        if first.ndim < 2:
            raise BibridgeError(
                f"The codec {cls.kind} encoded 1 item with shape {first.shape}. It must be (1, ...)."
            )
        fitted = cls(own, first.shape[1:])
        # Training goes on with the codec as it was saved, so saving must not change it.
        some = take(items, range(0, len(items), -(-len(items) // _ITEMS_CHECKED)))
        with seeded(0):
            before = fitted.store(some)
        with seeded(0):
            after = cls.from_state(fitted.state()).store(some)
        if not np.allclose(before, after, rtol=1e-4, atol=1e-4, equal_nan=True):
            raise BibridgeError(
                f"The codec {cls.kind} encodes differently once it is saved and loaded. Check that state() holds "
                "all that it needs, and that encode draws nothing at random."
            )
        return fitted

    def store(self, raw: Any) -> np.ndarray:
        stored = _as_array(self.own.encode(raw))
        if stored.shape != (wanted := (len(raw), *self.shape)):
            raise BibridgeError(
                f"The codec {self.kind} encoded {len(raw):,} items with shape {stored.shape}, but {wanted} is needed. "
                "Every item needs an endpoint of the same shape."
            )
        return stored

    def decode(self, endpoints: Tensor) -> list[Any]:
        items = list(self.own.decode(endpoints.detach().float().cpu()))
        if len(items) != len(endpoints):
            raise BibridgeError(
                f"The codec {self.kind} decoded {len(endpoints):,} endpoints as {len(items):,} items."
            )
        return items

    def augmented(self, endpoints: Tensor, amount: float, noise: SeededNoise) -> Tensor:
        return self.own.augment(endpoints, amount)

    def state(self) -> CodecState:
        state = self.own.state()
        arrays = {
            key: value for key, value in state.items() if isinstance(value, np.ndarray | np.generic | Tensor)
        }
        plain = {key: value for key, value in state.items() if key not in arrays}
        try:
            # Under a prefix, since the fingerprint of a codec passes over some names.
            tensors = {f"own.{key}": torch.as_tensor(copy(value)).clone() for key, value in arrays.items()}
            plain = _as_json(plain)
        except (TypeError, ValueError) as error:
            raise BibridgeError(
                f"The codec {self.kind} cannot be saved ({first_line(error)}). Nothing is ever pickled, so its "
                "state() must give only arrays of numbers, tensors and plain JSON values."
            ) from error
        types = {key: str(value.dtype) for key, value in arrays.items()}
        return CodecState({"shape": list(self.shape), "plain": plain, "arrays": types}, tensors)

    @classmethod
    def from_state(cls, state: CodecState) -> Self:
        own = dict(state.config["plain"])
        for key, dtype in state.config["arrays"].items():
            tensor, in_torch = state.tensors[f"own.{key}"].clone(), _TORCH_TYPES.get(dtype)
            own[key] = tensor.to(in_torch) if in_torch else tensor.numpy().astype(dtype)
        return cls(cls.written.from_state(own), tuple(state.config["shape"]))


def _as_array(endpoints: Any) -> np.ndarray:
    if isinstance(endpoints, Tensor):
        endpoints = endpoints.detach().float().cpu().numpy()
    return np.ascontiguousarray(endpoints, np.float32)


def _as_json(value: Any) -> Any:
    """JSON itself would turn a key such as 1 into "1" without a word."""
    if isinstance(value, dict):
        if wrong := [key for key in value if not isinstance(key, str)]:
            raise TypeError(f"the key {wrong[0]!r} is not a string")
        return {key: _as_json(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [_as_json(each) for each in value]
    return json.loads(json.dumps(value, allow_nan=False))

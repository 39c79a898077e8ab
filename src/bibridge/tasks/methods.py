"""BIT and its baselines (section 6.1 and appendix N), each as changes to one recipe."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from bibridge.config.presets import flatten
from bibridge.config.recipe import Recipe
from bibridge.runtime.errors import BibridgeError, did_you_mean

BIT = "bit"
DEFAULT_METHODS = (BIT, "noise-to-data", "flow", "noisy-flow", "regression")

_AUTHORS_SOURCE_NOISE = 0.01
_AUTHORS_REPA_WEIGHT = 0.5
_REGRESSION = "One pass from the source to the mean target"


@dataclass(frozen=True)
class Method:
    name: str
    description: str
    overrides: dict[str, Any]


def choose_methods(offered: Iterable[Method], names: Iterable[str]) -> list[Method]:
    by_name = {method.name: method for method in offered}
    names = list(dict.fromkeys([names] if isinstance(names, str) else names))
    for name in names:
        if name not in by_name:
            raise BibridgeError(f"There is no method {name!r} for this recipe. {did_you_mean(name, by_name)}")
    return [by_name[name] for name in names]


def image_text_methods(recipe: Recipe) -> list[Method]:
    bridge = {"transport.kind": "bridge"}
    straight = _without_noise_level(recipe)
    noise = recipe.transport.source_noise or _AUTHORS_SOURCE_NOISE
    ablation = (
        Method("bit-no-repa", "BIT without REPA", bridge | {"repa.weight": 0.0})
        if recipe.repa.weight
        else Method("bit-repa", "BIT with REPA", bridge | {"repa.weight": _AUTHORS_REPA_WEIGHT})
    )
    return [
        Method(BIT, "The bidirectional bridge", bridge),
        Method(
            "noise-to-data",
            "Diffusion from noise, with the source as its condition",
            {"transport.kind": "noise-to-data"},
        ),
        Method(
            "flow",
            "Rectified flow: one unconditional field, followed either way",
            straight | {"transport.kind": "flow", "transport.source_noise": 0.0},
        ),
        Method(
            "noisy-flow",
            f"Conditional flow, with noise of {noise:g} on the source",
            straight | {"transport.kind": "conditional-flow", "transport.source_noise": noise},
        ),
        Method("regression", _REGRESSION, straight | {"transport.kind": "regression"}),
        ablation,
    ]


def cell_methods(recipe: Recipe) -> list[Method]:
    """Table 3's rows, after the recipe's own bridge where that is none of them."""
    bridges = _table_3_bridges()
    own = [_own_bridge()] if own_bridge_name(recipe) == BIT else []
    return [*own, *bridges, *_vector_baselines(recipe)]


def table_methods(recipe: Recipe) -> list[Method]:
    return [_own_bridge(), *_vector_baselines(recipe)]


def own_bridge_name(recipe: Recipe) -> str:
    """The name among `cell_methods` of the recipe's bridge."""
    settings = flatten(recipe.model_dump()) | _own_bridge().overrides
    return next((each.name for each in _table_3_bridges() if each.overrides.items() <= settings.items()), BIT)


def overrules_sharing(name: str) -> bool:
    """Whether a method has its own number of networks, whatever the recipe says."""
    return any(method.name == name for method in _table_3_bridges())


def _own_bridge() -> Method:
    return Method(BIT, "The recipe's own bridge", {"transport.kind": "bridge"})


def _table_3_bridges() -> list[Method]:
    shared = {"transport.kind": "bridge", "network.shared": True}
    uniform = shared | {"transport.schedule": "uniform", "transport.volatility": 0.5}
    cosine = shared | {"transport.schedule": "cosine", "transport.volatility": 0.47, "transport.floor": 0.03}
    return [
        Method("bit-uniform-shared", "BIT with a volatility of 0.5, and one network", uniform),
        Method(
            "bit-uniform-separate",
            "BIT with a volatility of 0.5, and a network for each direction",
            uniform | {"network.shared": False},
        ),
        Method(
            "bit-cosine-shared", "BIT with a volatility that falls from 0.5 to 0.03, and one network", cosine
        ),
    ]


def _vector_baselines(recipe: Recipe) -> list[Method]:
    """As the authors define them for cells. The first two differ from their text-image namesakes."""
    straight = _without_noise_level(recipe) | {"sampling.steps": recipe.sampling.path_steps}
    return [
        Method(
            "noise-to-data",
            "Diffusion from noise, given the source, sampled by DDIM",
            straight | {"transport.kind": "diffusion"},
        ),
        Method(
            "flow",
            "Rectified flow from the source, given the source, with no noise",
            straight | {"transport.kind": "conditional-flow", "transport.source_noise": 0.0},
        ),
        Method("regression", _REGRESSION, straight | {"transport.kind": "regression", "sampling.steps": 1}),
    ]


def _without_noise_level(recipe: Recipe) -> dict[str, Any]:
    """For transports that have no noise level to predict an endpoint at, to draw times by or to step in."""
    overrides = {"network.output": "raw", "sampling.sampler": "euler", "sampling.guidance": 0.0}
    if recipe.times.kind == "noise-level":
        overrides["times.kind"] = "uniform"
    return overrides

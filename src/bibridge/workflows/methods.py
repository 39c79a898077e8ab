"""BIT and its text-image baselines (section 6.1), each as changes to one recipe."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from bibridge.errors import BibridgeError, did_you_mean
from bibridge.recipe import Recipe

BIT = "bit"
DEFAULT_METHODS = (BIT, "noise-to-data", "flow", "noisy-flow", "regression")

_AUTHORS_SOURCE_NOISE = 0.01
_AUTHORS_REPA_WEIGHT = 0.5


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
    # These transports have no noise level to predict an endpoint at, to draw times by or to step in.
    straight = {"network.output": "raw", "sampling.sampler": "euler", "sampling.guidance": 0.0}
    if recipe.times.kind == "noise-level":
        straight["times.kind"] = "uniform"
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
        Method(
            "regression",
            "One pass from the source to the mean target",
            straight | {"transport.kind": "regression"},
        ),
        ablation,
    ]

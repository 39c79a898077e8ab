"""BIT and its baselines (section 6.1 and appendix N), each as changes to one recipe."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from bibridge.config.recipe import Recipe
from bibridge.runtime.errors import require_choice

BIT = "bit"

REGRESSION = "One pass from the source to the mean target"


@dataclass(frozen=True)
class Method:
    name: str
    description: str
    overrides: dict[str, Any]


OWN_BRIDGE = Method(BIT, "The recipe's own bridge", {"transport.kind": "bridge"})


@dataclass(frozen=True)
class Methods:
    offered: list[Method]
    usual: list[str] | None = None
    """Those that are trained where the user names none. None is all."""
    against: str = BIT
    """The one that the others are tested against."""

    def choose(self, names: str | Iterable[str]) -> list[Method]:
        by_name = {method.name: method for method in self.offered}
        names = (
            list(dict.fromkeys([names] if isinstance(names, str) else names)) or self.usual or list(by_name)
        )
        for name in names:
            require_choice("method", name, by_name)
        return [by_name[name] for name in names]


def vector_baselines(recipe: Recipe) -> list[Method]:
    """As the authors define them for cells. The first two differ from their text-image namesakes."""
    straight = without_noise_level(recipe) | {"sampling.steps": recipe.sampling.path_steps}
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
        Method("regression", REGRESSION, straight | {"transport.kind": "regression", "sampling.steps": 1}),
    ]


def without_noise_level(recipe: Recipe) -> dict[str, Any]:
    """For transports that have no noise level to predict an endpoint at, to draw times by or to step in."""
    overrides = {"network.output": "raw", "sampling.sampler": "euler", "sampling.guidance": 0.0}
    if recipe.times.kind == "noise-level":
        overrides["times.kind"] = "uniform"
    return overrides

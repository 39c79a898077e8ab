"""BIT and the baselines of section 6.1, for captioned images."""

from bibridge.config.recipe import Recipe
from bibridge.tasks.methods import BIT, REGRESSION, Method, Methods, without_noise_level

_AUTHORS_SOURCE_NOISE = 0.01
_AUTHORS_REPA_WEIGHT = 0.5


def caption_methods(recipe: Recipe) -> Methods:
    bridge = {"transport.kind": "bridge"}
    straight = without_noise_level(recipe)
    noise = recipe.transport.source_noise or _AUTHORS_SOURCE_NOISE
    ablation = (
        Method("bit-no-repa", "BIT without REPA", bridge | {"repa.weight": 0.0})
        if recipe.repa.weight
        else Method("bit-repa", "BIT with REPA", bridge | {"repa.weight": _AUTHORS_REPA_WEIGHT})
    )
    usual = [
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
        Method("regression", REGRESSION, straight | {"transport.kind": "regression"}),
    ]
    return Methods([*usual, ablation], [method.name for method in usual])

"""The rows of Table 3 (appendix N)."""

from bibridge.config.presets import flatten
from bibridge.config.recipe import Recipe
from bibridge.tasks.methods import BIT, OWN_BRIDGE, Method, Methods, vector_baselines


def cell_methods(recipe: Recipe) -> Methods:
    """The recipe's own bridge comes first, where it is none of the table's."""
    settings, bridges = flatten(recipe.model_dump()) | OWN_BRIDGE.overrides, _table_3_bridges()
    own = next((each.name for each in bridges if each.overrides.items() <= settings.items()), BIT)
    return Methods([*[OWN_BRIDGE] * (own == BIT), *bridges, *vector_baselines(recipe)], against=own)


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

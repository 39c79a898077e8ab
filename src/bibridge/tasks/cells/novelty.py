"""How far cells lie from those that a model was trained on, where its fates are guesses."""

from typing import Any

import numpy as np

from bibridge.evaluation.similarity import distance_to_nearest
from bibridge.modalities.cell.codec import CellCodec
from bibridge.modalities.cell.spaces import GeneSpace
from bibridge.runtime.errors import some_of, warn
from bibridge.sampling.targets import Sources

_NEIGHBOUR, _CELLS_TO_MEASURE = 5, 2000
_USUAL_SHARE, _MARGIN = 0.99, 1.25


def distances_from_training(
    codec: CellCodec, adata: Any, sources: Sources, reading: dict[str, Any]
) -> np.ndarray:
    """(sources,), where more than 1 is far. Warns of those.

    A cell is far if it has no training cells near it, or if its genes differ in ways that the model's space lacks.
    """
    assert sources.rows is not None
    reference, distances = codec.reference.cpu().numpy(), np.zeros(len(sources.endpoints))
    if (neighbour := min(_NEIGHBOUR, len(reference) - 1)) > 0:
        own = distance_to_nearest(
            reference[:: -(-len(reference) // _CELLS_TO_MEASURE)], reference, neighbour + 1
        )
        usual = max(_MARGIN * np.quantile(own, _USUAL_SHARE), 1e-3)
        distances = distance_to_nearest(sources.endpoints.numpy(), reference, neighbour) / usual
    if isinstance(codec.space, GeneSpace) and codec.space.reach:
        left_out = codec.space.left_out(adata, sources.rows, reading["expression"], reading["layer"])
        distances = np.maximum(distances, left_out / codec.space.reach)
    if len(far := np.flatnonzero(distances > 1)):
        warn(
            f"{len(far):,} of {len(distances):,} cells of time {codec.time} lie far from all training cells "
            f"({some_of(adata.obs_names[sources.rows[far]], 3)}), so their probabilities are guesses. "
            "An annotated copy marks them in obs['far_from_training']."
        )
    return distances

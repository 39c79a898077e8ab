"""Choosing the variable genes, and their principal axes."""

import numpy as np
from scipy import sparse

from bibridge.data.matrices import column_moments
from bibridge.data.projection import Projection
from bibridge.runtime.errors import BibridgeError, import_extra


def most_variable(blocks: list[sparse.csr_array], count: int) -> np.ndarray:
    """The places of the genes of largest variance, in their original order."""
    sizes = [block.shape[0] for block in blocks]
    means, variances = map(np.array, zip(*map(column_moments, blocks), strict=True))
    variance = np.average(variances + (means - np.average(means, 0, sizes)) ** 2, 0, sizes)
    ranked = np.argsort(-variance, kind="stable")[:count]
    if not (varying := variance[ranked] > 1e-20).any():
        raise BibridgeError("No gene varies among the training cells. Check X, or set cells.layer or --rep.")
    return np.sort(ranked[varying])


def centred_projection(values: sparse.csr_array, components: int) -> Projection:
    return Projection.standardising(values, each_column=False).reduced(values, components)


def paper_projection(values: sparse.csr_array, components: int) -> Projection:
    """An SVD without centring, then a z-score of each component."""
    decomposition = import_extra("sklearn.decomposition", "cells")
    if values.shape[1] == 1:  # scikit-learn refuses it.
        return Projection.standardising(values, each_column=True)
    svd = decomposition.TruncatedSVD(min(components, *values.shape), random_state=0)
    spreads = svd.fit_transform(values).std(0)
    kept = spreads > 1e-6 * spreads.max()
    axes = np.ascontiguousarray(svd.components_[kept].T)
    return Projection(column_moments(values)[0], np.ones(values.shape[1]), axes, spreads[kept])

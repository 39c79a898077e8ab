"""Pairs of cells by optimal transport, solved in minibatches so that time grows linearly with the cells."""

import warnings

import numpy as np

from bibridge.runtime.errors import import_extra

_BATCH = 1000
# For costs of mean 1. The early masses are estimates and may give way, while every late cell needs a parent.
_ENTROPY, _EARLY_FIRMNESS, _LATE_FIRMNESS = 0.02, 1.0, 50.0


def transport_pairs(
    x0: np.ndarray, x1: np.ndarray, rounds: int, random: np.random.Generator, masses: np.ndarray | None = None
) -> np.ndarray:
    """(2, pairs): places in x0 and in x1. Each round gives about as many pairs as the larger side has cells.

    With `masses` of the early cells the transport is unbalanced, and a cell is drawn as often as it sends mass.
    """
    pairs = []
    for _ in range(rounds):
        for early, late in _batches(len(x0), len(x1), random):
            plan = _plan(x0[early], x1[late], None if masses is None else masses[early])
            count = max(plan.shape)
            # Evenly spaced draws take every entry of an exact plan, where independent ones would miss a third.
            draws = (np.arange(count) + random.random(count)) / count * plan.sum()
            drawn = np.searchsorted(plan.cumsum(), draws).clip(max=plan.size - 1)
            pairs.append(np.stack([early[drawn // len(late)], late[drawn % len(late)]]))
    return np.concatenate(pairs, axis=1)


def transport_partners(x0: np.ndarray, x1: np.ndarray, count: int, random: np.random.Generator) -> np.ndarray:
    """(len(x0), count): for each early cell, places in x1 from the plans of several batches."""
    partners = np.empty((len(x0), count), np.int64)
    for columns in np.array_split(np.arange(count), min(count, 8)):
        for early in np.array_split(random.permutation(len(x0)), -(-len(x0) // _BATCH)):
            late = random.permutation(len(x1))[:_BATCH]
            plan = _plan(x0[early], x1[late], None)
            partners[np.ix_(early, columns)] = late[draw_columns(plan, len(columns), random)]
    return partners


def draw_columns(plan: np.ndarray, count: int, random: np.random.Generator) -> np.ndarray:
    """(rows, count): columns in proportion to each row's entries, spread evenly among them."""
    bounds = plan.cumsum(1) / plan.sum(1, keepdims=True) + np.arange(len(plan))[:, None]
    draws = (np.arange(count) + random.random((len(plan), count))) / count + np.arange(len(plan))[:, None]
    return np.searchsorted(bounds.ravel(), draws) % plan.shape[1]


def balanced(shares: np.ndarray, early_masses: np.ndarray, late_masses: np.ndarray) -> np.ndarray:
    """The plan with these margins that is nearest to `shares` (early, late) in KL divergence."""
    costs = -np.log(shares.clip(min=1e-30))
    return import_extra("ot", "cells").sinkhorn(
        early_masses, late_masses, costs, 1.0, numItermax=200, warn=False
    )


def _batches(early: int, late: int, random: np.random.Generator) -> list[tuple[np.ndarray, np.ndarray]]:
    """At least two, since a single plan would be the same in every round, and the network would learn it by heart."""
    count = max(min(2, early, late), -(-max(early, late) // _BATCH))
    # The smaller side is used several times over, rather than in batches too small to cover it.
    sizes = (
        min(-(-cells // min(2, count)), _BATCH, -(-max(early, late) // count)) for cells in (early, late)
    )
    sides = (
        np.resize(random.permutation(cells), (count, size))
        for cells, size in zip((early, late), sizes, strict=True)
    )
    return list(zip(*sides, strict=True))


def _plan(x0: np.ndarray, x1: np.ndarray, masses: np.ndarray | None) -> np.ndarray:
    ot = import_extra("ot", "cells")
    # A shift between the times changes no balanced plan, and would only drown the costs of an unbalanced one.
    costs = ot.dist(*((cells - cells.mean(0)).astype(np.float64) for cells in (x0, x1)))
    costs /= costs.mean() or 1
    if masses is None:
        return ot.emd(ot.unif(len(x0)), ot.unif(len(x1)), costs, numItermax=10**7)
    costs = (costs - costs.min(0)).clip(max=200 * _ENTROPY)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="ot")  # It remarks on every call which entropy it uses.
        return ot.sinkhorn_unbalanced(
            masses / masses.sum(),
            ot.unif(len(x1)),
            costs,
            _ENTROPY,
            (_EARLY_FIRMNESS, _LATE_FIRMNESS),
            numItermax=200,
        )

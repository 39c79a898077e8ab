"""Giving each treated cell its condition, for training or for scoring."""

from dataclasses import replace
from typing import Any

import numpy as np

from bibridge.modalities.cell.conditions import Conditions, block_key, find, read_features
from bibridge.modalities.cell.obs import read_categories
from bibridge.runtime.errors import BibridgeError, some_of, warn
from bibridge.tasks.cells.timepoints import Cells


def with_conditions(
    adata: Any, controls: Cells, treated: Cells, group_names: list[str], features: Any, scoring: bool
) -> Cells:
    """`treated` with its conditions as contexts. Its codec learns them, or the new ones that `features` describe."""
    codec, control = treated.codec, controls.codec.time
    frame = None if features is None else read_features(features)
    ids, names = read_categories(adata, codec.time_key, "--condition-key").of(treated.rows)
    blocks = replace(treated, contexts=ids).blocks()
    keys = {block: block_key(names[block[0]], (group_names or [""])[block[1]]) for block in blocks}
    with_controls = set(controls.groups[controls.splits == "train"].tolist())
    trained = [
        block for block, own in blocks.items() if block[1] in with_controls and "train" in treated.splits[own]
    ]
    trained_names = list(dict.fromkeys(names[condition] for condition, _ in trained))
    if not (trained or scoring):
        raise BibridgeError(
            f"No group has training cells under both {control} and a condition. Check --within."
        )

    if (conditions := codec.conditions) is None:
        conditions = Conditions.fit(trained_names, control, frame)
    elif frame is not None:
        conditions = conditions.describing(frame, control)
    places = np.array([-1 if (place := find(conditions.names, name)) is None else place for name in names])
    if unknown := [name for name, place in zip(names, places, strict=True) if place < 0]:
        problem = f"The model has no {some_of(unknown, 12)} among its conditions"
        if not scoring and set(unknown) & set(trained_names):
            raise BibridgeError(
                f"{problem}. It can learn new ones only if it is trained with --condition-features."
            )
        warn(f"{problem}, so those cells are left out.")

    splits, seen = treated.splits.copy(), set(conditions.seen)
    for block, own in blocks.items() if scoring else ():
        if keys[block] not in seen:
            splits[own] = "test"
    if not scoring:
        seen |= {keys[block] for block in trained}
    codec.conditions = replace(conditions, seen=sorted(seen))
    return replace(treated, contexts=places[ids], splits=splits)

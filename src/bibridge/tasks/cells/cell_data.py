"""Encoded early and late cells, and the pairs that training and evaluation take from them."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from bibridge.data.batches import PairStream, TrainingData
from bibridge.data.shuffled_rows import ShuffledRows
from bibridge.data.sources import SPLITS
from bibridge.modalities.cell.codec import CellCodec
from bibridge.modalities.cell.settings import CellSettings
from bibridge.model.codec import Codecs
from bibridge.tasks.cells.clone_pairs import ClonePairs

PAIRS_PER_CLONE = 32


@dataclass(frozen=True)
class Cells:
    """The cells of one time whose clones were seen at both. Every array has one entry a cell."""

    codec: CellCodec
    rows: np.ndarray
    """In obs, ascending."""
    endpoints: np.ndarray
    members: sparse.csr_array
    """(cells, clones) of 0 and 1."""
    splits: np.ndarray
    labels: np.ndarray
    """Places in `label_names`, or -1 for none."""
    label_names: list[str]
    """The codec's, followed by any that only held-out cells have."""
    contexts: np.ndarray | None
    """Places in the codec's `context_names`, or -1 for another."""

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def clones(self) -> np.ndarray:
        """Places in `CellData.clone_names`. For a cell in several clones, the first."""
        return self.members.indices[self.members.indptr[:-1]].astype(np.int64)


@dataclass(frozen=True)
class CellPairs:
    """Every array has one entry a pair."""

    early: np.ndarray
    """Places in `CellData.early`."""
    late: np.ndarray
    x0: np.ndarray
    x1: np.ndarray
    clones: np.ndarray
    families: np.ndarray
    """The independent units, for intervals. They differ from the clones where clones overlap."""
    labels: np.ndarray
    """Of the late cell."""
    contexts: np.ndarray | None

    def __len__(self) -> int:
        return len(self.early)


@dataclass(frozen=True)
class CellData:
    settings: CellSettings
    """With every key and time filled in."""
    early: Cells
    late: Cells
    clone_names: list[str]
    clone_families: np.ndarray
    clone_splits: np.ndarray
    fingerprint: str
    seed: int

    @property
    def codecs(self) -> Codecs:
        return Codecs(self.early.codec, self.late.codec)

    def fixed_pairs(self, split: str = "test") -> CellPairs:
        """The same number of pairs from each clone of a split, drawn and ordered as the paper's are."""
        generator = np.random.default_rng(self.settings.split_seed)
        of_clone = [cells.members.tocsc() for cells in (self.early, self.late)]
        drawn = np.empty((2, len(self.clone_names), PAIRS_PER_CLONE), np.int64)
        # The clones of the other splits use up random numbers too.
        for clone in range(len(self.clone_names)):
            for side, members in enumerate(of_clone):
                cells = members.indices[members.indptr[clone] : members.indptr[clone + 1]]
                drawn[side, clone] = generator.choice(
                    cells, PAIRS_PER_CLONE, replace=len(cells) < PAIRS_PER_CLONE
                )
        chosen = np.flatnonzero(self.clone_splits == split)
        early, late, clones = (
            drawn[0, chosen].ravel(),
            drawn[1, chosen].ravel(),
            chosen.repeat(PAIRS_PER_CLONE),
        )
        source, places = (self.late, late) if self.settings.protocol == "paper" else (self.early, early)
        return CellPairs(
            early,
            late,
            self.early.endpoints[early],
            self.late.endpoints[late],
            clones,
            self.clone_families[clones],
            self.late.labels[late],
            None if source.contexts is None else source.contexts[places],
        )

    def training_data(self) -> TrainingData:
        settings, contexts = self.settings, self.late.codec.context_names
        train = self._stream("train", self.seed)
        facts = {
            "times": f"{settings.time_key} {settings.from_time} to {settings.to_time}",
            "protocol": settings.protocol,
            "cell_space": settings.rep
            or f"{self.late.codec.width} components of {len(self.late.codec.columns):,} genes",
            **{f"{split}_clones": int((self.clone_splits == split).sum()) for split in SPLITS},
            "early_training_cells": int((self.early.splits == "train").sum()),
            "late_training_cells": int((self.late.splits == "train").sum()),
            "train_pairs": len(train),
        }
        validation = self._stream("validation", 0) if "validation" in self.clone_splits else None
        network = {"labels": len(contexts)} if contexts else {}
        return TrainingData(self.codecs, train, validation, self.fingerprint, facts, network)

    def _stream(self, split: str, seed: int) -> PairStream:
        if self.settings.protocol == "paper":
            pairs = self.fixed_pairs(split)
            return ShuffledRows(pairs.x0, pairs.x1, seed, pairs.contexts)
        early, late = (np.flatnonzero(cells.splits == split) for cells in (self.early, self.late))
        return ClonePairs(
            self.early.endpoints[early],
            self.late.endpoints[late],
            self.early.members[early],
            self.late.members[late],
            seed,
            None if self.early.contexts is None else self.early.contexts[early],
        )

"""The encoded cells of each time, and the pairs that training and evaluation take from them."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from bibridge.data.batches import PairStream, TrainingData
from bibridge.data.matrices import Matrix, digest
from bibridge.data.shuffling import ShuffledRows
from bibridge.data.sources import SPLITS
from bibridge.modalities.cell.embedding_space import EmbeddingSpace
from bibridge.modalities.cell.expression import read_embedding
from bibridge.modalities.cell.settings import CellSettings
from bibridge.model.codec import Codecs
from bibridge.runtime.errors import BibridgeError, some_of
from bibridge.tasks.cells.pairing.barcode_test import BarcodeVerdict, ClonePairing
from bibridge.tasks.cells.pairing.couplings import COUPLINGS, ByCondition, Coupling, Span
from bibridge.tasks.cells.pairing.pair_streams import MixedPairs
from bibridge.tasks.cells.timepoints import Cells, linked_by_clone

PAIRS_PER_CLONE = 32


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
    timepoints: list[Cells]
    """One for each time."""
    scored: Span
    """The two that evaluation compares, which are those of `settings.from_time` and `settings.to_time`."""
    clone_names: list[str]
    """Of the clones that link any two times."""
    clone_families: np.ndarray
    clone_splits: np.ndarray
    contents: list[object]
    """What the fingerprint takes in."""
    seed: int
    adata: Any

    @property
    def codecs(self) -> Codecs:
        return Codecs(self.timepoints[0].codec, self.timepoints[-1].codec)

    @property
    def all_early(self) -> Cells:
        return self.timepoints[self.scored[0]]

    @property
    def all_late(self) -> Cells:
        return self.timepoints[self.scored[1]]

    @property
    def early(self) -> Cells:
        """Those of `all_early` whose clones are in `all_late` too."""
        return self._linked[0]

    @property
    def late(self) -> Cells:
        return self._linked[1]

    @property
    def has_clones(self) -> bool:
        return len(self.early) > 0

    @cached_property
    def _linked(self) -> tuple[Cells, Cells]:
        return linked_by_clone(self.all_early, self.all_late)

    @cached_property
    def coupling(self) -> Coupling:
        return (ByCondition if self.settings.condition_key else COUPLINGS[self.settings.coupling])(
            self.timepoints
        )

    @cached_property
    def barcodes(self) -> BarcodeVerdict | None:
        """Between the two times that most training clones link, if the model learns from clones."""
        return self.barcodes_between(max(self.timepoints[-1].codec.spans, key=self.coupling.training_clones))

    def barcodes_between(self, span: Span) -> BarcodeVerdict | None:
        if self.settings.coupling == "ot":
            return None
        early, late = self.coupling.cells(span, "train")
        pairing = ClonePairing.of((early.clones, late.clones), (early.groups, late.groups))
        return BarcodeVerdict.of(pairing, early.endpoints, late.endpoints)

    @property
    def space_name(self) -> str:
        codec, rep = self.all_late.codec, self.settings.rep
        return f"{codec.width} " + (
            f"axes of {rep}" if rep else f"components of {len(codec.columns):,} genes"
        )

    def values(self, rows: np.ndarray) -> Matrix:
        """(rows, columns) for ascending rows of obs: as they were measured, and not as the components hold them."""
        if isinstance(space := self.all_late.codec.space, EmbeddingSpace):
            table = read_embedding(self.adata, space.rep, rows)
            return table.matching(space.names, space.projection.width).values
        return space.values(self.adata, rows, None)

    def fixed_pairs(self, split: str = "test") -> CellPairs:
        """The same number of pairs from each clone of a split, drawn and ordered as the paper's are."""
        generator = np.random.default_rng(self.settings.split_seed)
        of_clone = [cells.members.tocsc() for cells in (self.early, self.late)]
        drawn = np.empty((2, len(self.clone_names), PAIRS_PER_CLONE), np.int64)
        # The clones of the other splits use up random numbers too.
        linking = np.unique(self.early.members.indices).astype(np.int64)
        for clone in linking:
            for side, members in enumerate(of_clone):
                cells = members.indices[members.indptr[clone] : members.indptr[clone + 1]]
                drawn[side, clone] = generator.choice(
                    cells, PAIRS_PER_CLONE, replace=len(cells) < PAIRS_PER_CLONE
                )
        chosen = linking[self.clone_splits[linking] == split]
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

    def facts(self) -> dict[str, Any]:
        settings, first, last = self.settings, self.timepoints[0], self.timepoints[-1]
        is_paper = settings.protocol == "paper"
        return {
            "times": f"{settings.key} {' to '.join(settings.observed_times)}",
            **({"conditions": some_of(last.codec.conditions.names, 30)} if last.codec.conditions else {}),
            "protocol": settings.protocol,
            "coupling": settings.coupling + f", within {settings.within}" * bool(settings.within),
            **({"barcodes": str(self.barcodes)} if self.barcodes else {}),
            "cell_space": settings.rep or self.space_name,
            **{f"{split}_clones": int((self.clone_splits == split).sum()) for split in SPLITS},
            "early_training_cells": int((first.splits == "train").sum()),
            "late_training_cells": int((last.splits == "train").sum()),
            "train_pairs": len(self.fixed_pairs("train"))
            if is_paper
            else sum(map(self.coupling.count, last.codec.spans)),
        }

    def require_pairs(self) -> None:
        """Training needs some from each time to the next."""
        settings, times = self.settings, self.settings.observed_times
        for start in range(len(times) - 1):
            if not self.coupling.count((start, start + 1)):
                unit = "clone" if settings.coupling == "clones" else "group"
                within = f" within {settings.within}" * bool(settings.within)
                cure = "Add --set cells.coupling=auto" if unit == "clone" else "Check --within"
                raise BibridgeError(
                    f"No {unit}{within} has training cells at both {times[start]} and {times[start + 1]}. "
                    f"{cure}, or choose other times."
                )

    def training_data(self) -> TrainingData:
        self.require_pairs()
        codec, train = self.timepoints[-1].codec, self._stream("train", self.seed)
        assert train is not None
        labels = len(codec.spans) * max(1, len(codec.context_names))
        network = {"labels": labels} if codec.middle or codec.context_names else {}
        if codec.conditions:
            network = {"labels": 1, "label_features": codec.conditions.width}
        validation = self._stream("validation", 0)
        return TrainingData(
            self.codecs, train, validation, digest(self.contents), self.facts(), network, self.contents
        )

    def _stream(self, split: str, seed: int) -> PairStream | None:
        if self.settings.protocol == "paper":
            pairs = self.fixed_pairs(split)
            return ShuffledRows(pairs.x0, pairs.x1, seed, pairs.contexts) if len(pairs) else None
        codec = self.timepoints[-1].codec
        streams = [self.coupling.pairs(span, split, seed) for span in codec.spans]
        if not codec.middle:
            return streams[0]
        contexts = max(1, len(codec.context_names))
        labelled = {place * contexts: stream for place, stream in enumerate(streams) if stream is not None}
        return MixedPairs([*labelled.values()], [1] * len(labelled), seed, [*labelled]) if labelled else None

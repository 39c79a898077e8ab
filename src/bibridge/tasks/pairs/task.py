"""The task of `Pairs`, and the tasks of plug-ins, which read their own data into `Pairs`."""

from collections.abc import Callable, Hashable, Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from bibridge.config.presets import changed
from bibridge.config.recipe import Recipe
from bibridge.data.batches import TrainingData
from bibridge.data.holding_out import COPY, draw_splits, split_ranks
from bibridge.data.matrices import digest
from bibridge.data.sources import SPLITS, PairSource, Part, Skip
from bibridge.data.store_writer import prepare_store
from bibridge.evaluation.row_scorer import PairedRows, RowScoreOptions
from bibridge.evaluation.scorer import Scorer
from bibridge.layouts.digests import content_digest, row_contents
from bibridge.layouts.skips import HELD_OUT_COPY
from bibridge.layouts.splits import require_unseen, training_hashes
from bibridge.model.codec import Codecs
from bibridge.model.padding import of_one_shape, own_size
from bibridge.runtime.errors import BibridgeError, warn
from bibridge.runtime.registry import CODECS
from bibridge.tasks.pairs.encoding import PairEncoding
from bibridge.tasks.pairs.pairs import Pairs, endpoints_of, take
from bibridge.tasks.pairs.scorer import PairScorer
from bibridge.tasks.pairs.settings import PairSettings
from bibridge.tasks.pairs.verbs import PairVerbs
from bibridge.tasks.task import Claim, Dataset, Inspection, Request, Task, Workspace, data_name

_MOST_BASELINE_ROWS = 20_000


class PairedItems(Dataset):
    def __init__(self, task: "PairTask", request: Request, recipe: Recipe) -> None:
        if model := request.scored:
            # The rows must be read and split as they were for training.
            own = model.history["recipe"]
            recipe = changed(recipe, {key: own[key] for key in ("pairs", task.name) if key in own})
        self.task, self.request, self.recipe, self.name = task, request, recipe, data_name(request.data)
        self.items = task.read(request.data, recipe)
        self._contents = _contents_of(self.items)
        self.splits = _splits_of(self.items, self._contents, recipe)
        sides = zip((self.items.source, self.items.target), self.items.codecs, strict=True)
        by_row = draw_splits(_named_splits(self.items), recipe[PairSettings]).tolist()
        self._digest = digest([*(content_digest(side, codec != "text") for side, codec in sides), by_row])
        sections = task.name, *self.items.codecs
        self.recipe = changed(recipe, {name: recipe.options(name) for name in sections})
        self._codecs = request.trained_codecs
        _require_codecs(self.items, self._codecs)

    def pairs(self, recipe: Recipe, workspace: Workspace) -> TrainingData:
        def read() -> Iterator[int | Skip]:
            for row, split in enumerate(self.splits):
                yield Skip(f"row {row}", HELD_OUT_COPY) if split == COPY else row

        origin, part = self.request.origin, Part("all", read)
        identity = digest([self._digest, list(self.items.codecs), origin and origin.identity["fingerprint"]])
        source = PairSource(self.name, self.task.name, [part], lambda: identity)
        encoding = PairEncoding(self.items, self.splits, recipe, self.request.trained_codecs)
        store = prepare_store(
            source, workspace.folder / "store", encoding, self.request.processes, workspace.is_fresh
        )
        self._codecs, pairs = of_one_shape(store.codecs), store.training_data(recipe.train.seed)
        facts = {"pairs_digest": self._digest} | training_hashes(self._contents, self.splits)
        return replace(pairs, facts=pairs.facts | facts)

    def scorer(self, options: RowScoreOptions, seed: int) -> Scorer:
        assert self._codecs is not None
        if (model := self.request.scored) and model.history.get("pairs_digest") != self._digest:
            require_unseen(model.history, self._contents, _named_splits(self.items), options.split)
            if "hashes" not in model.history:
                warn("These are not the model's own pairs. If they include those, the scores are too good.")
        train = np.random.default_rng(0).permutation(np.flatnonzero(self.splits == "train"))
        rows = np.setdiff1d(np.arange(len(self.splits)), train[_MOST_BASELINE_ROWS:])
        items = Pairs(take(self.items.source, rows), take(self.items.target, rows), self.items.codecs)
        x0, x1 = (
            endpoints_of(codec, side, range(len(rows))).numpy()
            for codec, side in zip(self._codecs, (items.source, items.target), strict=True)
        )
        widths = own_size(self._codecs.x0), own_size(self._codecs.x1)
        paired = PairedRows(self.name, (x0, x1), widths, self.splits[rows], items.codecs)
        return PairScorer(items, paired, options, seed, self.task.item_scores)


class PairTask(Task):
    name = noun = "pairs"
    description = "paired items"
    verbs, knows_its_data = PairVerbs, True
    preset = "pairs"
    own_settings = ("pairs", "text", "image", "tables", "train.jitter")
    own_presets = ("pairs", "cells", "tables")
    score_options = RowScoreOptions

    def claim(self, data: Any, flagged: bool) -> Claim:
        return Claim.CERTAIN if isinstance(data, Pairs) else Claim.NONE

    def read(self, data: Any, recipe: Recipe) -> Pairs:
        if not isinstance(data, Pairs):
            raise BibridgeError(f"This needs a bibridge.Pairs as its data, not a {type(data).__name__}.")
        return data

    def reader(self, claiming: Callable[[], Task]) -> Task:
        """Any task that makes `Pairs` will do, as long as their codecs are the model's."""
        return other if isinstance(other := claiming(), PairTask) else self

    def item_scores(self, made: list[Any], true: Any, reverse: bool) -> Mapping[str, Any]:
        return {}

    def open(self, request: Request, recipe: Recipe) -> Dataset:
        return PairedItems(self, request, recipe)

    def inspect(self, data: Any, recipe: Recipe) -> Inspection:
        items = self.read(data, recipe)
        splits = _splits_of(items, _contents_of(items), recipe)
        _require_codecs(items, None)
        counts = {split: int((splits == split).sum()) for split in SPLITS}
        facts = {"splits": counts, "source": items.codecs[0], "target": items.codecs[1]}
        return Inspection(self.name, len(splits), facts)


PAIRS = PairTask()


def _named_splits(pairs: Pairs) -> np.ndarray:
    if pairs.splits is None:
        return np.zeros(len(pairs.source), np.int64)
    return split_ranks(list(pairs.splits), "the splits of the pairs", "Use those words.")


def _contents_of(pairs: Pairs) -> list[Hashable]:
    sides = map(row_contents, (pairs.source, pairs.target), (codec != "text" for codec in pairs.codecs))
    return list(zip(*sides, strict=True))


def _splits_of(pairs: Pairs, contents: list[Hashable], recipe: Recipe) -> np.ndarray:
    splits = draw_splits(_named_splits(pairs), recipe[PairSettings], contents=contents)
    if (training := int((splits == "train").sum())) < 2:
        raise BibridgeError(
            f"Only {training} of the {len(splits):,} pairs can be trained on, since the others are held out or "
            "copies of those. Give more, or hold fewer out."
        )
    return splits


def _require_codecs(pairs: Pairs, trained: Codecs | None) -> None:
    named = [CODECS[name].modality for name in pairs.codecs]
    if trained and named != (own := [codec.modality for codec in trained]):
        raise BibridgeError(
            f"This model pairs {' with '.join(own)}, and the data pairs {' with '.join(named)}."
        )

"""Which cells of two times form a pair: by clone, by optimal transport, or by both."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence

import numpy as np
import torch

from bibridge.data.batches import PairStream
from bibridge.modalities.cell.conditions import CONTROL
from bibridge.modalities.cell.times import clock
from bibridge.runtime.errors import BibridgeError
from bibridge.tasks.cells.pairing.fate_regression import FateRegression, States
from bibridge.tasks.cells.pairing.pair_streams import ClonePairs, ListedPairs, MixedPairs
from bibridge.tasks.cells.pairing.transport_plans import balanced, draw_columns, transport_pairs
from bibridge.tasks.cells.timepoints import Cells, linked_by_clone

Span = tuple[int, int]
"""Two places among the times."""

_FEWEST_CLONES_TO_GENERALISE, _FEWEST_CLONES_TO_SKIP_TIMES = 5, 20
_CLONES_FOR_HALF_THE_PAIRS = 2000
_CLONES_THAT_OUTWEIGH_THE_POPULATION = 600
_WANTED_PAIRS, _ROUNDS = 20_000, (2, 16)
_CELLS_PER_PLAN, _PARTNERS = 5000, 32
_STRAY_SHARE, _CROSSING_SHARE, _PAIRS_OF_A_BLOCK = 0.01, 0.1, 4000


class Coupling(ABC):
    """It learns from the training cells alone, and then pairs the cells of any one split."""

    description: str

    def __init__(self, timepoints: Sequence[Cells]) -> None:
        self.timepoints = timepoints

    def spans(self) -> list[Span]:
        """Each time with the next, and with later ones where enough clones link them."""
        count = len(self.timepoints)
        return [
            (start, end)
            for start in range(count)
            for end in range(start + 1, count)
            if end == start + 1 or self.training_clones((start, end)) >= _FEWEST_CLONES_TO_SKIP_TIMES
        ]

    @abstractmethod
    def pairs(self, span: Span, split: str, seed: int) -> PairStream | None:
        """None if the split has no cells that can be paired."""

    def count(self, span: Span) -> int:
        """The training pairs, without drawing them. An early cell that no clone pairs counts once."""
        return sum(len(early) for early, _ in self.groups(span, "train"))

    def cells(self, span: Span, split: str) -> tuple[Cells, Cells]:
        early, late = (self.timepoints[place] for place in span)
        return early[early.splits == split], late[late.splits == split]

    def groups(self, span: Span, split: str) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Places in `cells`, for each group that has some at both times."""
        early, late = self.cells(span, split)
        before, after = early.groups, late.groups
        if early.contexts is not None and late.contexts is not None and self._contexts_last(span):
            count = len(early.codec.context_names)
            before, after = (
                np.where((groups >= 0) & (contexts >= 0), groups * count + contexts, -1)
                for groups, contexts in ((before, early.contexts), (after, late.contexts))
            )
        for group in np.intersect1d(before[before >= 0], after):
            yield np.flatnonzero(before == group), np.flatnonzero(after == group)

    def _contexts_last(self, span: Span) -> bool:
        """Whether a cell keeps its context, as it does a drug or a dish, so that no pair may join two of them."""
        early, late = self.cells(span, "train")
        assert early.contexts is not None and late.contexts is not None
        settings, shared = early.codec.settings, np.isin(late.contexts, early.contexts)
        if settings.within == settings.context_key or not shared.any():
            return False
        if self.training_clones(span) >= _FEWEST_CLONES_TO_GENERALISE:
            links = (early.members @ late.members.T).tocoo()
            return bool((early.contexts[links.row] != late.contexts[links.col]).mean() < _CROSSING_SHARE)
        if shared.mean() < 1 - _STRAY_SHARE:
            raise BibridgeError(
                f"{(~shared).sum():,} cells of {late.codec.title} have a {settings.context_key} that none of "
                f"{early.codec.title} has, so it is unclear whether cells keep theirs. If they do, add --within "
                f"{settings.context_key}. If not, empty it for the late cells. "
                "For shared controls, use --condition-key."
            )
        return True

    def training_clones(self, span: Span) -> int:
        return len(np.unique(linked_by_clone(*self.cells(span, "train"), by_group=True)[0].members.indices))

    def masses(self, span: Span, early: Cells) -> np.ndarray | None:
        """Growth over the whole span. Between times that are no numbers, one unit passes."""
        if early.growth is None:
            return None
        numbers = clock([cells.codec.time for cells in self.timepoints])
        elapsed = span[1] - span[0] if numbers is None else abs(numbers[span[1]] - numbers[span[0]])
        logs = elapsed * np.log(early.growth.clip(min=1e-12))
        return np.exp((logs - logs.max()).clip(min=-20))


class ByClone(Coupling):
    description = "by clone"

    def pairs(self, span: Span, split: str, seed: int) -> PairStream | None:
        early, late = linked_by_clone(*self.cells(span, split), by_group=True)
        if not len(early):
            return None
        return ClonePairs(early.endpoints, late.endpoints, early.members, late.members, seed, early.contexts)

    def count(self, span: Span) -> int:
        return len(self.pairs(span, "train", 0) or ())


class ByTransport(Coupling):
    description = "by optimal transport, which assumes that cells change as little as they can"

    def training_clones(self, span: Span) -> int:
        return 0

    def pairs(self, span: Span, split: str, seed: int) -> PairStream | None:
        (early, late), random = self.cells(span, split), np.random.default_rng([seed % 2**63, *span])
        masses, pairs = self.masses(span, early), []
        rounds = int(np.clip(_WANTED_PAIRS // max(1, len(early), len(late)), *_ROUNDS))
        for sources, targets in self.groups(span, split):
            x0, x1 = early.endpoints[sources], late.endpoints[targets]
            drawn = transport_pairs(
                x0, x1, rounds if split == "train" else 2, random, None if masses is None else masses[sources]
            )
            pairs.append(np.stack([sources[drawn[0]], targets[drawn[1]]]))
        return _listed(early, late, pairs, seed)


class ByCondition(ByTransport):
    """Transport from the controls of a group to its cells under each condition, so one control has many partners."""

    description = "by optimal transport from the controls to each condition"

    def count(self, span: Span) -> int:
        return sum(len(targets) for _, targets in self.groups(span, "train"))

    def groups(self, span: Span, split: str) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        controls, treated = self.cells(span, split)
        of_group = {group: np.flatnonzero(controls.groups == group) for group in np.unique(controls.groups)}
        return ((of_group[group], own) for (_, group), own in treated.blocks().items() if group in of_group)

    def pairs(self, span: Span, split: str, seed: int) -> PairStream | None:
        (controls, treated), random = self.cells(span, split), np.random.default_rng(seed % 2**63)
        conditions, blocks = treated.codec.conditions, list(self.groups(span, split))
        assert conditions is not None and treated.contexts is not None
        if not blocks:
            return None
        ends, places = (
            np.r_[treated.endpoints, controls.endpoints],
            np.r_[treated.contexts, [CONTROL] * len(controls)],
        )
        # Controls paired with other controls teach that where nothing is known to act, a cell stays what it is.
        for group in np.unique(controls.groups[controls.groups >= 0]) if split == "train" else ():
            own = random.permutation(np.flatnonzero(controls.groups == group))[:_PAIRS_OF_A_BLOCK]
            blocks += [(own[::2], len(treated) + own[1::2])] * (len(own) > 1)
        pairs = []
        for sources, targets in blocks:
            for _ in range(np.clip(_PAIRS_OF_A_BLOCK // len(targets), *_ROUNDS) if split == "train" else 2):
                # As many controls as treated cells, so that the time does not grow with controls times conditions.
                some = random.choice(sources, min(len(sources), len(targets)), replace=False)
                drawn = transport_pairs(controls.endpoints[some], ends[targets], 1, random)
                pairs.append(np.stack([some[drawn[0]], targets[drawn[1]]]))
        return ListedPairs(
            controls.endpoints,
            ends,
            np.concatenate(pairs, 1),
            seed,
            lambda _, late: conditions.told(places[late]),
        )


class ByBoth(Coupling):
    """The clones teach a cost, and transport under that cost pairs all the cells.

    The clones' own pairs join in as there come to be too many of them to learn by heart.
    """

    description = "by what the clones teach, carried over to all cells by optimal transport"

    def __init__(self, timepoints: Sequence[Cells]) -> None:
        super().__init__(timepoints)
        self._states: dict[int, States] = {}
        self._regressions: dict[Span, FateRegression] = {}

    def count(self, span: Span) -> int:
        linked = linked_by_clone(*self.cells(span, "train"), by_group=True)[0]
        return ByClone(self.timepoints).count(span) + super().count(span) - len(linked)

    def pairs(self, span: Span, split: str, seed: int) -> PairStream | None:
        clones = self.training_clones(span)
        taught = clones >= _FEWEST_CLONES_TO_GENERALISE
        inferred = (self._inferred if taught else ByTransport(self.timepoints).pairs)(span, split, seed)
        observed = ByClone(self.timepoints).pairs(span, split, seed)
        if inferred is None or observed is None:
            return inferred
        return MixedPairs([observed, inferred], [clones, _CLONES_FOR_HALF_THE_PAIRS], seed)

    def _inferred(self, span: Span, split: str, seed: int) -> PairStream | None:
        (early, late), random = self.cells(span, split), np.random.default_rng([seed % 2**63, *span])
        regression, masses, pairs = self._regression(span), self.masses(span, early), []
        for sources, targets in self.groups(span, split):
            population = late[targets]
            states = regression.states.places(population)
            order, (present, sizes) = np.argsort(states, kind="stable"), np.unique(states, return_counts=True)
            # Given growth, the population is explained already. Otherwise the clones may overrule it.
            trust = self._trust(span)[present] * (masses is None)
            for some in np.array_split(random.permutation(sources), -(-len(sources) // _CELLS_PER_PLAN)):
                some = np.sort(some)
                shares = regression.shares(early[some], population)[:, present]
                weights = np.ones(len(some)) if masses is None else masses[some]
                weights = weights / weights.sum()
                plan = balanced(shares, weights, _margin(weights @ shares, sizes / sizes.sum(), trust))
                rows = (
                    np.arange(len(some))
                    if masses is None
                    else draw_columns(weights[None], len(some), random)[0]
                )
                drawn = draw_columns(plan[rows], _PARTNERS, random).ravel()
                partners = order[(sizes.cumsum() - sizes)[drawn] + random.integers(sizes[drawn])]
                pairs.append(np.stack([some[rows].repeat(_PARTNERS), targets[partners]]))
        return _listed(early, late, pairs, seed)

    def _trust(self, span: Span) -> np.ndarray:
        """(states,) from 0 to 1, by the number of clones that reach each."""
        states, late = (
            self._regression(span).states,
            linked_by_clone(*self.cells(span, "train"), by_group=True)[1],
        )
        reached = np.unique(np.c_[late.clones, states.places(late)], axis=0)[:, 1]
        clones = np.bincount(reached, minlength=len(states))
        return clones / (clones + _CLONES_THAT_OUTWEIGH_THE_POPULATION / len(states))

    def _regression(self, span: Span) -> FateRegression:
        """A clone that was seen on the way also counts, with what its cells there are expected to become."""
        if span in self._regressions:
            return self._regressions[span]
        (start, end), (early, late) = span, self.cells(span, "train")
        states = self._states[end] = self._states.get(end) or States.of(late)
        evidence = np.zeros((len(early), len(states)))
        for place in range(start + 1, end + 1):
            if place < end and self.training_clones((place, end)) < _FEWEST_CLONES_TO_GENERALISE:
                continue
            sources, relatives = linked_by_clone(early, self.cells((start, place), "train")[1], by_group=True)
            if not len(relatives):
                continue
            if place == end:
                outcomes, worth = np.eye(len(states))[states.places(relatives)], 1.0
            else:
                outcomes, worth = self._regression((place, end)).shares(relatives, late), 0.5
            counts = sources.members @ (relatives.members.T @ outcomes)
            evidence[np.searchsorted(early.rows, sources.rows)] += (
                worth * counts / (counts.sum(1, keepdims=True) + 1)
            )
        known = (evidence.sum(1) > 0) & np.isin(early.groups, late.groups)
        shares = evidence[known] / evidence[known].sum(1, keepdims=True)
        self._regressions[span] = FateRegression(early[known], shares, late, states)
        return self._regressions[span]


def _margin(predicted: np.ndarray, population: np.ndarray, trust: np.ndarray) -> np.ndarray:
    """The late states' masses: the population's, but redistributed as the clones say among states that they reach.

    The two differ since cells grow and die. A state without clones keeps its share of the population.
    """
    moved = trust * predicted
    return (1 - trust) * population + moved * (trust @ population) / (moved.sum() or 1)


def _listed(early: Cells, late: Cells, pairs: list[np.ndarray], seed: int) -> PairStream | None:
    if not pairs:
        return None

    def labels(places: np.ndarray, _: np.ndarray) -> torch.Tensor | None:
        return None if early.contexts is None else torch.from_numpy(early.contexts[places])

    return ListedPairs(early.endpoints, late.endpoints, np.concatenate(pairs, axis=1), seed, labels)


COUPLINGS: dict[str, type[Coupling]] = {"clones": ByClone, "ot": ByTransport, "both": ByBoth}

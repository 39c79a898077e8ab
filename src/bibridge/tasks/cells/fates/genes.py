"""The genes that go with each fate at each time, and how they change along it."""

from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from bibridge.data.anndata_writing import storable_names
from bibridge.modalities.cell.expression import Expression, Scale, layers_of
from bibridge.modalities.cell.gene_space import GeneSpace
from bibridge.runtime.console import say
from bibridge.runtime.errors import import_extra, some_of, warn
from bibridge.tasks.cells.fates import drivers
from bibridge.tasks.cells.fates.probabilities import Cohort, Fates
from bibridge.tasks.cells.fates.query import FateQuery, Placed
from bibridge.tasks.cells.fates.slots import Slots
from bibridge.tasks.cells.pairing.barcode_test import ADD_NOTHING, BarcodeVerdict

_GENES_SAID, _TRENDS_OF_A_FATE, _MOST_FATES = 5, 4, 8
_FEWEST_CELLS_OF_A_FATE = 3


class _Test(NamedTuple):
    """Among the cells of one time, since genes that merely change with time would pass otherwise."""

    correlations: Any
    """A DataFrame of var by fates, as are the `rates` of false discovery."""
    rates: Any
    null: str


@dataclass(frozen=True)
class FateGenes:
    tests: dict[str, _Test]
    """By time, from the first."""
    trends: Any
    """A DataFrame with a row for each chosen gene, time and fate."""

    @classmethod
    def of(cls, query: FateQuery, fates: Fates, targets: Placed, types: np.ndarray) -> Self | None:
        """`types` (targets, fates) are what the real late cells are. None for cells without genes."""
        if not (found := _expression(query)):
            return None
        tests, weighted = {}, []
        for cohort, places in zip(query.cohorts, query.cohort_places, strict=True):
            time, chances = cohort.trajectory.source.time, fates.probabilities[places]
            tests[time] = _test(query, cohort, *found, chances, fates.names, targets, types)
            weighted.append((time, np.asarray(cohort.sources.rows), chances))
        weighted += [(query.trajectory.target.time, targets[0], types)] * bool(len(targets[0]))
        commonest = [fates.names[fate] for fate in np.argsort(-fates.probabilities.mean(0))[:_MOST_FATES]]
        return cls(tests, _trends(*found, _chosen(list(tests.values()), commonest), weighted, fates.names))

    def slots(self) -> Slots:
        first, *later = self.tests.values()
        slots: Slots = {("uns", "fate_trends"): self.trends} if len(self.trends) else {}
        endings = storable_names(f"_{time}" for time in self.tests) if later else []
        for ending, test in zip(["", *endings], [first, first, *later], strict=False):
            slots[("varm", f"fate_correlations{ending}")] = test.correlations
            slots[("varm", f"fate_fdr{ending}")] = test.rates
            slots[("uns", f"fate_fdr_null{ending}")] = test.null
        return slots


def _expression(query: FateQuery) -> tuple[Expression, Scale] | None:
    adata, codec, reading = query.adata, query.trajectory.source, query.reading
    # The genes of .raw are not those of var, where the result belongs.
    wanted = (reading["layer"], codec.settings.layer, "X", *adata.layers)
    if not adata.n_vars or not (
        layer := next((k for k in wanted if k != "raw" and k in layers_of(adata)), None)
    ):
        return None
    expression = Expression.of(adata, layer, genes_only=True)
    is_other = (
        isinstance(codec.space, GeneSpace)
        and codec.space.expression_of(adata, reading["layer"]).name != expression.name
    )
    if reading["expression"] == "auto" or is_other:
        return expression, expression.detect_scale(np.sort(query.rows))
    return expression, reading["expression"]


def _test(
    query: FateQuery,
    cohort: Cohort,
    expression: Expression,
    scale: Scale,
    chances: np.ndarray,
    names: list[str],
    targets: Placed,
    types: np.ndarray,
) -> _Test:
    rows, title = np.asarray(cohort.sources.rows), cohort.trajectory.source.title
    correlations, pairing = (
        drivers.gene_correlations(expression, scale, rows, chances),
        query.clone_pairing(rows, targets[0]),
    )
    verdict = BarcodeVerdict.of(pairing, cohort.sources.endpoints.numpy(), targets[1])
    verdicts = (str(cohort.trajectory.model.history.get("barcodes")), str(verdict))
    if barcodes := next((each for each in verdicts if each.startswith(ADD_NOTHING)), None):
        null, rates = f"The barcodes {barcodes}", np.where(np.isnan(correlations), np.nan, 1.0)
        warn(f"{null}, so no gene is named at {title}, and no clone supports these fates. Check --clone-key.")
    elif verdict:
        null = f"Genes are tested on the observed fates of {len(pairing):,} clones, against shuffled clones"
        rates = drivers.fdr_by_clones(expression, scale, rows, pairing, types)
    else:
        null = "Genes are tested on the predicted fates, against the bulk of genes, as no clones can confirm them"
        rates = drivers.fdr_by_cells(correlations, len(rows))

    tables = np.full((2, query.adata.n_vars, len(names)), np.nan)
    tables[:, expression.is_gene] = correlations, rates
    frames = [
        import_extra("pandas", "cells").DataFrame(table, query.adata.var_names, names) for table in tables
    ]
    if not barcodes:
        say(f"At {title}: {null}. The false discovery rate is {drivers.FDR:.0%}.")
        genes_of_fates = drivers.top_genes(frames[0], frames[1], _GENES_SAID)
        for fate, genes in genes_of_fates.items():
            if genes:
                say(f"Genes that go with {fate}: {', '.join(map(str, genes))}.")
        if without := [fate for fate, genes in genes_of_fates.items() if not genes]:
            say(f"No gene passes for {some_of(without, 20)}.")
    return _Test(frames[0], frames[1], null)


def _chosen(tests: list[_Test], fates: list[str]) -> list[tuple[str, int, bool]]:
    """A fate, the place in var of a gene that goes with it at some time, and whether that passed its test."""
    chosen = []
    for fate in fates:
        correlations = np.array([test.correlations[fate] for test in tests])
        passes = np.array([test.rates[fate] for test in tests]) <= drivers.FDR
        scores = np.where(correlations > 0, correlations + passes, 0).max(0)
        best = np.argsort(-scores, kind="stable")[:_TRENDS_OF_A_FATE]
        chosen += [(fate, int(gene), bool(scores[gene] > 1)) for gene in best if scores[gene] > 0]
    return chosen


def _trends(
    expression: Expression,
    scale: Scale,
    chosen: list[tuple[str, int, bool]],
    weighted: list[tuple[str, np.ndarray, np.ndarray]],
    names: list[str],
) -> Any:
    """Means of the real cells of each time, each weighted by its probability of the fate, as in CellRank."""
    genes, records = (expression.is_gene.cumsum() - 1)[[gene for _, gene, _ in chosen]], []
    for time, rows, weights in weighted if chosen else ():
        means, errors = drivers.weighted_means(expression, scale, rows, weights, genes)
        records += [
            (driven, expression.genes[genes[n]], passes, name, time, means[n, fate], errors[n, fate])
            for n, (driven, _, passes) in enumerate(chosen)
            for fate, name in enumerate(names)
            if weights[:, fate].sum() >= _FEWEST_CELLS_OF_A_FATE
        ]
    columns = ["chosen_for", "gene", "passes", "fate", "time", "mean", "standard_error"]
    return import_extra("pandas", "cells").DataFrame(records, columns=columns).rename(index=str)

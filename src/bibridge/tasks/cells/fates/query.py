"""A user's cells whose fates are asked for: which are followed, how their genes are read, and what was seen of them."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from bibridge.modalities.cell.codec import CellCodec, codecs_in_time
from bibridge.modalities.cell.gene_space import GeneSpace
from bibridge.modalities.cell.obs import read_categories, read_labels
from bibridge.runtime.errors import BibridgeError, import_extra, refusal, some_of, warn
from bibridge.tasks.cells.fates.probabilities import Cohort
from bibridge.tasks.cells.pairing.barcode_test import ClonePairing
from bibridge.tasks.cells.pairing.clones import first_clones, read_clones
from bibridge.tasks.cells.sources import distances_from_training, read_sources
from bibridge.tasks.cells.trajectories import Trajectory

Placed = tuple[np.ndarray, np.ndarray]
"""Rows of obs, and their endpoints."""


@dataclass(frozen=True)
class FateQuery:
    adata: Any
    cohorts: list[Cohort]
    """The furthest from the target comes first."""
    reading: dict[str, Any]
    """For `CellCodec.store`, so that every use of the matrix reads it alike."""
    distances: np.ndarray
    """From the training cells, for each of `rows`."""

    @classmethod
    def of(
        cls,
        adata: Any,
        trajectory: Trajectory,
        every_time: bool,
        expression: str = "auto",
        layer: str | None = None,
    ) -> Self:
        """With `every_time`, the cells of the model's times along the way set out too."""
        trajectories, space = (
            _present(adata, trajectory) if every_time else [trajectory],
            trajectory.source.space,
        )
        if expression == "auto" and isinstance(space, GeneSpace) and adata.n_obs:
            codec = trajectories[0].source
            rows = codec.rows_in(adata) if codec.time_key in adata.obs else np.arange(adata.n_obs)
            expression = space.judge_scale(space.expression_of(adata, layer), rows)
        reading = {"expression": expression, "layer": layer}
        cohorts = [Cohort(each, read_sources(each.source, adata, **reading)) for each in trajectories]
        if not len(cohorts[0].sources.endpoints):
            raise BibridgeError("There are no cells to give fates to. Check how they were selected.")
        distances = [distances_from_training(way.source, adata, cells, reading) for way, cells in cohorts]
        query = cls(adata, cohorts, reading, np.concatenate(distances))
        query._warn_of_unknown_types()
        return query

    @property
    def trajectory(self) -> Trajectory:
        return self.cohorts[0].trajectory

    @cached_property
    def rows(self) -> np.ndarray:
        """In obs, of the cells that set out."""
        return np.concatenate([np.asarray(sources.rows) for _, sources in self.cohorts])

    @cached_property
    def endpoints(self) -> np.ndarray:
        return np.concatenate([sources.endpoints.numpy() for _, sources in self.cohorts])

    @cached_property
    def target_rows(self) -> np.ndarray:
        """Of the real cells of the time that is reached. There may be none."""
        return np.setdiff1d(_rows_of(self.trajectory.target, self.adata), self.rows)

    @cached_property
    def target_labels(self) -> np.ndarray:
        """Places in the target codec's `label_names`, more for a type that it lacks, and -1 for none."""
        return self._target_types[0]

    @property
    def cohort_places(self) -> list[slice]:
        """Of each cohort, in `rows`."""
        ends = np.cumsum([len(sources.endpoints) for _, sources in self.cohorts]).tolist()
        return [slice(start, stop) for start, stop in zip([0, *ends], ends, strict=False)]

    def frame(self, values: np.ndarray, columns: list[str]) -> Any:
        """A DataFrame with a row for every cell, NaN but in `rows`."""
        whole = np.full((self.adata.n_obs, len(columns)), np.nan)
        whole[self.rows] = values
        return import_extra("pandas", "cells").DataFrame(whole, self.adata.obs_names, columns)

    def encoded(self, rows: np.ndarray, which: str) -> tuple[np.ndarray, np.ndarray]:
        """`rows` and their endpoints, or no rows if they cannot be read, since the fates do not need them."""
        try:
            return rows, self.trajectory.source.store(self.adata, rows, **self.reading)
        except BibridgeError as error:
            warn(f"The cells of {which} are left out of the transitions and lineages. {error}")
            return rows[:0], self.endpoints[:0]

    def clone_pairing(self, early: np.ndarray, late: np.ndarray) -> ClonePairing:
        """Of those rows. It is empty unless the model learned from barcodes and these cells have them."""
        adata, settings = self.adata, self.trajectory.source.settings
        clones, groups = np.full(adata.n_obs, -1), np.zeros(adata.n_obs, np.int64)
        key = settings.clone_key
        if key and settings.coupling != "ot" and (key in adata.obs or key in adata.obsm):
            clones = first_clones(read_clones(adata, key, settings.giant_clones == "drop").members)
        if settings.within and settings.within in adata.obs:
            groups = read_categories(adata, settings.within, "--within").ids
        return ClonePairing.of((clones[early], clones[late]), (groups[early], groups[late]))

    @cached_property
    def _target_types(self) -> tuple[np.ndarray, list[str]]:
        codec = self.trajectory.target
        if not (codec.label_key and codec.label_names and codec.label_key in self.adata.obs):
            return np.full(len(self.target_rows), -1), []
        read = read_labels if codec.settings.tidy else read_categories
        return read(self.adata, codec.label_key, "--label-key").of(self.target_rows, codec.label_names)

    def _warn_of_unknown_types(self) -> None:
        codec, (ids, names) = self.trajectory.target, self._target_types
        if unknown := names[len(codec.label_names) :]:
            warn(
                f"The model saw no {some_of(unknown, 12)} at {codec.title}, so it cannot name them, though "
                f"{(ids >= len(codec.label_names)).sum():,} of these cells are. To have them, train it again on these."
            )


def _present(adata: Any, trajectory: Trajectory) -> list[Trajectory]:
    """To the same end, from each of the model's times on the way that the cells have."""
    if trajectory.told is not None:
        return [trajectory]
    sign = 1 if trajectory.start < trajectory.end else -1
    codecs = list(enumerate(codecs_in_time(trajectory.model.codecs)))
    trajectories = [
        replace(trajectory, start=place, source=codec)
        for place, codec in codecs[::sign]
        if sign * place < sign * trajectory.end and len(_rows_of(codec, adata))
    ]
    return trajectories or [trajectory]


def _rows_of(codec: CellCodec, adata: Any) -> np.ndarray:
    return np.arange(0) if refusal(lambda: codec.rows_in(adata)) else codec.rows_in(adata)

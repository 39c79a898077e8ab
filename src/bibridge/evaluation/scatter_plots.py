"""Showing real and generated endpoints on a plane."""

from collections.abc import Mapping, Sequence

import numpy as np

from bibridge.data.projection import Projection
from bibridge.evaluation.results import Result
from bibridge.evaluation.score_plots import cloud_panels

_MOST_POINTS_SHOWN = 1500


class Plane:
    """Where one side is drawn: its own axes, or the first two principal axes of its training rows."""

    def __init__(self, title: str, train: np.ndarray, real: np.ndarray) -> None:
        self._projection = None
        if train.shape[1] > 2:
            values = train.astype(np.float64)
            self._projection = Projection.standardising(values, each_column=False).reduced(values, 2)
            title += ", on two principal axes"
        self.title, self.real = title, np.array(self.place(real))

    def place(self, points: np.ndarray) -> list[list[float]]:
        """Some of the points. One axis alone is spread out at random on the second."""
        random = np.random.default_rng(0)
        points = points[random.permutation(len(points))[:_MOST_POINTS_SHOWN]].astype(np.float64)
        places = points if self._projection is None else self._projection.encode(points)
        return np.c_[places, random.random(len(places))][:, :2].round(3).tolist()


def cloud_plots(planes: Mapping[str, Plane], results: Sequence[Result]) -> dict[str, list[bytes]]:
    """By title. `planes` go by the key of the points in a result's examples."""
    plots = {}
    for key, plane in planes.items():
        if clouds := {each.name: np.array(each.examples[key]) for each in results if key in each.examples}:
            plots[plane.title] = cloud_panels(plane.real, clouds)
    return plots

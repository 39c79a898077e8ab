"""Ridge regression: the baseline that a model of two tables has to beat."""

from dataclasses import dataclass

import numpy as np

from bibridge.evaluation.regression_scores import squared_errors

_PENALTIES_PER_ROW = np.logspace(-6, 3, 37)
_FOLDS = 5

Rows = tuple[np.ndarray, np.ndarray]
"""Inputs and outputs."""


@dataclass(frozen=True)
class Ridge:
    weights: np.ndarray
    intercept: np.ndarray
    penalty: float

    def predict(self, inputs: np.ndarray) -> np.ndarray:
        return inputs @ self.weights + self.intercept


def fit_ridges(train: Rows, penalties: np.ndarray) -> list[Ridge]:
    """Each minimises the sum of squared errors plus its penalty times the sum of squared weights."""
    input_mean, output_mean = (side.mean(0, dtype=np.float64) for side in train)
    inputs = train[0] - input_mean
    sizes, axes = np.linalg.eigh(inputs.T @ inputs)
    moments = axes.T @ (inputs.T @ (train[1] - output_mean))
    weights = (axes @ (moments / (sizes[:, None] + penalty)) for penalty in penalties)
    return [
        Ridge(each, output_mean - input_mean @ each, float(penalty))
        for each, penalty in zip(weights, penalties, strict=True)
    ]


def tuned_ridge(train: Rows, validation: Rows) -> Ridge:
    """Fitted on `train`. Without validation rows, every fifth training row chooses the penalty."""
    penalties, tried_on = _PENALTIES_PER_ROW * len(train[0]), train
    if not len(validation[0]):
        apart = np.arange(len(train[0])) % _FOLDS == 0
        tried_on, validation = (train[0][~apart], train[1][~apart]), (train[0][apart], train[1][apart])
    errors = [
        squared_errors(ridge.predict(validation[0]), validation[1]).mean()
        for ridge in fit_ridges(tried_on, penalties)
    ]
    return fit_ridges(train, penalties[[np.argmin(errors)]])[0]

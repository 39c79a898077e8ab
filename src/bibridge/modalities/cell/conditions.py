"""The conditions of a screen, and what the network is told of each."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from bibridge.data.matrices import digest
from bibridge.data.ten_x import read_named_rows
from bibridge.modalities.table.ids import as_texts
from bibridge.runtime.errors import BibridgeError, first_line, import_extra, some_of

CONTROL = -1
"""Its place among the conditions."""
_FLAG = "--condition-features"
_SPAN_OF_A_DOSE = 30


@dataclass(frozen=True)
class Conditions:
    names: list[str]
    """Those that were trained on, and then those that are only described. The control is not among them."""
    seen: list[str]
    """A digest of each condition and group that was trained on."""
    columns: list[str] | None = None
    features: np.ndarray | None = None
    """(names, columns), as the user gave them."""
    floors: np.ndarray | None = None
    """(columns,): the least dose, for a column that is read on a log scale, and otherwise 0."""
    scales: np.ndarray | None = None
    """(columns,): 0 where all that were trained on are 0, so that nothing was learned of the column."""
    signed: bool = False
    """Whether some features are negative. 0 is then a middling condition, so one more number marks the control."""

    @classmethod
    def fit(cls, names: list[str], control: str, frame: Any | None) -> Self:
        """`frame` is from `read_features`."""
        if frame is None:
            return cls(names, [])
        places = [find(list(frame.index), name) for name in names]
        if lacking := [name for name, place in zip(names, places, strict=True) if place is None]:
            raise BibridgeError(
                f"{_FLAG} has no row for {some_of(lacking, 12)}. Its rows are named {some_of(frame.index)}."
            )
        values = frame.to_numpy()[places]
        _, first, copies = np.unique(values, axis=0, return_index=True, return_inverse=True)
        if alike := [
            f"{names[one]} and {names[n]}" for n, one in enumerate(first[copies.ravel()]) if one != n
        ]:
            raise BibridgeError(
                f"{_FLAG} has the same numbers for {some_of(alike)}, so the model could not tell them apart. "
                "Add a column that does, or give them one name."
            )
        least = np.where(values > 0, values, np.inf).min(0)
        floors = np.where((values.min(0) >= 0) & (values.max(0) >= _SPAN_OF_A_DOSE * least), least, 0.0)
        logged = _on_their_scales(values, floors)
        largest = np.abs(logged).max(0)
        scales = np.divide(1, largest, out=np.zeros_like(largest), where=largest > 0)
        scales /= np.sqrt(np.square(logged * scales).sum(1).mean()) or 1
        # Unless zeros stand for the control and for it alone, a further number must say "treated".
        of_control = find(list(frame.index), control)
        is_shifted = of_control is not None and frame.iloc[of_control].any()
        signed = bool((values < 0).any() or is_shifted or not values.any(1).all())
        return cls(names, [], list(frame.columns), values, floors, scales, signed).describing(frame, control)

    @property
    def width(self) -> int:
        return self.told(np.array([CONTROL])).shape[1]

    def describing(self, frame: Any, control: str) -> Self:
        """With the further conditions that `frame` has."""
        if self.columns is None or self.features is None:
            raise BibridgeError(
                f"This model was trained without {_FLAG}, so it cannot read any. Train it with them."
            )
        if set(frame.columns) != set(self.columns):
            raise BibridgeError(
                f"The model's conditions have the features {some_of(self.columns, 30)}, and these have "
                f"{some_of(frame.columns, 30)}. Give the same ones."
            )
        for name, row in zip(frame.index, frame[self.columns].to_numpy(), strict=True):
            place = find(self.names, name)
            if place is not None and not np.allclose(row, self.features[place], rtol=1e-5, atol=0):
                raise BibridgeError(
                    f"The model knows {name} by other numbers than {_FLAG} gives. Give these a new name."
                )
        new = frame.loc[[find([*self.names, control], name) is None for name in frame.index], self.columns]
        return replace(self, names=[*self.names, *new.index], features=np.r_[self.features, new.to_numpy()])

    def choosing(self, wanted: Any, control: str) -> tuple[Self, int]:
        """The place of a condition that a user asks for, by its name or by its features."""
        if isinstance(wanted, Mapping) or np.ndim(wanted):
            return self._with_numbers(wanted, control)
        (name,) = as_texts([wanted])
        if (place := find(self.names, name)) is not None:
            self._require_learned(place)
            return self, place
        if find([control], name) is not None:
            raise BibridgeError(
                f"{name} is the control. To lead to it, give --to a condition, and add --reverse."
            )
        if self.columns is None:
            cure = f"To predict another, train with {_FLAG}."
        elif len(self.columns) == 1 and _number(name) is not None:
            return self._with_numbers([_number(name)], control)
        else:
            cure = f"For another, give `to` its {some_of(self.columns)}, or add its row to {_FLAG}."
        raise BibridgeError(
            f"The model has no condition {name!r}. It knows: {some_of(self.names, 200)}. {cure}"
        )

    def told(self, places: np.ndarray) -> Tensor:
        """(B,) -> (B, width) float32: each one's features, or else a one-hot of its name. The control's are 0."""
        if self.features is None or self.floors is None:
            return torch.from_numpy(places[:, None] == np.arange(len(self.names))).float()
        values = _on_their_scales(self.features[places], self.floors) * self.scales
        if self.signed:
            values = np.c_[values, np.ones(len(places))]
        return torch.from_numpy(values * (places != CONTROL)[:, None]).float()

    def _with_numbers(self, wanted: Any, control: str) -> tuple[Self, int]:
        if self.columns is None:
            raise BibridgeError(f"Give `to` the name of one condition: {some_of(self.names, 200)}.")
        if not hasattr(wanted, "keys"):
            if np.size(wanted) != len(self.columns):
                raise BibridgeError(
                    f"Give `to` one name, or a number for each of {some_of(self.columns, 30)}."
                )
            wanted = dict(zip(self.columns, np.ravel(wanted), strict=True))
        name = ", ".join(f"{key}={value}" for key, value in dict(wanted).items() if value) or "all features 0"
        extended = self.describing(read_features({name: dict(wanted)}), control)
        return extended.choosing(name, control)

    def _require_learned(self, place: int) -> None:
        if self.features is None or self.columns is None or self.floors is None:
            return
        unknown = (self.features[place] != 0) & (self.scales == 0) | (self.features[place] < 0) & (
            self.floors > 0
        )
        if unknown.any():
            raise BibridgeError(
                f"{self.names[place]} has values of {some_of(np.array(self.columns)[unknown])} unlike any in "
                "training, so the model cannot say what they do. Train on cells that have them."
            )

    def state(self) -> dict[str, Any]:
        return {
            key: value.tolist() if isinstance(value, np.ndarray) else value
            for key, value in vars(self).items()
        }

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        arrays: dict[str, Any] = {
            key: np.array(state[key]) for key in ("features", "floors", "scales") if state[key] is not None
        }
        return cls(**state | arrays)


def block_key(condition: str, group: str) -> str:
    """For `Conditions.seen`, which must not name donors."""
    return digest([condition, group])[:10]


def find(names: Sequence[str], wanted: str) -> int | None:
    """Doses are often the names, and 0.5 is then also 0.50."""
    if wanted in names:
        return names.index(wanted)
    number = _number(wanted)
    return (
        None if number is None else next((n for n, name in enumerate(names) if _number(name) == number), None)
    )


def read_features(given: Any) -> Any:
    """A DataFrame of floats by condition, from one, a Series, a mapping, or a table whose first column names them."""
    pandas = import_extra("pandas", "cells")
    try:
        if isinstance(given, str | Path):
            frame = read_named_rows(Path(given).expanduser())
        elif isinstance(given, Mapping):
            frame = pandas.DataFrame.from_dict(dict(given), orient="index")
        else:
            frame = pandas.DataFrame(given)
        is_numbered = isinstance(frame.index, pandas.RangeIndex) and frame.shape[1] > 1
        if is_numbered and not pandas.api.types.is_numeric_dtype(frame.iloc[:, 0]):
            frame = frame.set_index(frame.columns[0])
        frame = pandas.DataFrame(frame.to_numpy(float), as_texts(frame.index), as_texts(frame.columns))
    except BibridgeError:
        raise
    except (TypeError, ValueError) as error:
        raise BibridgeError(
            f"{_FLAG} needs a row of numbers for each condition ({first_line(error)})."
        ) from error
    if len(repeated := frame.index[frame.index.duplicated()]):
        raise BibridgeError(f"{_FLAG} has several rows for {some_of(repeated.unique())}. Keep one of each.")
    if len(gaps := frame.index[~np.isfinite(frame).all(axis=1)]) or not frame.size:
        raise BibridgeError(
            f"{_FLAG} lacks a number for {some_of(gaps) or 'every condition'}. Write 0 for none."
        )
    return frame


def _on_their_scales(values: np.ndarray, floors: np.ndarray) -> np.ndarray:
    return np.where(floors > 0, np.log1p(values.clip(min=0) / np.where(floors > 0, floors, 1)), values)


def _number(text: str) -> float | None:
    try:
        return number if np.isfinite(number := float(text)) else None
    except ValueError:
        return None

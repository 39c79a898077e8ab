"""One shard of an encoded store: a folder of .npy arrays that is written whole or not at all."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path

import numpy as np

from bibridge.data.shuffled_shards import RowReader
from bibridge.data.sources import SPLITS, Skip, Split
from bibridge.runtime.errors import BibridgeError, first_line
from bibridge.runtime.files import atomic

X1_OF_PAIR = "image_of_pair"
"""The array of each pair's row in x1, which several pairs may share."""


@dataclass(frozen=True)
class ShardSummary:
    pairs: dict[str, int]
    """By split. The pair arrays hold the splits in the order of SPLITS."""
    cut_captions: int = 0
    skipped: dict[str, int] = field(default_factory=dict)
    last: bool = False
    """Whether its part of the data ends here."""

    def rows_of(self, split: Split) -> range:
        start = sum(self.pairs[earlier] for earlier in SPLITS[: SPLITS.index(split)])
        return range(start, start + self.pairs[split])


@dataclass(frozen=True)
class ShardRows:
    """Some pairs of a shard, as a `Shard` of the stream."""

    folder: Path
    rows: range | np.ndarray
    with_features: bool
    encoded: tuple[str, ...] = ()
    """The sides that have an encoder."""

    def __len__(self) -> int:
        return len(self.rows)

    def open(self) -> RowReader:
        names = ("x0", "x1", X1_OF_PAIR, *(("features", "feature_of_image") * self.with_features))
        names += tuple(f"{side}_features" for side in self.encoded)
        arrays = {name: np.asarray(array) for name, array in map_arrays(self.folder, names).items()}

        def read(places: np.ndarray) -> dict[str, np.ndarray]:
            rows = places + self.rows.start if isinstance(self.rows, range) else self.rows[places]
            images = arrays[X1_OF_PAIR][rows]
            columns = {"x0": arrays["x0"][rows], "x1": arrays["x1"][images]}
            for side in self.encoded:
                columns[f"{side}_features"] = arrays[f"{side}_features"][rows if side == "x0" else images]
            if self.with_features:
                feature_rows = arrays["feature_of_image"][images]
                columns |= feature_columns(arrays["features"], feature_rows, feature_rows >= 0)
            return columns

        return read


def feature_columns(stored: np.ndarray, rows: np.ndarray, present: np.ndarray) -> dict[str, np.ndarray]:
    features = np.zeros((len(rows), *stored.shape[1:]), stored.dtype)
    features[present] = stored[rows[present]]
    return {"features": features, "has_features": present}


def write_shard(
    folder: Path, arrays: dict[str, np.ndarray], summary: ShardSummary, skips: list[Skip]
) -> None:
    with atomic(folder) as scratch:
        scratch.mkdir()
        for name, array in arrays.items():
            np.save(scratch / f"{name}.npy", array, allow_pickle=False)
        (scratch / "skipped.jsonl").write_text("".join(json.dumps(asdict(skip)) + "\n" for skip in skips))
        (scratch / "shard.json").write_text(json.dumps(asdict(summary)))


def read_summary(folder: Path) -> ShardSummary:
    try:
        return ShardSummary(**json.loads((folder / "shard.json").read_text()))
    except (OSError, ValueError, TypeError) as error:
        raise _damaged(folder, error) from error


def read_skips(folder: Path) -> list[Skip]:
    try:
        return [Skip(**json.loads(line)) for line in (folder / "skipped.jsonl").read_text().splitlines()]
    except (OSError, ValueError, TypeError) as error:
        raise _damaged(folder, error) from error


def map_arrays(folder: Path, names: tuple[str, ...]) -> dict[str, np.ndarray]:
    try:
        return {name: np.load(folder / f"{name}.npy", mmap_mode="r", allow_pickle=False) for name in names}
    except (OSError, ValueError, EOFError) as error:
        raise _damaged(folder, error) from error


def _damaged(folder: Path, error: Exception) -> BibridgeError:
    return BibridgeError(
        f"The shard {folder} is missing or damaged ({first_line(error)}). "
        "Delete that folder and run the command that made the store again."
    )

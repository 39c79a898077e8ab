"""One shard of an encoded store: a folder of .npy arrays that is written whole or not at all.

The arrays whose names begin with x0 have a row for each pair, in the order of the splits. The others have a row for
each entry, which several pairs may share. Items of varying shape lie end to end, beside an array NAME_shapes.
"""

import json
import mmap
import shutil
import tempfile
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import IO

import numpy as np

from bibridge.data.shuffling import RowReader
from bibridge.data.sources import SPLITS, Skip, Split
from bibridge.runtime.errors import BibridgeError, first_line
from bibridge.runtime.files import atomic

X1_OF_PAIR = "image_of_pair"
"""The array of each pair's entry."""
SKIPPED_FILE = "skipped.jsonl"


@dataclass(frozen=True)
class Encoded:
    """A few entries, as their codecs store them."""

    splits: Sequence[Split]
    arrays: dict[str, np.ndarray | list[np.ndarray]]
    """A list holds items of varying shape. `features` has a row for each entry that `has_features` marks."""
    skips: Sequence[Skip] = ()
    pairs: Sequence[int] | int = 1
    """How many each entry gives."""
    cut_captions: int = 0


@dataclass(frozen=True)
class ShardSummary:
    pairs: dict[str, int]
    """By split."""
    cut_captions: int = 0
    skipped: dict[str, int] = field(default_factory=dict)
    last: bool = False
    """Whether its part of the data ends here."""

    def rows_of(self, split: Split) -> range:
        start = sum(self.pairs[earlier] for earlier in SPLITS[: SPLITS.index(split)])
        return range(start, start + self.pairs[split])


class StoredArray:
    """It is mapped anew for each reading, since pages that stay mapped would count as the run's memory."""

    def __init__(self, folder: Path, name: str) -> None:
        self._path = folder / f"{name}.npy"
        try:
            mapped = np.load(self._path, mmap_mode="r", allow_pickle=False)
        except (OSError, ValueError, EOFError) as error:
            raise _damaged(folder, error) from error
        self.shape, self._dtype, self._offset = mapped.shape, mapped.dtype, mapped.offset

    def mapped(self) -> np.ndarray:
        with self._path.open("rb", buffering=0) as file:
            pages = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        return np.ndarray(self.shape, self._dtype, pages, self._offset)


@dataclass(frozen=True)
class ShardRows:
    """Some pairs of a shard, as a `Shard` of the stream."""

    folder: Path
    rows: range
    left_out: Sequence[int] = ()
    """Places among the `rows`."""
    with_features: bool = False
    encoded: tuple[str, ...] = ()
    """The sides that have an encoder."""

    def __len__(self) -> int:
        return len(self.rows) - len(self.left_out)

    def open(self) -> RowReader:
        names = ["x0", "x1", *(f"{side}_features" for side in self.encoded)]
        arrays = {name: StoredArray(self.folder, name) for name in names}
        features = self.with_features and StoredArray(self.folder, "features")
        feature_of_image = features and read_array(self.folder, "feature_of_image")
        rows, entries = self._rows_and_entries()

        def read(places: np.ndarray) -> dict[str, np.ndarray]:
            columns = {
                name: array.mapped()[(rows if name.startswith("x0") else entries)[places]]
                for name, array in arrays.items()
            }
            if isinstance(features, StoredArray):
                own = np.asarray(feature_of_image)[entries[places]]
                columns |= feature_columns(features.mapped(), own, own >= 0)
            return columns

        return read

    def open_items(self) -> Callable[[int], list[np.ndarray]]:
        """From a place to its two items of varying shape, of which only the parts that are used are read."""
        sides = []
        for name, rows in zip(("x0", "x1"), self._rows_and_entries(), strict=True):
            shapes = read_array(self.folder, f"{name}_shapes")
            starts = np.cumsum(shapes.prod(1)) - shapes.prod(1)
            sides.append((StoredArray(self.folder, name), starts[rows], shapes[rows]))
        return lambda place: [
            array.mapped().ravel()[starts[place] :][: shapes[place].prod()].reshape(shapes[place])
            for array, starts, shapes in sides
        ]

    def _rows_and_entries(self) -> tuple[np.ndarray, np.ndarray]:
        rows = np.delete(np.arange(self.rows.start, self.rows.stop, dtype=np.int32), list(self.left_out))
        return rows, read_array(self.folder, X1_OF_PAIR)[rows]


def feature_columns(stored: np.ndarray, rows: np.ndarray, present: np.ndarray) -> dict[str, np.ndarray]:
    features = np.zeros((len(rows), *stored.shape[1:]), stored.dtype)
    features[present] = stored[rows[present]]
    return {"features": features, "has_features": present}


def write_shard(folder: Path, passes: Iterable[Encoded], is_last: Callable[[], bool]) -> None:
    """Only one of the `passes` is in memory at a time."""
    pairs, skips, cut, entries = np.zeros(len(SPLITS), int), list[Skip](), 0, 0
    with atomic(folder) as scratch, ExitStack() as stack:
        scratch.mkdir()
        spool = _Spool(lambda: stack.enter_context(tempfile.TemporaryFile(dir=scratch)))
        for some in passes:
            skips, cut = [*skips, *some.skips], cut + some.cut_captions
            if not some.splits:
                continue
            ranks = np.repeat([SPLITS.index(split) for split in some.splits], some.pairs)
            own = np.arange(entries, entries := entries + len(some.splits), dtype=np.int32)
            pairs += np.bincount(ranks, minlength=len(SPLITS))
            for name, rows in (some.arrays | {X1_OF_PAIR: own.repeat(some.pairs)}).items():
                spool.add(name, rows, ranks if name.startswith("x0") or name == X1_OF_PAIR else None)
        spool.save(scratch)
        if (marks := scratch / "has_features.npy").exists():
            has_features = np.load(marks)
            rows = np.where(has_features, has_features.cumsum() - 1, -1)
            np.save(scratch / "feature_of_image.npy", rows.astype(np.int32))
            marks.unlink()
        counts = dict(zip(SPLITS, pairs.tolist(), strict=True))
        summary = ShardSummary(counts, cut, dict(Counter(skip.reason for skip in skips)), is_last())
        (scratch / SKIPPED_FILE).write_text("".join(json.dumps(asdict(skip)) + "\n" for skip in skips))
        (scratch / "shard.json").write_text(json.dumps(asdict(summary)))


class _Spool:
    """Arrays that grow on the disk, with their rows sorted by rank."""

    def __init__(self, new_file: Callable[[], IO[bytes]]) -> None:
        self._new_file, self._lengths = new_file, Counter[str]()
        self._files: dict[tuple[str, int], IO[bytes]] = {}
        self._forms: dict[str, np.ndarray] = {}

    def add(self, name: str, rows: np.ndarray | list[np.ndarray], ranks: np.ndarray | None) -> None:
        if isinstance(rows, list):
            self.add(f"{name}_shapes", np.array([item.shape for item in rows], np.int64), ranks)
            for place, item in enumerate(rows):
                self._append(name, 0 if ranks is None else ranks[place], item.ravel())
        elif ranks is None:
            self._append(name, 0, rows)
        else:
            for rank in np.unique(ranks):
                self._append(name, rank, rows[ranks == rank])

    def save(self, folder: Path) -> None:
        for name, form in self._forms.items():
            shape = self._lengths[name], *form.shape[1:]
            header = np.lib.format.header_data_from_array_1_0(form) | {"shape": shape}
            with (folder / f"{name}.npy").open("wb") as file:
                np.lib.format.write_array_header_1_0(file, header)
                for key in sorted(key for key in self._files if key[0] == name):
                    with self._files[key] as piece:
                        piece.seek(0)
                        shutil.copyfileobj(piece, file)

    def _append(self, name: str, rank: int, rows: np.ndarray) -> None:
        form = self._forms.setdefault(name, np.empty((0, *rows.shape[1:]), rows.dtype))
        if rows.shape[1:] != form.shape[1:] or not np.can_cast(rows.dtype, form.dtype, "same_kind"):
            raise BibridgeError(
                f"A codec stored some items as {form.dtype} {form.shape[1:]} and others as {rows.dtype} "
                f"{rows.shape[1:]}. It must give all one shape and type."
            )
        if (name, rank) not in self._files:
            self._files[name, rank] = self._new_file()
        self._files[name, rank].write(np.ascontiguousarray(rows, form.dtype).ravel().data)
        self._lengths[name] += len(rows)


def read_array(folder: Path, name: str) -> np.ndarray:
    return np.array(StoredArray(folder, name).mapped())


def read_summary(folder: Path) -> ShardSummary:
    try:
        return ShardSummary(**json.loads((folder / "shard.json").read_text()))
    except (OSError, ValueError, TypeError) as error:
        raise _damaged(folder, error) from error


def read_skips(folder: Path) -> list[Skip]:
    try:
        return [Skip(**json.loads(line)) for line in (folder / SKIPPED_FILE).read_text().splitlines()]
    except (OSError, ValueError, TypeError) as error:
        raise _damaged(folder, error) from error


def _damaged(folder: Path, error: Exception) -> BibridgeError:
    return BibridgeError(
        f"The shard {folder} is missing or damaged ({first_line(error)}). "
        "Delete that folder and run the command that made the store again."
    )

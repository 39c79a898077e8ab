"""Holding rows out so that no copy of them is trained on, and noticing when a model has seen them after all."""

import hashlib
from collections import Counter
from collections.abc import Iterator

import numpy as np

from bibridge.data.holding_out import draw_splits, split_ranks
from bibridge.data.matrices import Matrix, row_blocks
from bibridge.data.sources import chunks
from bibridge.modalities.table.numeric_table import NumericTable
from bibridge.modalities.table.settings import TableSettings

_SKETCH_BYTES = 128
_SURE = 4.5
"""Standard deviations. Chance passes it three times in a million."""
_NOISE = 16
"""With it, one pair moves a sketch by at most two deviations, however few the others are."""


def pair_digests(source: NumericTable, target: NumericTable) -> list[bytes | None]:
    """Equal for copies of a pair. A pair that recurs by nature, as one of a few levels does, has None.

    Holding out all rows of such a pair would hide a part of the distribution from the model.
    """
    pairs = [*zip(_row_digests(source.values), _row_digests(target.values), strict=True)]
    counts = Counter(pairs)
    sources, targets = (Counter(side) for side in zip(*counts, strict=True))

    def recurs(pair: tuple[bytes, bytes]) -> bool:
        return counts[pair] > max(10, len(pairs) / 10) or (sources[pair[0]] > 1 and targets[pair[1]] > 1)

    return [None if recurs(pair) else b"".join(pair) for pair in pairs]


def _row_digests(values: Matrix) -> Iterator[bytes]:
    for _, block in row_blocks(values, np.arange(values.shape[0])):
        # To eleven digits, since pandas and spreadsheets change the last ones when they save a file again.
        columns, rounded = block.indices.astype(np.int64), (block.data.view(np.int64) + 2**15) >> 16
        for row in map(slice, block.indptr[:-1], block.indptr[1:]):
            yield hashlib.blake2b(columns[row].tobytes() + rounded[row].tobytes(), digest_size=8).digest()


def split_pairs(
    source: NumericTable, target: NumericTable, digests: list[bytes | None], settings: TableSettings
) -> np.ndarray:
    named = np.zeros(len(source), np.int64)
    for table in (source, target):
        if table.splits:
            cure = "Use those words, or give it another name."
            named = np.maximum(named, split_ranks(table.splits, f"the split of {table.name}", cure))
    contents = [digest or row for row, digest in enumerate(digests)]
    return draw_splits(named, settings, contents=contents if settings.copies == "together" else None)


def sketch(digests: list[bytes | None], rows: np.ndarray) -> np.ndarray:
    """The sum of a vector of random signs for each distinct pair among `rows`.

    Like the columns' means it holds no row, but the product of two sketches estimates how many pairs they share.
    Other tasks keep a hash of each pair, which would give away a row of a few numbers to one who tries them all.
    """
    distinct, total = [*filter(None, {digests[row] for row in rows})], np.zeros(8 * _SKETCH_BYTES, np.int64)
    for some in chunks(distinct, 4096):
        signs = b"".join(hashlib.shake_128(each).digest(_SKETCH_BYTES) for each in some)
        total += np.unpackbits(np.frombuffer(signs, np.uint8)).reshape(-1, len(total)).sum(0, np.int64)
    return 2 * total - len(distinct)


def stored_sketch(digests: list[bytes | None], rows: np.ndarray) -> np.ndarray:
    """With noise that only these rows can reproduce, so that a shared model cannot confirm a guess at one."""
    exact = sketch(digests, rows)
    seed = int.from_bytes(hashlib.sha256(exact.tobytes()).digest())
    return exact + np.random.default_rng(seed).normal(0, _NOISE, len(exact)).round().astype(np.int64)


def overlap(first: np.ndarray, second: np.ndarray) -> bool:
    """Whether two sketches share pairs. Without any, their cosine is normal with variance 1 / their length."""
    return bool(first @ second * np.sqrt(len(first)) > _SURE * np.linalg.norm(first) * np.linalg.norm(second))

"""Telling whether data has changed, from its content alone, since copying changes paths and dates."""

import hashlib
import json
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

READ_BUDGET = 1 << 30
"""Files are read whole up to this many bytes in all, and sampled beyond."""
_BLOCK = 4096
_MAX_SAMPLES = 64
_CHUNK = 1 << 20


def fingerprint(facts: Iterable[object], files: Sequence[Path | None]) -> str:
    """A digest of `facts`, which are JSON values, and of the files in order. None is a missing file."""
    digest = hashlib.sha256()
    for fact in facts:
        digest.update(json.dumps(fact).encode())
    sizes = [_size(path) if path else 0 for path in files]
    allowance = READ_BUDGET if sum(sizes) <= READ_BUDGET else max(READ_BUDGET // len(files), 2 * _BLOCK)
    for path, size in zip(files, sizes, strict=True):
        digest.update(b"%d:" % size)
        if not (path and size):
            continue
        try:
            with path.open("rb", buffering=0) as file:
                for start, length in _spans(size, allowance):
                    file.seek(start)
                    digest.update(file.read(length))
        except OSError:  # Reading the data reports it.
            digest.update(b"unreadable")
    return digest.hexdigest()


def content_key(content: bytes) -> bytes:
    return hashlib.blake2b(content, digest_size=16).digest()


def _spans(size: int, allowance: int) -> Iterator[tuple[int, int]]:
    if size <= allowance:
        yield from ((start, min(_CHUNK, size - start)) for start in range(0, size, _CHUNK))
        return
    # The last span ends with the file, where gzip keeps its checksum and Parquet its column sizes.
    count = min(_MAX_SAMPLES, allowance // _BLOCK)
    length = min(allowance // count, _CHUNK)
    yield from (((size - length) * index // (count - 1), length) for index in range(count))


def _size(path: Path) -> int:
    try:
        return path.stat().st_size
    except OSError:
        return 0

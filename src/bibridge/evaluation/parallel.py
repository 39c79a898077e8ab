"""Running a job on chunks of rows, which the processes take in turn."""

from collections.abc import Callable, Iterable
from typing import TypeVar

import numpy as np

from bibridge.runtime.console import track
from bibridge.runtime.processes import Processes

T = TypeVar("T")
Columns = dict[str, np.ndarray]


def map_chunks(processes: Processes, job: Callable[[T], Columns], chunks: Iterable[T], label: str) -> Columns:
    """Every chunk's columns, joined in order. The chunks are the same however many processes there are."""

    def mine() -> dict[int, Columns]:
        numbered = enumerate(track(chunks, label))
        return {
            number: job(chunk) for number, chunk in numbered if number % processes.count == processes.rank
        }

    done = {number: columns for part in processes.on_each(mine) for number, columns in part.items()}
    return {
        name: np.concatenate([done[number].pop(name) for number in sorted(done)])
        for name in list(done.get(0, ()))
    }


def slices(rows: int, size: int) -> list[slice]:
    return [slice(start, min(rows, start + size)) for start in range(0, rows, size)]

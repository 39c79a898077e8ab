import tracemalloc

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from bibridge.data.shards import Encoded, ShardRows, read_summary, write_shard
from bibridge.data.sources import SPLITS, chunks
from bibridge.data.store import StoredItems

shapes = st.tuples(st.integers(1, 5), st.integers(1, 5), st.integers(1, 3))


@given(st.lists(st.tuples(st.sampled_from(SPLITS), shapes, shapes), min_size=1, max_size=8))
def test_items_of_varying_shape_come_back_and_take_no_more_room(tmp_path_factory, rows):
    folder, random = tmp_path_factory.mktemp("shard") / "0", np.random.default_rng(0)
    items = [(split, random.integers(9, size=a, dtype="u2"), random.random(b, "f4")) for split, a, b in rows]
    passes = (zip(*some, strict=True) for some in chunks(items, 3))
    write_shard(folder, (Encoded(s, {"x0": list(a), "x1": list(b)}) for s, a, b in passes), lambda: True)
    assert np.load(folder / "x1.npy").size == sum(item[2].size for item in items)
    for split in {split for split, *_ in rows}:
        stored = StoredItems([ShardRows(folder, read_summary(folder).rows_of(split))], seed=3)
        found = [
            [(side.dtype, side.tolist()) for side in pair] for pair in stored.take(np.arange(len(stored)))
        ]
        written = [[(side.dtype, side.tolist()) for side in pair] for own, *pair in items if own == split]
        assert sorted(found, key=str) == sorted(written, key=str)


def test_a_shard_is_never_in_memory_whole(tmp_path):
    passes = (
        Encoded(["train"], {side: [np.ones((256, 256), "f4")] for side in ("x0", "x1")}) for _ in range(40)
    )
    tracemalloc.start()
    write_shard(tmp_path / "0", passes, lambda: True)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < (tmp_path / "0" / "x0.npy").stat().st_size / 4

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from bibridge.data.holding_out import HoldOutSettings, draw_splits

SETTINGS = HoldOutSettings()


@given(st.lists(st.tuples(st.integers(0, 30), st.sampled_from([0] * 8 + [1, 2])), min_size=1))
def test_no_copy_of_a_held_out_row_is_trained_on(rows):
    contents, named = np.array(rows).T
    splits = draw_splits(named, SETTINGS, contents=contents.tolist())
    assert not set(contents[splits == "train"]) & set(contents[splits != "train"])
    assert (splits[named == 1] == "validation").all() and (splits[named == 2] == "test").all()


def test_copies_are_drawn_together_and_distinct_rows_as_ever():
    named = np.zeros(120, np.int64)
    splits = draw_splits(named, SETTINGS, contents=np.arange(120) % 40)
    assert [(splits == split).sum() for split in ("train", "validation", "test")] == [96, 12, 12]
    order = np.random.default_rng(0).permutation(120)
    assert set(np.flatnonzero(draw_splits(named, SETTINGS, contents=range(120)) == "test")) == set(
        order[12:24]
    )

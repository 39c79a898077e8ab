import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from bibridge import BibridgeError
from bibridge.config.recipe import recipe_type
from bibridge.tasks.tables.splitting import overlap, pair_digests, sketch
from bibridge.tasks.tables.table_data import prepare_tables

pytestmark = pytest.mark.filterwarnings("ignore:These are not the rows")
NORMAL = np.random.default_rng(0).normal(size=(4, 200))


def prepare(source, target, codecs=None, fine_tuning=False, **settings):
    return prepare_tables((source, target), recipe_type()(tables=settings), codecs, fine_tuning)


@pytest.mark.parametrize(
    ("column", "fills"),
    [
        (15 + 5 * NORMAL[0], [-9999]),
        (15 + 9 * NORMAL[0], [-99, -99]),
        (15 + 5 * NORMAL[0], [-9999, -8888, 9999]),
        (1010 + 8 * NORMAL[0], [9999.9] * 150),
        (np.exp(10 + NORMAL[0]), [-999]),
        (np.abs(NORMAL[0]).astype(np.float32), [999.9, 999.9]),
        (np.arange(200) % 5 + 1.0, [99, 99]),
        (np.zeros(200), [-32768]),
        (NORMAL[0], [9.96921e36]),
        (NORMAL[0], [-5555, -5555]),
    ],
)
def test_a_fill_value_is_refused_by_name(column, fills):
    column = column.copy()
    column[3 : 3 + len(fills)] = fills
    target = pd.DataFrame({"plain": NORMAL[1], "level": column})
    with pytest.raises(BibridgeError, match=f"row 4 .*'level': {str(fills[0])[:4]}.*missing value"):
        prepare(NORMAL[2], target)
    with pytest.raises(BibridgeError, match="row 4 .*column 2 .*missing value"):
        prepare(sparse.csr_array(target.to_numpy()), NORMAL[2])
    assert prepare(NORMAL[2], target, fill_values="keep").target.values[3, 1] == column[3]


def test_measurements_with_nines_and_long_tails_are_not_fill_values():
    random = np.random.default_rng(0)
    counts = np.exp(random.normal(1, 2, (200, 2000))).round()
    sparse_pixels = 255.0 * (random.random(200) < 0.1)
    others = np.c_[np.arange(200) % 100, np.arange(200) - 99, np.arange(800, 1000), sparse_pixels]
    data = prepare(counts, others, components=2)
    data.source_codec.refuse_fill_values(data.source)
    data.target_codec.refuse_fill_values(data.target)
    assert {99, 999} <= set(counts.ravel())


@pytest.mark.parametrize("row", [[-9999, 3], [99.9, 3], [15, -99], [15, 9999]])
def test_a_fill_value_is_not_translated(row):
    source = np.c_[15 + 5 * NORMAL[0], np.random.default_rng(0).poisson(3, 200)]
    codec = prepare(source, NORMAL[1]).source_codec
    with pytest.raises(BibridgeError, match="missing value"):
        codec.checked(row)
    assert codec.checked([-20, 99]).tolist() == [[-20, 99]]


@pytest.mark.parametrize("form", [np.array, sparse.csr_array])
def test_no_copy_of_a_held_out_pair_is_trained_on(form):
    pair = np.tile(np.arange(40), 3)
    data = prepare(form(NORMAL[:2, pair].T), (NORMAL[2, pair] > 0) * 1.0)
    kinds = [set(pair[data.splits == split]) for split in ("train", "validation", "test")]
    assert [*map(len, kinds)] == [32, 4, 4] and len(set.union(*kinds)) == 40
    apart = prepare(NORMAL[0, pair], NORMAL[2, pair], copies="apart")
    assert set(pair[apart.splits == "test"]) & set(pair[apart.splits == "train"])


def test_a_copy_of_a_row_that_the_user_held_out_is_not_trained_on():
    pair = np.r_[0:30, 0:5]
    source = pd.DataFrame({"x": NORMAL[0, pair], "split": ["train"] * 30 + ["test"] * 5})
    assert set(pair[prepare(source, NORMAL[1, pair]).splits == "train"]).isdisjoint(range(5))


def test_pairs_that_recur_by_nature_are_all_trained_on():
    random = np.random.default_rng(0)
    dose, bit = random.integers(0, 10, 600) / 2, random.integers(0, 2, (600, 2))
    for source, target in ((dose, random.integers(0, 2, 600)), (bit, bit.sum(1))):
        data = prepare(source, target)
        pairs = np.c_[source, target]
        assert len(np.unique(pairs[data.splits == "train"], axis=0)) == len(np.unique(pairs, axis=0))


def test_a_small_models_sketch_confirms_no_single_row():
    data = prepare(*NORMAL[:2, :12])
    digests = pair_digests(data.source, data.target)
    assert not any(overlap(data.source_codec.sketch, sketch(digests, [row])) for row in range(12))


def test_a_model_is_not_scored_on_its_training_rows():
    old, new = NORMAL[:2], NORMAL[2:]
    codecs = prepare(*old).codecs
    for fair in (old, new):
        prepare(*fair, codecs).require_unseen()
    for unfair in (old[:, ::-1], old[:, 1:], np.c_[new, old]):
        with pytest.raises(BibridgeError, match="trained on rows that would be held out"):
            prepare(*unfair, codecs).require_unseen()
    tuned = prepare(*new[:, :150], codecs, fine_tuning=True).codecs
    for unfair in (old[:, ::-1], new[:, ::-1]):
        with pytest.raises(BibridgeError, match="trained on rows"):
            prepare(*unfair, tuned).require_unseen()

"""Which columns name the rows, in training and in results."""

import numpy as np
import pandas as pd
import pytest

import bibridge
from bibridge import BibridgeError
from bibridge.config.recipe import recipe_type
from bibridge.tasks.tables.table_data import prepare_tables

pytestmark = pytest.mark.filterwarnings("ignore::bibridge.BibridgeWarning")
X = np.random.default_rng(0).normal(size=36)
PATIENTS, VISITS = np.repeat(np.arange(701, 713), 3), np.tile([1, 2, 3], 12)


def prepare(data, **settings):
    return prepare_tables(data, recipe_type()(tables=settings))


def sides(keys):
    before, after = pd.DataFrame(keys | {"x": X}), pd.DataFrame({"y": 2 * X} | keys)
    return before, after.sample(frac=1, random_state=0).reset_index(drop=True)


def assert_paired(data):
    assert (data.source.columns, data.target.columns) == (["x"], ["y"])
    assert np.allclose(data.target.values, 2 * data.source.values)


@pytest.mark.parametrize(
    "keys",
    [
        {"patient": PATIENTS, "visit": VISITS},
        {"patient_id": PATIENTS, "visit_id": VISITS},
        {"name": [f"p{n}" for n in PATIENTS], "day": [f"2024-01-0{n}" for n in VISITS]},
        {"plate": PATIENTS % 2, "well": [f"A{n // 2}" for n in PATIENTS - 701], "repeat": VISITS},
    ],
    ids="+".join,
)
def test_several_columns_name_a_row_together(keys, tmp_path):
    before, after = sides(keys)
    before.to_csv(tmp_path / "before.csv", index=False)
    after.to_parquet(tmp_path / "after.parquet")
    assert_paired(prepare((tmp_path / "before.csv", tmp_path / "after.parquet")))
    assert_paired(prepare((before, after), id_column=",".join(keys)))
    assert_paired(prepare((before.set_index([*keys]), after.set_index([*keys]))))
    assert_paired(prepare({"a": before, "b": after}, source="a", target="b"))
    with pytest.raises(BibridgeError, match="Only the source has the ids"):
        prepare((before[1:], after[1:]))


def test_ids_that_repeat_are_refused_in_another_order():
    for name in ("patient", "patient_id"):
        with pytest.raises(BibridgeError, match=f"'{name}'.*--id-column"):
            prepare(sides({name: PATIENTS}))
    before, after = sides({"patient": PATIENTS, "visit": VISITS})
    with pytest.raises(BibridgeError, match="'patient', but in another order"):
        prepare((before.assign(id=range(36)), after.assign(id=range(36))))


def test_measurements_that_both_tables_have_stay_measurements():
    body = dict(
        zip(
            ("age", "height"),
            np.random.default_rng(0).integers([[20], [150]], [[45], [175]], (2, 20)),
            strict=True,
        )
    )
    data = prepare((pd.DataFrame(body | {"x": X[:20]}), pd.DataFrame(body | {"y": X[:20]})))
    assert data.target.columns == ["age", "height", "y"]


@pytest.mark.parametrize(
    ("name", "classes"), [("class_id", 3), ("speciesID", 5), ("index", 11), ("label_id", 30)]
)
def test_a_label_is_modelled_whatever_its_name(name, classes):
    target = pd.DataFrame({name: np.arange(36) % classes, "y": X})
    assert prepare((X, target)).target.columns == [name, "y"]


def test_a_column_that_may_be_ids_or_a_label_is_asked_about():
    target = pd.DataFrame({"owner_id": np.arange(36) % 30, "y": X})
    with pytest.raises(BibridgeError, match="'owner_id' is named like ids"):
        prepare((X, target))
    assert prepare((X, target), id_column="owner_id", pair_by="position").target.columns == ["y"]


@pytest.fixture(scope="module")
def model(tmp_path_factory, no_loss_plots):
    """It is trained on named patients, and saved for sharing."""
    folder, names = tmp_path_factory.mktemp("ids"), [f"PATIENT-{n}" for n in PATIENTS]
    before, after = sides({"patient": names, "visit": VISITS})
    pipe = bibridge.train(source=before, target=after, out=folder / "run", steps=2, set={"network.width": 8})
    pipe.save_pretrained(folder / "shared")
    return folder / "shared"


def test_a_saved_model_holds_no_row_and_no_id(model):
    content = b"".join(path.read_bytes() for path in model.rglob("*") if path.is_file())
    forms = [form for x in X for form in (x.tobytes(), f"{abs(x):.9f}"[:-2].encode())]
    assert [form for form in (b"PATIENT", *forms) if form in content] == []


@pytest.mark.parametrize(
    "ids",
    [
        {"patient": ["b", "b", "a"], "visit": [2, 1, 1]},
        {"Probe Nr": [907, 13, 44]},
        {"sample": ["0042", "0007", "=1+1"]},
        {"subject_id": ["a", "a", "b"], "week": [0, 4, 0]},
    ],
    ids="+".join,
)
def test_results_carry_ids_under_their_own_names(model, tmp_path, ids):
    rows, out = pd.DataFrame({"x": X[:3]} | ids), tmp_path / "out.parquet"
    bibridge.translate_to_file(rows, model, out, count=2, steps=1)
    result = pd.read_parquet(out)
    assert result.columns.tolist() == [*ids, "result_sample" if "sample" in ids else "sample", "y"]
    assert result[[*ids]][::2].to_numpy().tolist() == rows[[*ids]].astype(str).to_numpy().tolist()

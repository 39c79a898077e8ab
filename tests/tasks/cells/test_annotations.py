import anndata
import numpy as np
import pandas as pd
import pytest
from toy_cells import CLONES_ALONE, cell_recipe

from bibridge.config.recipe import recipe_type
from bibridge.modalities.cell.times import first_and_last_time, rows_at_time
from bibridge.runtime.errors import BibridgeError
from bibridge.tasks.cells.encoding import prepare_cells
from bibridge.tasks.cells.pairing.clones import read_clones


def with_column(values):
    return anndata.AnnData(obs=pd.DataFrame({"key": values}).rename(index=str))


@pytest.mark.parametrize(
    "times",
    [
        [2, 12, 2],
        [2.0, np.nan, 2.0],
        ["2", "12", "2.0"],
        ["Day 2", "Day 12", "d_02"],
        pd.Categorical(["D2", "D20", "D2"]),
    ],
)
def test_a_time_is_found_however_it_is_spelled(times):
    for wanted in (2, 2.0, "2", "day 2", "D2", "day-2"):
        assert rows_at_time(with_column(times), "key", wanted).tolist() == [0, 2]


def test_times_that_share_a_number_are_kept_apart():
    adata = with_column(["2h", "2d", "D-1", "D1", "early", "E8.5", "-2d"])
    for wanted, row in {"2 hours": 0, "day 2": 1, "D-1": 2, "D1": 3, "Early": 4, 8.5: 5, -2: 6}.items():
        assert rows_at_time(adata, "key", wanted).tolist() == [row]
    with pytest.raises(BibridgeError, match="any of 2d, 2h"):
        rows_at_time(adata, "key", 2)
    with pytest.raises(BibridgeError, match="Give --from-time and --to-time"):
        first_and_last_time(adata, "key")
    assert first_and_last_time(with_column(["day 10", "day 9", "day 28"]), "key") == ("day 9", "day 28")


@pytest.mark.parametrize(
    "ids",
    [
        ["0", "0", None, "", "nan", "None", "-1"],
        [0, 0, -1, -1, -2, -1, -1],
        [0.0, 0.0, np.nan, -1.0, np.nan, np.nan, np.nan],
        pd.array([0, 0, None, None, -1, None, None], "Int64"),
    ],
)
def test_a_cell_without_a_barcode_is_no_clone(ids):
    members, names = read_clones(with_column(ids), "key")
    assert names == ["0"]
    assert members.sum(1).tolist() == [1, 1, 0, 0, 0, 0, 0]


@pytest.mark.parametrize(
    "form", [lambda m: m.tocsc(), lambda m: m.toarray(), lambda m: np.where(m.toarray(), 3, np.nan)]
)
def test_a_clone_matrix_gives_the_same_clones_as_a_column(adata, prepared, form):
    adata.obsm["X_clone"] = form(adata.obsm["X_clone"])
    data = prepare_cells(adata, cell_recipe(clone_key="X_clone"))
    assert np.array_equal(data.late.rows, prepared.late.rows)
    assert np.array_equal(data.late.clones, prepared.late.clones)
    assert np.array_equal(data.clone_splits, prepared.clone_splits)


def test_usual_keys_are_found_and_reported(adata, prepared, capsys):
    data = prepare_cells(adata, recipe_type()(cells=CLONES_ALONE | {"components": 8}))
    assert data.settings == prepared.settings
    said = capsys.readouterr().err
    assert all(
        fact in said for fact in ("day = 2", "60 (48 train, 6 validation, 6 test)", "looks like counts")
    )


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"time_key": "days"}, "Did you mean 'day'.*--time-key to one of: day, clone, cell_type"),
        ({"clone_key": "barcode"}, "--clone-key to one of: .*clone.*X_clone"),
        ({"clone_key": "X_emb"}, "not a cells x clones matrix"),
        ({"clone_key": "day"}, "No clone in 'day' has cells at both 2 and 6"),
        ({"label_key": "type"}, "--label-key"),
        ({"context_key": "dish"}, "cells.context_key"),
        ({"split_key": "fold"}, "cells.split_key"),
        ({"split_key": "bias"}, "is not train, validation or test"),
        ({"rep": "X_pca"}, "--rep to one of: X_emb"),
        ({"layer": "counts"}, "cells.layer"),
        ({"to_time": 7}, "--to-time.*2, 4, 6"),
        ({"to_time": "D2"}, "the same cells"),
    ],
)
def test_a_wrong_setting_names_what_exists(original, settings, message):
    with pytest.raises(BibridgeError, match=message):
        prepare_cells(original, cell_recipe(**settings))


def test_a_file_that_is_not_anndata_is_refused(tmp_path):
    (tmp_path / "cells.h5ad").write_text("<html>")
    for name, message in (
        ("cells.h5ad", "as AnnData"),
        ("other.h5ad", "does not exist"),
        ("", "LARRY folder"),
    ):
        with pytest.raises(BibridgeError, match=message):
            prepare_cells(tmp_path / name, cell_recipe())

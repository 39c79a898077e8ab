from urllib.parse import unquote

import numpy as np
import pandas as pd
import pytest
from browsing import PHONE

import bibridge
from bibridge.studio.jobs import outcome_of
from bibridge.studio.table_tabs import table_page
from bibridge.studio.workbench import FILE_ROUTE, Workbench

SMALL = {"network.width": 16}


def test_rows_are_translated_and_a_failure_leaves_nothing_to_save(studio, tmp_path):
    source = pd.DataFrame(np.random.default_rng(0).normal(5, 1, (200, 2)), columns=["dose", "age"])
    target = pd.DataFrame({"<b>effect</b>": 2 * source.dose})
    pipe = bibridge.train(source=source, target=target, out=tmp_path / "m", steps=3, set=SMALL)
    target[:3].to_csv(tmp_path / "effects.csv", index=False)
    with studio(pipe) as page:
        assert page.value("Rows, as CSV").startswith('"dose","age"\n')
        page.type("Rows, as CSV", "age,dose\n5,4")
        page.run()
        expected = pipe.translate(np.array([[4.0, 5.0]]), count=64).ravel()
        assert float(page.texts("td b")[0]) == pytest.approx(np.median(expected), rel=1e-3)
        samples = pd.read_csv(page.save("Save every sample", "b-effect-b-from-typed-rows-seed0.csv"))
        assert samples["<b>effect</b>"].to_numpy() == pytest.approx(expected, rel=1e-4)
        assert page.texts("th") == ["row", "<b>effect</b>", "1"] and set(samples["row"]) == {1}

        for rows, said in (("dose,age\n4,1O", "'1O'"), ("<b>effect</b>\n4", "right tab")):
            page.type("Rows, as CSV", rows)
            page.run()
            (error,) = page.texts(".error")
            assert said in error and "--" not in error and ".csv" not in error and not page.all(".save")

        page.look(PHONE)
        page.tab("<b>effect</b> to dose, age")
        page.press("a file")
        page.upload("File", tmp_path / "effects.csv")
        page.run()
        page.find(".result small", "3 of 3 rows, 2 of 2 columns")
        assert not page.scrolls_sideways()


def test_saved_rows_are_named_as_on_the_page(tmp_path):
    source = pd.DataFrame(np.random.default_rng(0).normal(5, 1, (30, 2)), columns=["dose", "age"])
    pipe = bibridge.train(source=source, target=source[["dose"]], out=tmp_path / "m", steps=1, set=SMALL)
    bench = Workbench(pipe, tmp_path, None, None)
    for rows, name, ids in [
        ("dose,age\n4,5\n6,7", "row", ["1", "2"]),
        ("subject_id,dose,age\nb,4,5\na,6,7", "subject_id", ["b", "a"]),
        ("dose,age,Probe\n4,5,907\n6,7,13", "Probe", ["907", "13"]),
        (",name,dose,age\n0,b,4,5\n1,a,6,7", "name", ["b", "a"]),
    ]:
        values = {"start": "typed", "rows": rows, "count": 3}
        shown = outcome_of(bench, table_page(bench).tabs[0].job, values, {"steps": "2"})["result"]
        every, medians = (
            pd.read_csv(unquote(save["url"].removeprefix(FILE_ROUTE)), dtype={name: str})
            for save in shown["saves"]
        )
        assert (shown["idName"], shown["ids"], medians[name].tolist()) == (name, ids, ids)
        assert every.groupby(name, sort=False)["dose"].median().tolist() == pytest.approx(
            medians["dose"].tolist()
        )
        assert [float(row[0][1]) for row in shown["cells"]] == pytest.approx(
            medians["dose"].tolist(), rel=1e-4
        )


def test_a_model_without_column_names_does_not_ignore_a_header_in_silence(studio, tmp_path):
    rows = np.random.default_rng(0).normal(size=(100, 4))
    np.savez(tmp_path / "pairs.npz", rna=rows[:, :2], atac=rows[:, 2:])
    pipe = bibridge.train(
        tmp_path / "pairs.npz", tmp_path / "m", source="rna", target="atac", steps=1, set=SMALL
    )
    with studio(pipe) as page:
        assert page.texts("[role=tab]") == ["rna to atac", "atac to rna"]
        results = []
        for typed in ("column_0,column_1\n1,-1", "column_1,column_0\n-1,1", "b,a\n1,-1"):
            page.type("Rows, as CSV", typed)
            page.run()
            results.append((page.texts("td"), bool(page.all(".warning", "by position"))))
            if len(results) == 1:
                page.press("Pin this seed")
        assert results == [(results[0][0], warned) for warned in (False, False, True)]

        for typed in ("1O,2", "2,1O", "column_0,column_1\n1O,2"):
            page.type("Rows, as CSV", typed)
            page.run()
            assert "'1O'" in page.texts(".error")[0]

"""The examples of the guide to tables run, on a budget of a few steps."""

import re
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

GUIDE = (Path(__file__).parents[3] / "docs" / "tables.md").read_text(encoding="utf-8")


def block(language):
    return re.search(rf"```{language}\n(.*?)```", GUIDE, re.DOTALL)[1]


@pytest.mark.usefixtures("no_loss_plots")
def test_the_examples(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec(block("python").replace("minutes=1", "steps=2").replace("500", "150"), names := {})
    assert names["samples"].shape == (5, 20, 2) and names["sources"].shape == (5, 1, 3)
    assert np.shape(names["variations"]) == (4, 5, 2) and "forward_r2" in str(names["report"])

    ids = pd.Index([f"p{n}" for n in range(150)], name="patient")
    for file, values in (("before", names["before"]), ("new", names["before"]), ("after", names["after"])):
        pd.DataFrame(values, ids).add_prefix("x").to_csv(f"{file}.csv")
    np.savez("multiome.npz", rna=names["before"], atac=names["after"])
    for line in block("sh").replace("--minutes 1", "--steps 2").splitlines():
        assert cli(*shlex.split(line, comments=True)[1:])[0] == 0
    assert pd.read_csv("predicted.csv").columns.tolist() == ["patient", "sample", "x0", "x1"]

    for file in ("before.csv", "after.csv"):
        pd.read_csv(file)[::-1].to_csv(file, index=False)
    status, _, said = cli(
        "evaluate", "--source", "before.csv", "--target", "after.csv", "--model", "runs/change"
    )
    assert status == 2 and "trained on rows that would be held out" in " ".join(said.split())

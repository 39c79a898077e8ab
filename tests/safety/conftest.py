import numpy as np
import pytest

import bibridge


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def two_tables(tmp_path_factory):
    """As the keywords of `train`. Every value lies between 1 and 2."""
    folder, random = tmp_path_factory.mktemp("two-tables"), np.random.default_rng(0)
    for name, header in (("source", "id,x,z"), ("target", "id,u,v")):
        rows = [f"s{n},{a:.3f},{b:.3f}" for n, (a, b) in enumerate(random.uniform(1, 2, (60, 2)))]
        (folder / f"{name}.csv").write_text("\n".join([header, *rows]))
    return {name: folder / f"{name}.csv" for name in ("source", "target")}


@pytest.fixture(scope="session")
def rows_model(two_tables, tmp_path_factory):
    """The folder of a model of `two_tables`. Tests must not change it."""
    out = tmp_path_factory.mktemp("models") / "rows"
    bibridge.train(**two_tables, out=out, steps=3, set={"network.width": 32}, device="cpu")
    return out


@pytest.fixture(scope="session")
def rows_pipeline(rows_model):
    return bibridge.Pipeline.from_pretrained(rows_model, device="cpu")


@pytest.fixture
def refused(cli):
    """Runs a command that must be refused, and returns the message."""

    def run(*arguments):
        status, _, errors = cli(*arguments)
        assert status == 2, errors
        return errors

    return run

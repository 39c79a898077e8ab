from pathlib import Path

import pytest
from hypothesis import settings
from toy_data import TINY, write_shapes

import bibridge

settings.register_profile("quick", max_examples=30, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")

SHARED_DATA = Path(__file__).resolve().parents[2] / "shared" / "data"


@pytest.fixture(scope="session")
def shared_data():
    """Real data sets that may not be redistributed, kept beside the checkout."""
    if not SHARED_DATA.is_dir():
        pytest.skip("the real data sets are not at ../shared/data")
    return SHARED_DATA


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("BIBRIDGE_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session")
def shapes(tmp_path_factory):
    """A captioned folder of coloured shapes."""
    return write_shapes(tmp_path_factory.mktemp("shapes"))


@pytest.fixture(scope="session")
def shapes_model(shapes, tmp_path_factory):
    """The folder of a model that has learned the shapes. Tests must not change it."""
    out = tmp_path_factory.mktemp("models") / "shapes"
    bibridge.train(shapes, out, steps=500, set=TINY, device="cpu")
    return out


@pytest.fixture(scope="session")
def shapes_pipeline(shapes_model):
    return bibridge.Pipeline.from_pretrained(shapes_model, device="cpu")


@pytest.fixture(scope="module")
def less_waiting(shapes_model, no_loss_plots):
    """A loss plot takes longer than a short run does. The shared model comes first, to be trained with its plots."""


@pytest.fixture(scope="module", autouse=True)
def quick_cell_classifiers(request):
    """Three distant fates are soon told apart. The recorded scores need the whole fit."""
    with pytest.MonkeyPatch.context() as patch:
        for name in ("_STEPS_OF_ALL_TIMES", "_FEWEST_STEPS") * (request.path.parent.name != "formats"):
            patch.setattr(f"bibridge.modalities.cell.population.{name}", 40)
        yield


@pytest.fixture(scope="module")
def no_loss_plots():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("bibridge.training.log.LossLog.plot", lambda *_: None)
        yield


@pytest.fixture
def cli(capsys):
    """Runs a command in this process, and returns its status, standard output and standard error."""
    from bibridge.cli import main

    def run(*arguments):
        capsys.readouterr()
        with pytest.raises(SystemExit) as stop:
            main([str(argument) for argument in arguments])
        return stop.value.code, *capsys.readouterr()

    return run

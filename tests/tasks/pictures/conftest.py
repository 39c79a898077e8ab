import pytest
from toy_pictures import SMALL, write_pairs

import bibridge


@pytest.fixture(scope="module", autouse=True)
def one_report_and_no_plots():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("bibridge.training.log.LossLog.plot", lambda *_: None)
        patch.setattr("bibridge.training.trainer._REPORTS", 1)
        yield


@pytest.fixture(scope="session")
def folders(tmp_path_factory):
    return write_pairs(tmp_path_factory.mktemp("boxes"))


@pytest.fixture(scope="session")
def boxes_model(folders, tmp_path_factory):
    out = tmp_path_factory.mktemp("models") / "boxes"
    bibridge.train(out=out, steps=200, set=SMALL, device="cpu", **folders)
    return out


@pytest.fixture(scope="session")
def boxes(boxes_model):
    return bibridge.Pipeline.from_pretrained(boxes_model, device="cpu")

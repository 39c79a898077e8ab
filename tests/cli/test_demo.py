import json
import shutil
from contextlib import nullcontext
from pathlib import Path

import pytest

from bibridge.model import hub
from bibridge.studio import server


@pytest.fixture
def portraits(shapes_model, tmp_path, monkeypatch):
    """The model of the shapes, packed in place of the portraits."""
    folder = shutil.copytree(shapes_model, tmp_path / "package" / "portraits")
    config = json.loads((folder / "config.json").read_text())
    examples = {"prompts": ["small red disc", "blue square"], "edit": ["large red disc", "large green disc"]}
    config["history"]["examples"] = examples
    (folder / "config.json").write_text(json.dumps(config))
    monkeypatch.setitem(hub._BUILT_IN_FOLDERS, "portraits", folder)
    monkeypatch.chdir(tmp_path)
    return folder


def test_portraits_lead_the_demo_and_the_studio(cli, portraits, monkeypatch):
    assert cli("demo", "--device", "cpu")[0] == 0
    page = Path("bibridge-demo", "index.html").read_text(encoding="utf-8")
    assert page.index("small red disc") < page.index("large green disc") < page.index("a puppy")
    assert "--model portraits" in page

    served = []
    monkeypatch.setattr(server, "serve", lambda *given: nullcontext(served.append(given) or "address"))
    monkeypatch.setattr(server, "wait_for_interrupt", lambda: None)
    assert cli("studio")[0] == 0
    assert [(pipeline._folder, name) for pipeline, name, *_ in served] == [(portraits, "portraits")]


def test_a_users_own_model_called_portraits_wins_but_not_their_pictures(portraits):
    Path("portraits").mkdir()
    assert hub.locate_model("portraits") == portraits
    shutil.copy(portraits / "config.json", "portraits")
    assert hub.locate_model("portraits") == Path("portraits")


def test_the_demo_writes_its_page_and_replaces_no_other(cli, tmp_path):
    status, output, _ = cli("demo", "--out", tmp_path / "demo", "--minutes", 0.01, "--device", "cpu")
    page = (tmp_path / "demo" / "index.html").read_text(encoding="utf-8")
    assert (status, output.strip()) == (0, str(tmp_path / "demo" / "index.html"))
    assert all(heading in page for heading in ("Text to image", "Image to text", "The path between them"))
    assert page.count("data:image/png") == 83 and page.count("the expected picture") == 8

    (tmp_path / "index.html").write_text("mine")
    assert cli("demo", "--out", tmp_path)[0] == 2
    assert (tmp_path / "index.html").read_text() == "mine"

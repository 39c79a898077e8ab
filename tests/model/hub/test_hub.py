"""The real client of the hub, against a mock."""

import shutil
import threading
from pathlib import Path

import numpy as np
import pytest
from huggingface_hub import constants
from mock_hub import TOKEN, MockHub, Repository

from bibridge import BibridgeError, Pipeline


@pytest.fixture(autouse=True)
def hub(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("HF_TOKEN", "HUGGING_FACE_HUB_TOKEN"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with MockHub() as server:
        # The client reads its environment once, at import.
        settings = {
            "ENDPOINT": server.url,
            "HUGGINGFACE_CO_URL_TEMPLATE": server.url + "/{repo_id}/resolve/{revision}/{filename}",
            "HF_HUB_CACHE": str(tmp_path / "default-cache"),
            "HF_TOKEN_PATH": str(tmp_path / "no-token"),
            "HF_HUB_OFFLINE": False,
            "HF_HUB_DISABLE_TELEMETRY": True,
            "HF_HUB_DISABLE_XET": True,
        }
        for name, value in settings.items():
            monkeypatch.setattr(constants, name, value)
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def images(models):
    return Pipeline.from_pretrained(models / "images")


@pytest.fixture
def tables(models):
    return Pipeline.from_pretrained(models / "tables")


def kind(name, **options):
    return Pipeline.from_pretrained(name, **options)._model.x0.modality


def test_a_pushed_model_draws_the_same_and_leaves_its_run_state_behind(models, hub, images):
    url = images.push_to_hub("shapes", token=TOKEN, commit_message="First try")
    repository = hub.repositories["ada/shapes"]
    assert url == f"{hub.url}/ada/shapes/commit/{repository.refs['main']}"
    assert (repository.messages, repository.private) == (["First try"], True)
    assert (models / "images" / "run").is_dir()
    assert set(repository.files()) == {path.name for path in (models / "images").glob("[!.]*.*")}
    fetched = Pipeline.from_pretrained("ada/shapes", token=TOKEN)
    assert np.array_equal(fetched.imagine("red disc")[0], images.imagine("red disc")[0])


def test_only_the_models_files_are_fetched(models, hub):
    folder = models / "images"
    files = {path.relative_to(folder).as_posix(): path for path in folder.rglob("*") if path.is_file()}
    hub.repositories["ada/whole"] = Repository(private=False)
    hub.repositories["ada/whole"].commit({name: path.read_bytes() for name, path in files.items()})
    assert kind("ada/whole") == "text"
    assert [path for _, path in hub.requests if "/run/" in path] == []


def test_a_revision_is_a_branch_or_a_commit(models, images, tables):
    first = images.push_to_hub("ada/m", token=TOKEN, private=False).rpartition("/")[2]
    images.push_to_hub("ada/m", token=TOKEN, private=False, revision="old")
    tables.push_to_hub("ada/m", token=TOKEN, private=False, revision="main")
    assert kind("ada/m") == "table"
    assert kind("ada/m", revision="old") == kind("ada/m", revision=first) == kind("ada/m@old") == "text"
    with pytest.raises(BibridgeError, match="no branch, tag or commit 'v9'"):
        kind("ada/m", revision="v9")
    with pytest.raises(BibridgeError, match="Give only one"):
        kind("ada/m@old", revision="main")
    with pytest.raises(BibridgeError, match="Only a model on the hub has revisions"):
        kind(models / "images", revision="old")


def test_a_push_removes_the_earlier_models_words_and_nothing_else(hub, images, tables):
    images.push_to_hub("ada/m", token=TOKEN, private=False)
    repository = hub.repositories["ada/m"]
    repository.commit(repository.files() | {"LICENSE": b"mine"})
    earlier = set(repository.files())
    tables.push_to_hub("ada/m", token=TOKEN, private=False)
    assert earlier - set(repository.files()) == {"x0-tokenizer.json", "x0-words.json"}


def test_a_private_model_needs_a_token(images, monkeypatch):
    images.push_to_hub("ada/secret", token=TOKEN)
    with pytest.raises(BibridgeError, match="no such model that you may read.*hf auth login"):
        kind("ada/secret")
    assert kind("ada/secret", token=TOKEN, cache_dir="one") == "text"
    monkeypatch.setenv("HF_TOKEN", TOKEN)
    assert kind("ada/secret", cache_dir="two") == "text"


def test_a_refused_push_uploads_nothing(hub, images):
    with pytest.raises(BibridgeError, match="does not let you write to ada/m.*hf auth login"):
        images.push_to_hub("ada/m")
    hub.repositories["ada/open"] = Repository(private=False)
    with pytest.raises(BibridgeError, match="exists and is public"):
        images.push_to_hub("ada/open", token=TOKEN)
    with pytest.raises(BibridgeError, match="Cannot push to a/b/c: Repo id must be"):
        images.push_to_hub("a/b/c", token=TOKEN)
    assert (hub.large_files, hub.repositories["ada/open"].files()) == ({}, {})


def test_the_cache_spares_downloads_unless_they_are_forced(hub, tables):
    tables.push_to_hub("ada/m", token=TOKEN, private=False)
    downloads = []
    for force in (False, False, True):
        hub.requests.clear()
        kind("ada/m", cache_dir="mine", force_download=force)
        downloads.append(sum(method == "GET" and "/resolve/" in path for method, path in hub.requests))
    assert [count > 0 for count in downloads] == [True, False, True]
    assert Path("mine/models--ada--m").is_dir() and not Path("default-cache").exists()


@pytest.mark.parametrize("switch", ["local_files_only", "HF_HUB_OFFLINE"])
def test_offline_only_the_cache_is_read(hub, tables, monkeypatch, switch):
    tables.push_to_hub("ada/m", token=TOKEN, private=False)
    kind("ada/m")
    hub.requests.clear()
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", switch == "HF_HUB_OFFLINE")
    options = {"local_files_only": switch == "local_files_only"}
    assert kind("ada/m", **options) == "table"
    with pytest.raises(BibridgeError, match=f"not in the cache. Fetch it once without {switch}"):
        kind("ada/other", **options)
    assert hub.requests == []


def test_offline_nothing_is_pushed(hub, tables, monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    with pytest.raises(BibridgeError, match="while HF_HUB_OFFLINE is set"):
        tables.push_to_hub("ada/m", token=TOKEN, private=False)
    assert hub.requests == []


def test_a_mistyped_folder_is_not_sent_to_the_hub(hub, images, cli):
    images.push_to_hub("ada/m", token=TOKEN, private=False)
    hub.requests.clear()
    Path("ada").mkdir()
    assert "no such folder" in cli("imagine", "disc", "--model", "ada/m")[2]
    assert hub.requests == []
    assert cli("imagine", "disc", "--model", "hf://ada/m")[:2] == (0, "disc.png\n")


def test_an_edited_card_travels_with_the_model(models, hub):
    folder = shutil.copytree(models / "tables", Path("mine"))
    (folder / "README.md").write_text("For research only.")
    Pipeline.from_pretrained(folder).push_to_hub("ada/m", token=TOKEN, private=False)
    Pipeline.from_pretrained("ada/m").save_pretrained("copy")
    assert Path("copy/README.md").read_text() == "For research only."


def test_a_push_replaces_the_card_that_it_pushed_but_not_words_from_the_hub(models, hub):
    card = shutil.copytree(models / "tables", Path("mine")) / "README.md"
    pipeline, plain = Pipeline.from_pretrained("mine"), card.read_bytes()
    for words in (b"For reserch.", b"For research."):
        card.write_bytes(plain + words)
        pipeline.push_to_hub("ada/m", token=TOKEN)
    repository = hub.repositories["ada/m"]
    edited = repository.files()["README.md"].replace(b"---\n", b"---\nlicense: mit\n", 1)
    last = repository.commit(repository.files() | {"README.md": edited})
    with pytest.raises(BibridgeError, match=r"lacks \('license: mit'\)"):
        pipeline.push_to_hub("ada/m", token=TOKEN)
    assert repository.refs["main"] == last
    card.write_bytes(edited + b"\nMore.")
    pipeline.push_to_hub("ada/m", token=TOKEN)
    assert repository.files()["README.md"].endswith(b"For research.\nMore.")

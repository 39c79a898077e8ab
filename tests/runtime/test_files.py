"""Writing over what exists keeps all of it but the content."""

import os
import stat
from pathlib import Path

import pytest
import torch
from PIL import Image

from bibridge import BibridgeError
from bibridge.runtime.files import atomic, discard, filling, require_free, unused_path, write_text
from bibridge.runtime.tensor_files import write_tensors

pytestmark = pytest.mark.skipif(os.name != "posix", reason="Permissions and links are those of POSIX.")


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


@pytest.fixture
def old(tmp_path):
    (path := tmp_path / "old.txt").write_text("old")
    return path


@pytest.mark.parametrize("permissions", [0o600, 0o640, 0o664, 0o755])
@pytest.mark.parametrize(
    "write", [lambda path: write_text(path, "new"), lambda path: write_tensors(path, {"a": torch.ones(1)})]
)
def test_permissions_stay_and_the_time_is_new(old, permissions, write):
    old.chmod(permissions)
    os.utime(old, (0, 0))
    write(old)
    assert old.read_bytes() != b"old" and mode(old) == permissions and old.stat().st_mtime > 0


def test_a_private_file_is_private_while_it_is_written(old):
    old.chmod(0o600)
    with atomic(old) as scratch:
        scratch.write_text("new")
        assert mode(scratch.parent) == 0o700


def test_the_owner_and_the_group_stay(old):
    if os.geteuid():
        pytest.skip("Only root may give a file away.")
    os.chown(old, 1234, 5678)
    write_text(old, "new")
    assert (old.stat().st_uid, old.stat().st_gid) == (1234, 5678)


def test_a_link_is_written_through_and_a_hard_link_keeps_its_content(old, tmp_path):
    (link := tmp_path / "link.txt").symlink_to(old.name)
    (backup := tmp_path / "backup.txt").hardlink_to(old)
    write_text(link, "new")
    assert link.is_symlink() and (old.read_text(), backup.read_text()) == ("new", "old")
    old.unlink()
    assert unused_path(link).name == "link-2.txt"


def test_a_pipe_is_never_replaced(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    (link := tmp_path / "link").symlink_to(pipe)
    with pytest.raises(BibridgeError, match="device or a pipe"):
        write_text(link, "new")
    assert pipe.is_fifo()


def test_discarding_a_link_spares_the_folder(old, tmp_path):
    (link := tmp_path / "link").symlink_to(tmp_path)
    discard(link)
    assert list(tmp_path.iterdir()) == [old]


def test_an_empty_folder_is_filled_in_place_or_not_at_all(tmp_path, monkeypatch):
    tmp_path.chmod(0o700)
    monkeypatch.chdir(tmp_path)
    with pytest.raises(KeyError), filling(Path()) as scratch:
        write_text(scratch / "half.txt", "")
        raise KeyError
    with filling(Path()) as scratch:
        write_text(scratch / "a.txt", "a")
    assert list(Path().iterdir()) == [Path("a.txt")] and mode(tmp_path) == 0o700


def test_an_input_is_known_under_any_name(tmp_path):
    Image.new("L", (1, 1)).save(path := tmp_path / "in.png")
    (soft := tmp_path / "soft.png").symlink_to(path)
    (hard := tmp_path / "hard.png").hardlink_to(path)
    with Image.open(path) as opened:
        for given in (str(path), soft, hard, opened):
            with pytest.raises(BibridgeError, match="is the input"):
                require_free([tmp_path / "new.png", soft], True, [None, "a caption\0" * 999, given])


def test_a_read_only_file_is_not_overwritten(old, monkeypatch):
    old.chmod(0o444)
    monkeypatch.setattr(os, "access", lambda path, _: bool(mode(path) & stat.S_IWUSR))  # Root may write any.
    with pytest.raises(BibridgeError, match="read-only"):
        require_free(old, True)

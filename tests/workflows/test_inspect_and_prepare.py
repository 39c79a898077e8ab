import json
import shutil

import numpy as np
import pytest
from PIL import Image
from scale_data import set_flags, write_tar
from toy_cells import KEYS, branching_cells
from toy_data import TINY

import bibridge
from bibridge.data import counter, sources
from bibridge.data.store import Store
from bibridge.runtime.files import locked
from bibridge.tasks.captions import loading
from bibridge.tasks.captions.reading import open_source


@pytest.fixture
def messy(shapes, tmp_path):
    folder = shutil.copytree(shapes, tmp_path / "messy")
    (folder / "small-red-disc.png").write_bytes(b"not a picture")
    (folder / "large-red-disc.png").unlink()
    return folder


def test_inspect_decodes_counts_and_lists(cli, messy, tmp_path):
    status, out, _ = cli("inspect", messy, "--json", "--out", tmp_path / "found")
    report = json.loads(out)
    assert (status, report["pairs"], report["images"], report["problem"]) == (0, 14, 14, None)
    assert report["splits"] == {"train": 12, "validation": 0, "test": 2}
    assert report["caption_words"] == {"least": 3, "median": 3, "p99": 3, "most": 3}
    assert {(skip["item"], skip["reason"]) for skip in report["skipped"]} == {
        ("small-red-disc.png", "corrupt image"),
        ("large-red-disc.png", "missing file"),
    }
    listed = (tmp_path / "found" / "skipped.jsonl").read_text().splitlines()
    assert list(map(json.loads, listed)) == report["skipped"]
    assert Image.open(tmp_path / "found" / "contact-sheet.png").width > 1000
    assert bibridge.inspect(messy, out=tmp_path / "found") == report

    text = cli("inspect", messy)[1]
    assert all(line in text for line in ("Pairs: 14", "small-red-disc.png: corrupt image", "500,000,000"))


def test_what_was_found_is_shown_when_too_much_is_lost_and_its_store_is_refused(cli, messy, tmp_path):
    for path in messy.glob("large-*.png"):
        path.unlink()
    status, out, err = cli("inspect", messy, "--json")
    assert (status, json.loads(out)["pairs"]) == (2, 7) and "Over half" in err
    assert "Over half" in cli("prepare", messy, "--out", tmp_path / "store", *set_flags())[2]
    assert "Over half" in cli("train", tmp_path / "store", "--out", tmp_path / "m", "--steps", 1)[2]


def test_inspect_foresees_that_held_out_rows_alone_cannot_be_trained_on(cli, tmp_path):
    tar = write_tar(tmp_path / "val-0.tar", [("a", Image.new("RGB", (16, 16)), "black")])
    status, out, err = cli("inspect", tar)
    assert status == 2 and "validation 1" in out and "no training rows" in err
    assert err in cli("prepare", tar, "--out", tmp_path / "store", *set_flags())[2]


def test_a_store_is_prepared_inspected_and_trains_as_its_data_does(cli, messy, tmp_path):
    store = tmp_path / "store"
    assert cli("prepare", messy, "--out", store, *set_flags())[:2] == (0, f"{store}\n")
    report, original = bibridge.inspect(store, out=tmp_path / "found"), bibridge.inspect(messy)
    assert all(report[key] == original[key] for key in ("pairs", "images", "splits", "skipped"))
    assert (tmp_path / "found" / "contact-sheet.png").is_file()
    for data, out in ((store, "a"), (messy, "b")):
        assert cli("train", data, "--out", tmp_path / out, "--steps", 2, *set_flags())[0] == 0
    assert len({(tmp_path / out / "network.safetensors").read_bytes() for out in "ab"}) == 1
    with pytest.raises(bibridge.BibridgeError, match="encoded already"):
        bibridge.prepare(store, tmp_path / "again")


def test_neither_writes_among_the_users_files_or_beside_another_job(shapes, tmp_path):
    (tmp_path / "skipped.jsonl").write_text("mine")
    for job in (bibridge.prepare, bibridge.inspect):
        with pytest.raises(bibridge.BibridgeError, match="already exists"):
            job(shapes, out=tmp_path)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]
    with locked(tmp_path / "store"), pytest.raises(bibridge.BibridgeError, match="Another bibridge job"):
        bibridge.prepare(shapes, tmp_path / "store")


def test_cells_and_tables_are_inspected_and_need_no_store(tmp_path):
    cells = bibridge.inspect(branching_cells(), rep="X_emb", **KEYS)
    assert cells["format"] == "cells" and cells["pairs"] > 0
    assert cells["train_clones"] + cells["validation_clones"] + cells["test_clones"] == 120
    a, b = np.random.default_rng(0).normal(size=(2, 50, 3))
    np.savez(tmp_path / "tables.npz", a=a, b=b)
    tables = bibridge.inspect(tmp_path / "tables.npz", source="a", target="b")
    assert (tables["format"], tables["pairs"], tables["splits"]["test"]) == ("two tables", 50, 5)
    with pytest.raises(bibridge.BibridgeError, match="Give tables straight to"):
        bibridge.prepare(tmp_path / "tables.npz", tmp_path / "store")


def test_progress_moves_within_a_part(shapes, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(counter, "_SECONDS_PER_LOG_LINE", 0)
    bibridge.prepare(shapes, tmp_path, set=TINY)
    assert "Encoding part 1 of 1: 7 images so far" in capsys.readouterr().err


def test_threads_change_neither_the_images_nor_their_order(messy, monkeypatch):
    entries = [entry for entry in open_source(messy).read() if hasattr(entry, "load")]
    results = []
    for grace in (1000, -1):
        monkeypatch.setattr(sources, "_GRACE_SECONDS", grace)
        results.append(loading.load_squares(entries, 8))
    assert results[0][::2] == results[1][::2] and np.array_equal(results[0][1], results[1][1])


def test_a_copy_of_a_training_image_is_never_validated_on(tmp_path):
    def samples(prefix, numbers):
        return [(f"{prefix}{n}", Image.new("RGB", (16, 16), (n % 256, n // 256, 0)), f"{n}") for n in numbers]

    tars = [
        write_tar(tmp_path / "a.tar", samples("a", range(700))),
        write_tar(tmp_path / "b.tar", samples("b", range(350))),
    ]
    folder = bibridge.prepare(tars, tmp_path / "store", set=TINY | {"data.validation_share": 0.2})

    def numbers(split):
        store = Store(folder)
        pairs = store.stream(split, 0)
        return {int(text) for text in store.codecs.x0.spell(pairs.take(np.arange(len(pairs))).x0)}

    trained, validated = numbers("train"), numbers("validation")
    assert len(Store(folder).copies("validation")) > 50 and validated == set(range(700)) - trained
    (folder / "copies.npy").unlink()
    assert numbers("validation") == validated


@pytest.mark.parametrize(
    ("name", "pairs", "message"),
    [
        ("flickr8k", 40, None),
        ("hf_parquet", 21, None),
        ("img2dataset_files", 21, None),
        ("img2dataset_parquet", 21, None),
        ("img2dataset_webdataset", 21, None),
        ("webdataset/dalle2_0.tar", 7, None),
        ("coco", 30, "missing file: 365"),
        ("webdataset/images_only.tar", 0, "image has no caption: 2"),
        ("webdataset/sample.tgz", 0, "image has no caption: 90"),
        ("awkward", None, "17 images but no captions"),
    ],
)
def test_real_samples_read_right_or_say_why_not(cli, shared_data, tmp_path, name, pairs, message):
    data = shared_data / "formats" / name
    status, out, err = cli("inspect", data, "--json")
    assert (json.loads(out)["pairs"] if out else None) == pairs
    prepared, _, notes = cli("prepare", data, "--out", tmp_path, *set_flags())
    if message:
        assert status == prepared == 2 and message in err
        # The COCO sample is all validation rows, which `prepare` sees first.
        assert ("no training rows" if name == "coco" else message) in notes
    else:
        assert status == prepared == 0 and Store(tmp_path).pairs.total() == pairs


def test_awkward_images_are_all_encoded(shared_data, tmp_path):
    folder = shutil.copytree(
        shared_data / "formats" / "awkward", tmp_path / "data", copy_function=shutil.copyfile
    )
    folder.chmod(0o755)
    for path in list(folder.iterdir()):
        path.with_name(f"{path.name}.txt").write_text(path.stem)
    report = bibridge.inspect(bibridge.prepare(folder, tmp_path / "store", set=TINY))
    assert (report["pairs"], report["skipped"]) == (17, [])

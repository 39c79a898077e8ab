import io
import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from scipy import ndimage
from toy_pictures import SMALL, classes, label_map, photo, write_pairs

import bibridge
from bibridge import BibridgeError, BibridgeWarning
from bibridge.tasks.pictures.crops import cropped

SIDES = {"source": "label maps of 3 classes", "target": "colour pictures"}


def png(picture):
    picture.save(file := io.BytesIO(), "PNG")
    return file.getvalue()


def found(*data, **flags):
    report = bibridge.inspect(*data, **flags)
    return report["pairs"], {side: report[side] for side in SIDES}


def test_folders_are_paired_by_name_and_the_rest_is_listed(tmp_path):
    folders = write_pairs(tmp_path, 6)
    photo(0).save(folders["target"] / "Street.JPG")
    label_map(0).save(folders["source"] / "street.png")
    photo(0).save(folders["target"] / "lonely.png")
    photo(1, (20, 16)).save(folders["target"] / "01.png")
    (folders["source"] / "02.png").write_bytes(b"\x89PNG")
    report = bibridge.inspect(**folders, out=tmp_path / "report")
    skips = {skip["item"].rpartition("/")[2]: skip["reason"] for skip in report["skipped"]}
    assert skips == {"lonely.png": "no partner", "01.png": "unequal sizes", "02.png": "corrupt image"}
    assert report["pairs"] == 5 and (tmp_path / "report" / "contact-sheet.png").is_file()
    with pytest.warns(BibridgeWarning, match=r"lonely.png.*01.png \(16 x 16 and 20 x 16\)"):
        bibridge.train(tmp_path, tmp_path / "model", source="maps", target="photos", steps=1, set=SMALL)


def test_sides_that_make_no_pair_are_named(tmp_path):
    folders = write_pairs(tmp_path, 1)
    (tmp_path / "empty").mkdir()
    for other, message in [("empty", "no pictures in .*empty"), ("absent", "absent does not exist")]:
        with pytest.raises(BibridgeError, match=message):
            bibridge.train(source=folders["source"], target=tmp_path / other, out=tmp_path / "model")
    photo(0, (32, 24)).save(folders["target"] / "00.png")
    with pytest.raises(BibridgeError, match=r"unequal sizes: .*00.png \(16 x 16 and 32 x 24\)"):
        bibridge.train(**folders, out=tmp_path / "model")


def test_side_by_side_files_keep_the_splits_of_their_folders(tmp_path):
    for seed, split in enumerate(["train"] * 4 + ["val", "test"]):
        (tmp_path / split).mkdir(exist_ok=True)
        both = np.hstack([label_map(seed).convert("RGB"), photo(seed)])
        Image.fromarray(both).save(tmp_path / split / f"{seed}.png")
    assert found(tmp_path, side_by_side=True) == (6, SIDES)
    assert bibridge.inspect(tmp_path, side_by_side=True)["splits"] == {"train": 4, "validation": 1, "test": 1}


@pytest.mark.slow
def test_tables_of_pictures_and_of_paths(tmp_path):
    write_pairs(tmp_path, 5)
    names = [{"a": f"maps/{seed:02}.png", "b": f"photos/{seed:02}.png"} for seed in range(5)]
    (tmp_path / "t.csv").write_text("a;b\n" + "".join("{a};{b}\n".format(**row) for row in names))
    (tmp_path / "t.jsonl").write_text("\n".join(map(json.dumps, names)))
    held = [
        {"a": png(label_map(n)), "b": {"bytes": png(photo(n)), "path": None}, "name": f"{n}.png"}
        for n in range(5)
    ]
    pq.write_table(pa.Table.from_pylist(held), tmp_path / "held.parquet")
    pq.write_table(pa.Table.from_pylist(names), tmp_path / "named.parquet")
    for table in ("t.csv", "t.jsonl", "held.parquet", "named.parquet"):
        assert found(tmp_path / table, source="a", target="b") == found(tmp_path / table) == (5, SIDES)
    with pytest.raises(BibridgeError, match="no column 'bb'. Did you mean 'b'"):
        found(tmp_path / "t.csv", source="a", target="bb")
    with pytest.raises(BibridgeError, match="--image-column cannot be used with paired pictures"):
        found(tmp_path / "t.csv", image_column="b")


def test_a_table_of_paths_is_read_in_the_named_encoding(tmp_path):
    label_map(0).save(tmp_path / "łódź.png")
    photo(0).save(tmp_path / "żółć.png")
    (tmp_path / "t.csv").write_bytes("ślad,zdjęcie\nłódź.png,żółć.png\n".encode("cp1250"))
    for columns in ({}, {"source": "ślad", "target": "zdjęcie"}):
        assert bibridge.inspect(tmp_path / "t.csv", encoding="cp1250", **columns)["pairs"] == 1


def test_pairs_in_python():
    maps, photos = [label_map(seed) for seed in range(5)], [photo(seed) for seed in range(5)]
    assert (
        found(source=maps, target=np.stack(photos))
        == found(list(zip(maps, photos, strict=True)))
        == (5, SIDES)
    )
    with pytest.raises(BibridgeError, match="source has 5 items, but the target 4"):
        found(source=maps, target=photos[:4])


def grey(seed):
    return np.asarray(photo(seed, (32, 16)).convert("L"))


@pytest.mark.parametrize(
    ("draw", "suffix", "is_labels"),
    [
        (lambda seed: grey(seed), ".png", False),
        (lambda seed: grey(seed).astype(np.uint16) * 11 + 1000 + seed, ".png", False),
        (lambda seed: grey(seed).astype(np.float32) / 7 - 20, ".tif", False),
        (lambda seed: classes(seed, (32, 16)), ".png", True),
        (lambda seed: classes(seed, (32, 16)) > 0, ".png", True),
        (lambda seed: classes(seed, (32, 16)).astype(np.uint16) * 300, ".png", True),
        (lambda seed: np.asarray(label_map(seed, (32, 16)).convert("RGB")), ".png", True),
    ],
    ids=["grey", "16-bit", "float", "numbers", "binary", "16-bit numbers", "flat colours"],
)
def test_pictures_come_back_as_they_are(tmp_path, draw, suffix, is_labels):
    true = np.array([draw(seed) for seed in range(4)])
    for side in "ab":
        (tmp_path / side).mkdir()
    for seed, pixels in enumerate(true):
        photo(seed, (32, 16)).save(tmp_path / "a" / f"{seed}.png")
        Image.fromarray(pixels).save(tmp_path / "b" / f"{seed}{suffix}")
    settings = SMALL | {"pictures.size": 12, "sampling.steps": 2}
    bibridge.train(tmp_path, tmp_path / "model", source="a", target="b", steps=1, set=settings)
    bibridge.translate_to_file(tmp_path / "a", tmp_path / "model", tmp_path / "out")
    with Image.open(tmp_path / "out" / f"0{suffix}") as picture:
        made = np.asarray(picture)
    assert (made.dtype, made.shape) == (true.dtype, true.shape[1:])
    assert np.isin(made, true).all() if is_labels else abs(made.mean() - true.mean()) < true.std()
    mask = np.arange(32)[None].repeat(16, 0) < 16
    pipe = bibridge.Pipeline.from_pretrained(tmp_path / "model")
    (varied,) = pipe.vary(tmp_path / "b" / f"0{suffix}", mask=mask, count=1)
    assert np.asarray(varied).dtype == true.dtype and np.array_equal(
        np.asarray(varied)[~mask], true[0][~mask]
    )


def test_a_palette_alone_does_not_make_a_label_map():
    dithered = [photo(seed).quantize(40) for seed in range(4)]
    assert found(source=dithered, target=dithered[::-1])[1]["source"] == "colour pictures"


@given(st.integers(1, 30), st.integers(1, 30), st.integers(0, 1000))
def test_both_sides_are_cropped_and_flipped_alike(height, width, seed):
    places = np.arange(3 * height * width).reshape(3, height, width, 1)
    first, second = cropped([places, places.repeat(3, 3)], 8, (0, 1), np.random.default_rng(seed))
    assert first.shape == (8, 8, 1) and (first == second).all()
    assert len(np.unique(first)) == min(height, 8) * min(width, 8)


def hills(seed):
    return ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=(48, 48)), 2).astype(np.float32)


def kidneys(seed):
    (organs := np.zeros((48, 48), np.uint8))[12 + seed : 24 + seed, 4:16] = 1
    return organs + 2 * organs[:, ::-1]


def head(seed):
    """Bright on black, and a little brighter toward its right."""
    down, across = np.mgrid[-1:1:48j, -1:1:48j]
    return ((down**2 + across**2 < 0.7) * (10 + across + hills(seed))).astype(np.float32)


@pytest.mark.parametrize(
    ("source", "target", "flips"),
    [
        (hills, lambda seed: hills(seed) ** 2, "left and right and up and down"),
        (lambda seed: np.gradient(hills(seed), axis=1), hills, "up and down"),
        (lambda seed: hills(seed) + np.linspace(0, 1, 48)[:, None], hills, "left and right"),
        (lambda seed: hills(seed) + (kidneys(seed) > 0), kidneys, "up and down"),
        (head, head, "up and down"),
    ],
    ids=["a field", "lit from the left", "sky above", "left and right kidney", "a head that lies sideways"],
)
def test_pairs_are_mirrored_only_where_that_gives_like_pairs(source, target, flips):
    sides = {"source": list(map(source, range(12))), "target": list(map(target, range(12)))}
    assert bibridge.inspect(**sides)["flips"] == flips


def test_a_few_photons_are_no_label_map():
    counts = [np.random.default_rng(seed).poisson(1.5, (32, 32)).astype(np.uint8) for seed in range(4)]
    assert found(source=counts, target=counts[::-1])[1]["source"] == "grey pictures"


def test_a_run_resumes_exactly_and_can_be_fine_tuned(tmp_path, folders):
    settings = SMALL | {"train.cooldown": 0}
    whole = bibridge.train(out=tmp_path / "whole", steps=4, set=settings, **folders)
    bibridge.train(out=tmp_path / "parts", steps=2, set=settings, **folders)
    resumed = bibridge.train(out=tmp_path / "parts", steps=4, set=settings, **folders)
    assert resumed.translate(label_map(1)) == whole.translate(label_map(1))
    tuned = bibridge.train(out=tmp_path / "tuned", from_model=tmp_path / "whole", steps=1, **folders)
    assert tuned.translate(photo(1), reverse=True)[0].mode == "P"
    assert "label map to picture" in (tmp_path / "tuned" / "README.md").read_text()


def test_camvid(shared_data):
    report = bibridge.inspect(shared_data / "pairs" / "camvid128.parquet", source="a", target="b")
    assert report["splits"] == {"train": 367, "validation": 101, "test": 233}
    assert (report["source"], report["working_size"]) == ("label maps of 12 classes", 128)
    assert report["flips"] == "left and right"


@pytest.mark.parametrize(("side", "crop"), [(20, 16), (48, 48), (64, 48), (80, 64), (200, 64)])
def test_crops_have_room_to_move_where_the_pictures_allow_it(side, crop, tmp_path):
    pictures = np.random.default_rng(0).integers(256, size=(4, side, side), dtype=np.uint8)
    settings = {"network.width": 8, "finish.share": 0}
    pipe = bibridge.train(
        source=[*map(Image.fromarray, pictures)],
        target=[*map(Image.fromarray, 255 - pictures)],
        out=tmp_path,
        steps=1,
        set=settings,
    )
    assert pipe._model.x1.shape == (1, crop, crop)

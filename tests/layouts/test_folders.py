import json

import pytest
from caption_files import read, tar_bytes, write

from bibridge.runtime.errors import BibridgeError, BibridgeWarning
from bibridge.tasks.captions.reading import open_source

pytestmark = pytest.mark.filterwarnings("error", "ignore:.*was read as cp125[02]")
IMAGES = {"images/a.png": 1, "images/b.png": 2}
EXPECTED = [(1, ("a café, red",), None), (2, ("007",), None)]
ROWS = [{"file_name": "images/a.png", "text": "a café, red"}, {"file_name": "images/b.png", "text": "007"}]
COCO = {
    "images": [{"id": 1, "file_name": "a.png"}, {"id": 2, "file_name": "b.png"}],
    "annotations": [{"image_id": 2, "caption": "007"}, {"image_id": 1, "caption": "a café, red\n"}],
}
FORMS = {
    "csv": {"metadata.csv": 'file_name,text\nimages/a.png,"a café, red"\nimages/b.png,007\n'},
    "typed": {"list.txt": "Image, Caption\na.png, a café, red\nb.png, 007"},
    "excel": {
        "Data.CSV": "Mine;\r\n;\r\nFile Name;Text\r\nimages\\A.PNG;a café, red\r\nb;007".encode("cp1252")
    },
    "other machine": {"t.tsv": "path\tprompt\nC:\\me\\pics\\a.png\ta\xa0café, red\n/srv/images/b.png\t007\n"},
    "headerless": {"t.tsv": "a.png\ta café, red\nb.png\t007\n"},
    "jsonl": {"metadata.jsonl": "\n\n".join(map(json.dumps, ROWS)).encode("utf-16")},
    "array": {"notes/rows.json": json.dumps(ROWS, indent=1)},
    "mapping": {"captions.json": json.dumps({"a.png": "a café, red", "b.png": {"caption": "007"}})},
    "coco": {"annotations/captions.json": json.dumps(COCO), "annotations/instances_x.json": "{}"},
    "tokens": {"tokens.txt": "a.png#0\ta café, red\r\nb.png#0\t007\r\n"},
    "quoted tokens": {"tokens.txt": '"a.png#0"\t"a café, red"\n"b.png#0"\t"007"\n'},
    "sidecars": {"images/A.TXT": "\ufeffa café, red\r\n", "images/b.png.caption": "007", "README.txt": "Hi"},
    "caption folder": {
        "captions/a.txt": "a café, red".encode("cp1252"),
        "images/b.json": '{"caption": "007"}',
    },
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_pairs(tmp_path, form):
    write(tmp_path, IMAGES | FORMS[form] | {"images/._a.png": "x", ".DS_Store": "x", "Thumbs.db": "x"})
    assert read(tmp_path) == (EXPECTED, [])


def test_rows_of_one_image_merge_and_the_held_out_split_wins(tmp_path):
    table = "image,text,split\nimages/a.png,NA,train\nb.png,x, Dev\n./images/A.png,null,Test\nb.png,y,\n"
    write(tmp_path, IMAGES | {"metadata.csv": table})
    assert read(tmp_path) == ([(1, ("NA", "null"), "test"), (2, ("x", "y"), "validation")], [])


def test_everything_unusable_is_reported(tmp_path):
    rows = ["a.png,fine,", "a.png, ,", f"a.png,{'x' * 200_000},", "a.png,x,fold3", "gone.png,x,", ",x,"]
    rows += ["https://example.invalid/a.png,x,", "a.png,x,y,z", "c.png,x,"]
    write(
        tmp_path,
        IMAGES | {"p/c.png": 3, "q/c.png": 4, "metadata.csv": "\n".join(["image,text,split", *rows])},
    )
    entries, skips = read(tmp_path)
    assert entries == [(1, ("fine",), None)]
    assert skips == [
        *[
            "caption has no image",
            "caption too long",
            "empty caption",
            *["image has no caption in the table"] * 3,
        ],
        *[
            "image is a link",
            "malformed row",
            "missing file",
            "several files have this name",
            "unknown split",
        ],
    ]


@pytest.mark.parametrize("prefix", ["", "/old/"])
def test_a_missing_image_does_not_borrow_a_namesake(tmp_path, prefix):
    write(tmp_path, {"dogs/1.png": 1, "t.csv": f"image,text\n{prefix}cats/1.png,cat\n{prefix}dogs/1.png,dog"})
    assert read(tmp_path) == ([(1, ("dog",), None)], ["missing file"])


def test_split_folders(tmp_path):
    table = "file_name,text\na.png,x\nb.png,y"
    write(tmp_path, {"train/a.png": 1, "train/b.png": 2, "test/a.png": 3})
    write(tmp_path, {"train/metadata.csv": table, "test/metadata.csv": table})
    assert read(tmp_path) == (
        [(1, ("x",), "train"), (2, ("y",), "train"), (3, ("x",), "test")],
        ["missing file"],
    )


def test_flickr_split_lists(tmp_path):
    lists = {"text/Flickr_8k.trainImages.txt": "a.png\n", "text/Flickr_8k.devImages.txt": "b.png\n"}
    write(tmp_path, IMAGES | lists | {"text/Flickr8k.token.txt": "a.png#0\tx\na.png#1\ty\nb.png#0\tz\n"})
    assert read(tmp_path) == ([(1, ("x", "y"), "train"), (2, ("z",), "validation")], [])


def test_flags_name_the_columns_and_the_images(tmp_path):
    write(tmp_path, {"far/away/a.png": 1, "tables/t.csv": "id,en,de\na,cat,Katze"})
    options = {"image_column": "id", "text_column": "de", "image_root": tmp_path / "far"}
    for data in ("tables", "tables/t.csv"):
        assert read(tmp_path / data, **options) == ([(1, ("Katze",), None)], [])
    with pytest.raises(BibridgeError, match="Did you mean 'de'"):
        open_source(tmp_path / "tables", **options | {"text_column": "deu"})


def test_sidecars_go_to_the_image_they_name(tmp_path):
    write(
        tmp_path, {"a.jpg": 1, "a.png": 2, "a.jpg.txt": "j", "a.png.txt": "p", "v1.2.png": 3, "v1.2.txt": "v"}
    )
    write(tmp_path, {"v1.3.png": 4, "alone.txt": "x", "e.png": 5, "e.txt": "\n"})
    entries, skips = read(tmp_path)
    assert entries == [(1, ("j",), None), (2, ("p",), None), (3, ("v",), None)]
    assert skips == ["caption has no image", "empty caption", "image has no caption"]


def test_what_is_left_unread_is_named(tmp_path):
    write(
        tmp_path,
        IMAGES | FORMS["csv"] | {"old.csv": "image,text\na.png,old", "x.tar": tar_bytes({"a.png": 1})},
    )
    with pytest.warns(BibridgeWarning) as caught:
        assert read(tmp_path) == (EXPECTED, [])
    assert all(name in str([str(w.message) for w in caught]) for name in ("old.csv", "x.tar"))


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({}, "2 images but no captions"),
        ({"metadata.csv": ""}, "is empty"),
        ({"metadata.csv": "file_name,label\na.png,3"}, "file_name, label.*--text-column"),
        ({"metadata.csv": "url,text\nhttps://example.invalid/a.png,x"}, "never fetched"),
        ({"captions.json": json.dumps(COCO, indent=1)[:-9]}, "neither JSON nor JSON Lines"),
        ({"captions.xlsx": b"PK\x03\x04"}, "Save it as CSV"),
        ({"en.csv": "image,text\na.png,x", "de.csv": "image,text\na.png,y"}, "several tables"),
    ],
)
def test_refusals_name_the_cause(tmp_path, files, message):
    with pytest.raises(BibridgeError, match=message):
        open_source(write(tmp_path, IMAGES | files))

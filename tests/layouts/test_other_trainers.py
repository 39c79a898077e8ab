"""Captioned images as other trainers lay them out."""

import csv
import json

import numpy as np
import pandas as pd
import pytest
from caption_files import png, read, tar_bytes, write

import bibridge
from bibridge import BibridgeError, BibridgeWarning
from bibridge.tasks.captions.scoring.outside import OutsideSamples

pytestmark = pytest.mark.filterwarnings("error::bibridge.BibridgeWarning")
IMAGES = {"a.png": 1, "b.png": 2}
EXPECTED = [(1, ("a cat",), None), (2, ("a dog",), None)]


def samples(*fields):
    """A tar in which each field has an image, or else a caption made from its format string."""
    members = {
        f"s{n}.{field}": n if content is None else content.replace("*", ["a cat", "a dog"][n - 1])
        for n in (1, 2)
        for field, content in fields
    }
    return {"0.tar": tar_bytes(members)}


@pytest.mark.parametrize("saved", [json.dumps, list, np.array])
def test_a_list_in_a_cell_gives_each_caption(tmp_path, saved):
    captions = ["it's a cat, 😀", 'a "cat"\\', "x" * 80]
    rows = {"filename": ["a.png", "b.png"], "raw": [saved(captions), "[wide shot] a 'dog'"]}
    pd.DataFrame(rows).to_csv(write(tmp_path, IMAGES) / "t.csv", index=False)
    assert read(tmp_path) == ([(1, tuple(captions), None), (2, ("[wide shot] a 'dog'",), None)], [])


@pytest.mark.parametrize(
    "files",
    [
        IMAGES | {"clip.csv": "filepath\ttitle\na.png\ta cat\nb.png\ta dog"},
        IMAGES | {"a.txt": "a cat", "b.txt": "a dog", "credits.csv": "file,title\na.png,IMG_1\nb.png,IMG_2"},
        IMAGES | {"meta_cap.json": json.dumps({"a": {"caption": "a cat"}, "b": {"caption": "a dog"}})},
        IMAGES
        | {"m.json": json.dumps({"/old/a": {"tags": "a cat"}, "b": {"tags": "x", "caption": "a dog"}})},
        IMAGES
        | {
            "t.json": json.dumps(
                {"0": {"image": "a.png", "text": "a cat"}, "1": {"image": "b.png", "text": "a dog"}}
            )
        },
        IMAGES | {"a.txt": "a cat", "b.txt": "a dog", "a.cr2": "raw", "b.npz": "PK\3\4"},
        samples(("input.jpg", None), ("outputs.txt", "*")),
        samples(("img", None), ("cap", "*"), ("cls", "7")),
        samples(("rgb.png", None), ("info.json", '{"caption": "*"}')),
    ],
    ids=[
        "open_clip",
        "credits",
        "kohya",
        "kohya tags",
        "by row",
        "raw",
        "fields",
        "bare fields",
        "json field",
    ],
)
def test_a_layout_needs_no_flag(tmp_path, files):
    assert read(write(tmp_path, files)) == (EXPECTED, [])


def test_flags_name_any_fields_of_a_tar(tmp_path):
    write(
        tmp_path,
        samples(("left.png", None), ("right.png", "junk"), ("de.txt", "x"), ("en.txt", "*"), ("words", "*")),
    )
    with pytest.raises(BibridgeError, match="left.png, right.png.*--image-column"):
        read(tmp_path)
    with pytest.raises(BibridgeError, match="no field 'lft'.*left.png"):
        read(tmp_path, image_column="lft")
    for field in ("en.txt", "words"):
        assert read(tmp_path, image_column="left.png", text_column=field) == (EXPECTED, [])


@pytest.mark.parametrize("mask", ["{}-masklabel{}.png", "{}.mask{}.png", "conditioning_images/{}{}.png"])
@pytest.mark.parametrize("table", [False, True])
def test_masks_are_listed_but_not_lost(tmp_path, mask, table):
    captions = (
        {"t.csv": "image,text\na.png,a cat\nb.png,a dog"} if table else {"a.txt": "a cat", "b.txt": "a dog"}
    )
    write(tmp_path, IMAGES | captions | {mask.format(key, n): 9 for key in "ab" for n in ("", "1")})
    assert read(tmp_path)[0] == EXPECTED
    report = bibridge.inspect(tmp_path)
    assert (report["pairs"], len(report["skipped"]), report["problem"]) == (2, 4, None)


def test_a_mask_with_its_images_name_gets_no_caption(tmp_path):
    pictures = {"images/a.png": 1, "labels/a.png": 9}
    for name, captions in [("s", {"captions/a.txt": "a cat"}), ("t", {"t.csv": "image,text\na.png,a cat"})]:
        assert read(write(tmp_path / name, pictures | captions))[0] == EXPECTED[:1]


def test_images_that_lost_their_caption_files_still_count(tmp_path):
    write(tmp_path, IMAGES | {"c.png": 3, "a.txt": "a cat"})
    assert "Over half" in bibridge.inspect(tmp_path)["problem"]


@pytest.mark.parametrize(
    "files",
    [
        {"a.png": 1, "a.txt": "x", "b.jxl": b"\xff\x0a", "b.txt": "y"},
        {"b.psd": b"8BPS", "b.txt": "y"},
        {"a.png": 1, "b.jxl": b"\xff\x0a", "t.csv": "image,text\na.png,x\nb.jxl,y"},
        {"a.png": 1, "pics/b.exr": b"v/1", "t.csv": "image,text\na.png,x\nb,y"},
        {"0.tar": tar_bytes({"a.png": 1, "a.txt": "x", "b.qoi": b"qoif", "b.txt": "y"})},
    ],
)
def test_an_unknown_format_is_not_called_missing(tmp_path, files):
    assert bibridge.inspect(write(tmp_path, files))["skipped_by_reason"] == {"unsupported image format": 1}


@pytest.mark.parametrize(
    "text",
    [
        "a.png#0\ta cat\t7\nb.png#0\ta dog\t8",
        "a.png#0,a cat,x\nb.png#0,a dog,y",
        "image\ttext\na.png\ta cat\t7\nb.png\ta dog\t8",
    ],
)
def test_a_further_column_joins_no_caption(tmp_path, text):
    with pytest.warns(BibridgeWarning, match="left out the c"):
        assert read(write(tmp_path, IMAGES | {"tokens.txt": text})) == (EXPECTED, [])


@pytest.mark.parametrize("separator", "\t ,")
def test_flickr_captions_keep_their_commas_and_quotes(tmp_path, separator):
    captions = ['"Rex, a dog', 'a disk of 5"', '" Stop " , it says']
    text = "".join(f"a.png#{n}{separator}{caption}\n" for n, caption in enumerate(captions))
    assert read(write(tmp_path, {"a.png": 1, "tokens.txt": text})) == ([(1, tuple(captions), None)], [])


def test_captions_in_a_workbook(tmp_path):
    with pd.ExcelWriter(write(tmp_path, IMAGES) / "captions.xlsx") as book:
        pd.DataFrame({"Notes": ["none"]}).to_excel(book, sheet_name="About")
        pd.DataFrame({"File name": ["a.png", "b.png"], "Text": ["a cat", "a dog"]}).to_excel(book, startrow=2)
    assert read(tmp_path) == (EXPECTED, [])


def test_a_column_is_found_in_either_unicode_form(tmp_path):
    write(tmp_path, IMAGES | {"t.csv": "image,le\u0301gende\na.png,a cat\nb.png,a dog"})
    assert read(tmp_path, text_column="légende") == (EXPECTED, [])


@pytest.mark.parametrize("pack", [dict, lambda files: {"0.tar": tar_bytes(files)}], ids=["folder", "tar"])
def test_a_code_page_is_named_once_or_by_the_flag(tmp_path, pack, cli):
    text = "mały żółty pies śpi na łące"
    write(
        tmp_path,
        pack(
            IMAGES
            | {"c.png": 3, "a.txt": text.encode("cp1250"), "b.txt": text.encode("cp1250"), "c.txt": text}
        ),
    )
    with pytest.warns(BibridgeWarning, match="read as cp1250") as caught:
        assert [pair.text for pair in bibridge.read_pairs(tmp_path)] == [text] * 3
    assert len(caught) == 1
    assert [pair.text for pair in bibridge.read_pairs(tmp_path, encoding="cp1250")] == [text] * 3
    status, _, said = cli("inspect", tmp_path, "--encoding", "cp1250")
    assert status == 0 and "cp1250" not in said


def test_deep_nesting_is_refused(tmp_path):
    deep = "[" * 500 + '"x"' + "]" * 500
    with pytest.raises(BibridgeError, match="nested too deeply"):
        read(write(tmp_path / "table", IMAGES | {"captions.json": f'{{"a.png": {deep}}}'}))
    assert read(write(tmp_path / "beside", {"a.png": 1, "a.json": deep})) == ([], ["malformed row"])


def test_a_huge_range_is_refused(tmp_path):
    with pytest.raises(BibridgeError, match="over 1,000,000 names"):
        read(f"{tmp_path}/{{0..99999999999}}.tar")


def test_exported_prompts_are_no_formulas(tmp_path):
    write(tmp_path, {"data/-a.png": 1, "data/-a.txt": "=1+1"})
    bibridge.evaluate(tmp_path / "data", export=tmp_path / "rows", split="all", image_size=8)
    with (tmp_path / "rows/prompts.csv").open(newline="") as file:
        assert list(csv.reader(file)) == [["name", "prompt"], ["'-a", "'=1+1"]]
    assert OutsideSamples(None, tmp_path / "rows/prompts.csv").texts(["-a.png"]) == ["=1+1"]


WESTERN = [
    "café",
    "Müller",
    "a £5 note",
    "où",
    "el niño",
    "20° outside",
    "île",
    "Straße",
    "cœur",
    "très bien",
]


@pytest.mark.parametrize("layout", ["folder", "json", "tar", "parquet", "tables"])
def test_short_captions_share_one_code_page(tmp_path, layout):
    images = {f"{n}.png": n for n in range(len(WESTERN))}
    forms = {"json": ("{}.json", '{{"text": "{1}"}}'), "tables": ("part-{}.csv", "image,text\n{}.png,{}")}
    name, form = forms.get(layout, ("{}.txt", "{1}"))
    texts = {name.format(n): form.format(n, text).encode("cp1252") for n, text in enumerate(WESTERN)}
    files = {"0.tar": tar_bytes(images | texts)} if layout == "tar" else images | texts
    if layout == "parquet":
        files = {
            "0.parquet": pd.DataFrame(
                {"image": map(png, images.values()), "text": texts.values()}
            ).to_parquet()
        }
    with pytest.warns(BibridgeWarning, match="read as cp1252"):
        assert read(write(tmp_path, files)) == ([(n, (text,), None) for n, text in enumerate(WESTERN)], [])


def test_sheets_that_are_named_for_splits_give_them(tmp_path):
    with pd.ExcelWriter(write(tmp_path, IMAGES) / "captions.xlsx") as book:
        for split, name in (("Test", "a.png"), ("Train", "b.png")):
            pd.DataFrame({"image": [name], "text": ["x"]}).to_excel(book, sheet_name=split)
    assert read(tmp_path) == ([(1, ("x",), "test"), (2, ("x",), "train")], [])

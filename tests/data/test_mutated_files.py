"""However a file is damaged, each reader gives a result or a BibridgeError."""

import gzip
import io
import json
import random
import zipfile
from contextlib import suppress

import pandas as pd
import pytest
from caption_files import encoded, tar_bytes, write

from bibridge import BibridgeError, read_pairs
from bibridge.config.presets import load_recipe
from bibridge.config.recipe import recipe_type
from bibridge.data.larry import CLONES, COUNTS, GENES, METADATA, read_larry
from bibridge.data.ten_x import read_ten_x
from bibridge.tasks.pictures.reading import open_pictures
from bibridge.tasks.pictures.settings import PictureSettings
from bibridge.tasks.tables.table_data import prepare_tables

pytestmark = pytest.mark.filterwarnings("ignore::bibridge.BibridgeWarning")
MUTATIONS = 60
PIECES = [
    *(bytes([byte]) for byte in b"\0\n\r\t ,;.|\"'#-[]{}\\\xff\xe9"),
    *(b"", b"null", b"[]", b"{}", b"NaN", b"1e999", b"9" * 30, b"Total", b"sep=", b"\xff\xfe", b"\xc2\xb2"),
]
IMAGES = {"a.png": 1, "b.png": 2}
ROWS = [{"image": "a.png", "text": ["a cat"], "split": "test"}, {"image": "b.png", "text": "a dog"}]
COCO = {"images": [{"id": 1, "file_name": "a.png"}], "annotations": [{"image_id": 1, "caption": "a cat"}]}
NUMBERS = "id,a,b\n" + "".join(f"s{n},{n}.5,{n * n}\n" for n in range(9))
MARKET = "%%MatrixMarket matrix coordinate real general\n2 2 2\n1 1 3\n2 2 4\n"
LARRY = {COUNTS: MARKET, CLONES: MARKET, GENES: "A\nB\n", METADATA: "Time point\tWell\n2\t0\n6\t1\n"}
TEN_X = {"matrix.mtx": MARKET, "features.tsv": "E1\tA\nE2\tB\n", "barcodes.tsv": "AC-1\nGT-2\n"}
PAIR = {"before": "a.png", "after": {"path": "b.png"}, "split": "test"}
RECIPE = 'base = "laptop"\n[train]\nsteps = 20\n[network]\nsize = "tiny"\n[cells]\ntimes = [2, "d4"]\n'


def mutated(content, draw):
    for _ in range(draw.randint(1, 4)):
        start = draw.randrange(len(content) + 1)
        end = start + draw.choice([0, 0, 1, 1, 3, 12, len(content)])
        elsewhere = content[draw.randrange(len(content) + 1) :][:12]
        content = content[:start] + draw.choice([*PIECES, *[elsewhere] * 4]) + content[end:]
    return content


def in_workbook(text):
    """The sheet's XML, and what puts XML in its place."""
    pd.read_csv(io.StringIO(text)).to_excel(file := io.BytesIO(), index=False)
    book, sheet = zipfile.ZipFile(file), "xl/worksheets/sheet1.xml"

    def pack(content):
        with zipfile.ZipFile(packed := io.BytesIO(), "w") as copy:
            for name in book.namelist():
                copy.writestr(name, content if name == sheet else book.read(name))
        return packed.getvalue()

    return book.read(sheet), pack


def captions(path):
    return list(read_pairs(path.parent))


def tables(path):
    return prepare_tables((path, path), recipe_type()())


def larry(path):
    return read_larry(path.parent)


def ten_x(path):
    return read_ten_x(path.parent)


def pictures(path):
    return [entry.read() for entry in open_pictures(path, PictureSettings()).entries()]


CASES = {
    "captions.csv": (captions, IMAGES, "Mine\nimage,text,split\na.png,\"['a, b', 'c']\",dev\nb.png,a dog,\n"),
    "tokens.txt": (captions, IMAGES, 'a.png#0\ta "cat"\nb.png#0\ta dog\nb.png#1\ta pup\n'),
    "rows.jsonl": (captions, IMAGES, "\n".join(map(json.dumps, ROWS))),
    "coco.json": (captions, IMAGES, json.dumps(COCO)),
    "meta_cap.json": (captions, IMAGES, json.dumps({"a": {"caption": "a cat"}, "b": {"tags": "dog"}})),
    "a.json": (captions, IMAGES, json.dumps(ROWS[0])),
    "0.tar": (captions, {}, tar_bytes({"0.img": 1, "0.cap": "x", "1.img": 2, "1.cap": "y"})[:5120]),
    "ids.csv": (tables, {}, NUMBERS),
    "german.csv": (tables, {}, "Titel;;\n;2019;2020\nx;1.234,5;2\ny;3;4,5\nz;5;6\nSumme;1.242,5;12,5\n"),
    "spaced.txt": (tables, {}, '"a" "b"\n"1" 1.5 2\n"2" 3 4\n"3" 5 6e1\n'),
    "bare.csv": (tables, {}, "1,2\n3,4\n5,6\n7,9\n"),
    "packed.csv.gz": (tables, {}, gzip.compress(NUMBERS.encode(), mtime=0)),
    "book.xlsx": (tables, {}, NUMBERS),
    COUNTS: (larry, LARRY, MARKET),
    METADATA: (larry, LARRY, LARRY[METADATA]),
    "features.tsv": (ten_x, TEN_X, TEN_X["features.tsv"]),
    "metadata.csv": (ten_x, TEN_X, "cell,day,type\nAC-1,2,a\nGT-2,6,b\n"),
    "pairs.csv": (pictures, IMAGES, "Mine\nbefore,after,split\na.png,b.png,test\nb.png,a.png,\n"),
    "pairs.jsonl": (pictures, IMAGES, f"{json.dumps(PAIR)}\n" * 2),
    "recipe.toml": (load_recipe, {}, RECIPE),
}


@pytest.mark.parametrize("name", CASES)
def test_a_damaged_file_gives_a_result_or_a_message(tmp_path, name):
    read, others, content = CASES[name]
    content, pack = in_workbook(content) if name.endswith(".xlsx") else (encoded(content), bytes)
    path, draw = write(tmp_path, others | {name: pack(content)}) / name, random.Random(name)
    assert read(path)
    for _ in range(MUTATIONS):
        path.write_bytes(pack(mutated(content, draw)))
        with suppress(BibridgeError):
            read(path)

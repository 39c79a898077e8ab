"""A model that is passed on keeps its author's card, and does not say where their files are."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from tiny_judges import tiny_bert, tiny_dino
from toy_data import TINY

import bibridge
from bibridge.model.privacy import without_paths

pytestmark = pytest.mark.usefixtures("no_loss_plots")


def files_naming(place, folder):
    return [path.name for path in Path(folder).glob("*.*") if str(place).encode() in path.read_bytes()]


@pytest.mark.parametrize(
    ("text", "kept"),
    [
        ("/home/ada/scans/a b.csv", ".../a b.csv"),
        ("/mnt/ward 3/", ".../ward 3"),
        ("C:\\Users\\ada\\a.csv", ".../a.csv"),
        ("\\\\server\\share\\a.csv", ".../a.csv"),
        ("~ada/a.csv", ".../a.csv"),
        ("../../ada/a.csv", ".../a.csv"),
        ("/home/ada", "..."),
        ("C:/Users/ada", "..."),
        *((text, text) for text in ("facebook/dinov2-small", "obsm/X_pca", "/", "~5 mg", ".../a.csv")),
    ],
)
def test_only_the_last_name_of_a_path_is_kept(text, kept):
    assert without_paths({"a": [text, 1, None]}) == {"a": [kept, 1, None]}


def test_a_model_of_tables_names_no_folder_even_if_it_was_stored_with_one(tmp_path):
    rows, sides = np.random.default_rng(0).normal(size=(100, 2)), {}
    for side, values in {"source": rows, "target": -rows}.items():
        sides[side] = tmp_path / f"{side}.csv"
        pd.DataFrame(values, columns=["a", "b"]).to_csv(sides[side], index=False)
    bibridge.train(**sides, out="first", steps=2)
    bibridge.train(**sides, out="tuned", steps=2, from_model=tmp_path / "first")
    assert files_naming(tmp_path, "first") == files_naming(tmp_path, "tuned") == []
    assert bibridge.evaluate(**sides, model="tuned", count=2)["results"]

    config = Path("tuned/config.json")
    config.write_text(config.read_text().replace('".../', json.dumps(f"{tmp_path}/")[:-1]))
    assert files_naming(tmp_path, "tuned") == ["config.json"]
    bibridge.Pipeline.from_pretrained("tuned").save_pretrained("copy")
    assert files_naming(tmp_path, "copy") == []


def test_folders_of_encoders_are_not_named_and_may_be_given_again(shapes, tmp_path):
    tiny_bert(text := tmp_path / "bert")
    tiny_dino(image := tmp_path / "dino")
    settings = TINY | {"encoders.text": str(text), "encoders.image": str(image), "encoders.image_size": 28}
    bibridge.train(shapes, "first", steps=1, set=settings)
    bibridge.train(shapes, "tuned", steps=1, from_model="first", set={"encoders.text": str(text)})
    for folder in ("first", "tuned"):
        assert files_naming(tmp_path.parent, folder) == []


def test_an_authors_words_outlast_saving_and_training_in_any_encoding():
    rows, card = np.random.default_rng(0).normal(size=(100, 2)), Path("model/README.md")
    pipeline = bibridge.train(source=rows, target=-rows, out="model", steps=2)
    edited = card.read_bytes().replace(b"---\n", b"---\nlicense: mit\n", 1).replace(b"A bibridge", b"My")
    edited = (edited + "- Patients: 12\n\u00a9 Ada\n".encode("cp1252")).replace(b"\n", b"\r\n")
    card.write_bytes(edited)
    pipeline.save_pretrained("copy")
    assert Path("copy/README.md").read_bytes() == edited
    bibridge.train(source=rows, target=-rows, out="model", steps=4)
    changed = set(card.read_bytes().split(b"\r\n")) ^ set(edited.split(b"\r\n"))
    assert {line for line in changed if not line.startswith(b"- Minutes")} == {b"- Steps: 2", b"- Steps: 4"}

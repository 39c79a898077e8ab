"""Every flag acts or is refused, a refusal names what the user did, and their text stays text."""

import shutil
from pathlib import Path

import pytest
from PIL import Image

import bibridge


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("imagine cat --model emoij", "Did you mean 'emoji'?"),
        ("train SHAPES --out m --from emoij", "Did you mean 'emoji'?"),
        ("imagine cat --out x.txt", "x.txt is neither a folder nor the name of a picture"),
        ("imagine cat --out x.pgn", "x.pgn is neither"),
        ("vary --text cat --out x.png", "cannot be the picture x.png"),
        ("edit PICTURE --to cat --rewriter x --model PICTURES", "--rewriter names the model for --auto"),
        ("train SHAPES --out x.txt", "x.txt is the name of a file"),
        ("inspect SHAPES --out x.json", "x.json is the name of a file"),
        ("prepare SHAPES --out x.npz", "x.npz is the name of a file"),
        ("compare SHAPES --out x.html", "x.html is the name of a file"),
        ("evaluate SHAPES --model PICTURES --out x.json", "x.json is the name of a file"),
        ("demo --out x.html", "x.html is the name of a file"),
        ("train SHAPES --out m --time-key day", "--time-key cannot be used with images"),
        ("inspect emoji --clone-key clone", "--clone-key cannot be used with images"),
        ("inspect LISTING --label-key kind", "--label-key cannot be used with images"),
        ("inspect SHAPES --source a --target b", "--source, --target cannot be used with images"),
        ("inspect SHAPES --set cells.components=3", "--set cells.components cannot be used with images"),
        ("inspect --source A --target B --image-root x", "--image-root cannot be used with tables"),
        ("train --source A --target B --out m --set image.size=64", "--set image.size cannot be used with"),
        ("train --source A --target B --out m --set train.jitter=0.1", "--set train.jitter cannot be used"),
        ("train SHAPES --out ROWS", "holds a model of two tables, and this data is images"),
        ("evaluate --source A --target B", "Name your model with --model"),
        ("evaluate cells.h5ad --model PICTURES", "cells.h5ad is taken for cells"),
    ],
)
def test_a_refusal_names_what_was_done(
    refused, shapes, shapes_model, rows_model, two_tables, command, message
):
    named = {
        "SHAPES": shapes,
        "PICTURES": shapes_model,
        "ROWS": rows_model,
        "LISTING": shapes / "metadata.csv",
    }
    named |= {"PICTURE": shapes / "large-red-disc.png", "A": two_tables["source"], "B": two_tables["target"]}
    assert message in refused(*(named.get(word, word) for word in command.split()))
    assert not list(Path().iterdir())


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("evaluate SHAPES --export x --out y --steps 3", "With --export there is no use for --out, --steps."),
        ("imagine disc --model MODEL --steps 2 --overwrite", "--overwrite does nothing here"),
    ],
)
def test_a_harmless_flag_that_cannot_act_says_so(cli, shapes, shapes_model, command, message):
    status, _, errors = cli(
        *({"SHAPES": shapes, "MODEL": shapes_model}.get(word, word) for word in command.split())
    )
    assert status == 0 and message in errors


def test_a_mistyped_model_folder_gets_its_neighbour(refused, rows_model):
    assert f"Did you mean {str(rows_model)!r}?" in refused("imagine", "cat", "--model", f"{rows_model}x")


def test_a_recipe_file_may_serve_other_data_too_but_is_told_what_is_idle(two_tables):
    Path("mine.toml").write_text("[image]\nsize = 64\n")
    with pytest.warns(bibridge.BibridgeWarning, match="do nothing with tables: image.size"):
        assert bibridge.inspect(**two_tables, recipe="mine.toml")["pairs"] == 60


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('base = "LAPTOP"', "has base = 'LAPTOP', which is neither .* Did you mean 'laptop'"),
        ('base = ""', "has base = '', which is neither"),
        ("network.size = [1]", r"no network.size \[1\]"),
    ],
)
def test_a_slip_in_a_recipe_is_quoted_as_it_was_written(two_tables, text, message):
    Path("mine.toml").write_text(text)
    with pytest.raises(bibridge.BibridgeError, match=message):
        bibridge.inspect(**two_tables, recipe="mine.toml")


def test_an_empty_recipe_gets_a_word(two_tables):
    Path("mine.toml").touch()
    with pytest.warns(bibridge.BibridgeWarning, match="mine.toml has no settings"):
        bibridge.inspect(**two_tables, recipe="mine.toml")


def test_control_codes_never_reach_the_terminal(cli, shapes, shapes_model):
    wild = "\x1b[2J\x9b\r\u202e"
    folder = Path(shutil.copytree(shapes, "data"))
    with (folder / "metadata.csv").open("a", encoding="utf-8") as file:
        file.write("\x1b[2Jgone.png,a cat,train\n")
    Path("few").mkdir()
    Image.new("RGB", (8, 8)).save(f"few/{wild}.png")
    Path(f"few/bad{wild}.png").write_text("no picture")
    for command in (
        ["inspect", folder],
        ["caption", "few", "--model", shapes_model],
        ["caption", f"absent{wild}.png", "--model", shapes_model],
        ["inspect", "a", "extra\x1b[2J"],
    ):
        said = "".join(cli(*command)[1:])
        assert "\\x1b[2J" in said and not set(said) & set("\x1b\x9b\r\u202e"), command


def test_messages_in_python_are_disarmed_too():
    with pytest.raises(bibridge.BibridgeError) as caught:
        bibridge.inspect("absent\x1b[2J")
    assert "absent\\x1b[2J" in str(caught.value)

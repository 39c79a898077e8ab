"""A keyword is declared once, and serves Python and the command line alike."""

import inspect

import pytest
from typer.main import get_command

import bibridge
from bibridge.cli import app

FUNCTIONS = {"translate": "translate_to_file", "fates": "annotate_fates", "import": "import_checkpoints"}
FUNCTIONS |= {name: name for name in ("inspect", "prepare", "train", "distill", "evaluate", "compare")}


@pytest.mark.parametrize(("command", "function"), FUNCTIONS.items())
def test_every_flag_is_a_keyword(command, function):
    flags = {parameter.name for parameter in get_command(app).commands[command].params} - {"json"}
    assert flags <= inspect.signature(getattr(bibridge, function)).parameters.keys()


def test_a_keyword_that_is_unknown_or_of_no_use_is_refused():
    pipe = bibridge.Pipeline.from_pretrained("emoji", device="cpu")
    with pytest.raises(TypeError, match="unexpected keyword argument 'sed'"):
        pipe.imagine("fox", sed=1)
    with pytest.raises(
        bibridge.BibridgeError, match="--reverse, --to-time cannot be used with a model of cap"
    ):
        pipe.trace("fox", reverse=True, to_time=0)
    assert len(pipe.trace("fox", reverse=False, to_time=None, steps=2)) == 3

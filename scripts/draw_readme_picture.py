"""Draw docs/images/portraits.png with the built-in model: python scripts/draw_readme_picture.py

The pictures are the first samples of seed 0, at twice their size.
"""

import textwrap
from pathlib import Path

from matplotlib.figure import Figure
from PIL import Image

import bibridge

PROMPTS = ("a smiling person with a bun and glasses, in a red top", "a person with an afro and sunglasses")
SOURCE = "a smiling person with short hair and glasses, in a blue top"
EDITS = {"smiling": "surprised", "short hair": "a beanie", "glasses": "sunglasses", "blue": "yellow"}
STRENGTHS = (0.5, 0.7, 0.8, 0.9, 1.0)
COLUMNS, DOTS_PER_INCH = 6, 128

Line = tuple[str, str, list[Image.Image], list[str]]
"""A verb, what it was given, its pictures and what stands below them."""


def lines_of(pipe: bibridge.Pipeline) -> list[Line]:
    lines: list[Line] = [("imagine", f"“{text}”", pipe.imagine(text, count=COLUMNS), []) for text in PROMPTS]
    people = pipe.imagine("a person", count=COLUMNS)
    lines.append(("caption", "The same model goes back", people, pipe.caption(people)))
    (source,) = pipe.imagine(SOURCE)
    changes = [*EDITS.items(), ("with short", "with dark skin, short")]
    edited = [
        pipe.edit(source, caption=SOURCE, to=SOURCE.replace(*change), frames=1).images[0]
        for change in changes
    ]
    lines.append(
        ("edit", "Change the words", [source, *edited], ["the source", *EDITS.values(), "dark skin"])
    )
    varied = [pipe.vary(source, strength=strength, count=1)[0] for strength in STRENGTHS]
    below = ["the source", *(f"strength {strength}" for strength in STRENGTHS)]
    return [*lines, ("vary", "Go toward the text, and come back", [source, *varied], below)]


def main() -> None:
    lines = lines_of(bibridge.Pipeline.from_pretrained("portraits"))
    # In inches, of which a picture takes one.
    margin, step, tops = 1.6, 1.12, [0.1]
    wrapped = [[textwrap.fill(text, 21) for text in below] for *_, below in lines]
    for below in wrapped:
        tops.append(tops[-1] + step + 0.125 * max((1 + text.count("\n") for text in below), default=0))
    width, height = margin + COLUMNS * step, tops[-1]
    figure = Figure((width, height), DOTS_PER_INCH)

    def write(left: float, top: float, text: str, **style: object) -> None:
        figure.text(left / width, 1 - top / height, text, va="top", **style)

    for top, (verb, given, pictures, _), below in zip(tops, lines, wrapped, strict=False):
        write(0.1, top + 0.15, verb, size=12, weight="bold", family="monospace")
        write(0.1, top + 0.42, textwrap.fill(given, 22), size=8.5, color="#444")
        for column, picture in enumerate(pictures):
            doubled = picture.resize((DOTS_PER_INCH,) * 2, Image.Resampling.LANCZOS)
            figure.figimage(
                doubled, (margin + column * step) * DOTS_PER_INCH, (height - top - 1) * DOTS_PER_INCH
            )
        for column, text in enumerate(below):
            write(margin + column * step + 0.5, top + 1.04, text, size=6.5, ha="center")
    figure.savefig(Path(__file__).parents[1] / "docs" / "images" / "portraits.png")


if __name__ == "__main__":
    main()

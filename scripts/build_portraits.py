"""Render the data of the `portraits` model from Open Peeps (Pablo Stanley, CC0) into one Parquet file.

python scripts/build_portraits.py portraits.parquet                   needs `npm` on the PATH
python scripts/build_portraits.py portraits.parquet --package peeps   from the unpacked npm package

Needs resvg-py. The names of the parts are model-labelled. Parts that look alike at 64 pixels share a name.
"""

import argparse
import io
import random
import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import resvg_py
from build_emoji import fetch
from PIL import Image, ImageColor

PACKAGE = "@dicebear/open-peeps@9.4.3"
FRAME = "70 50 640 640"
NONE = "none"

# Each part's names, and the shapes or colours of each. Left out: the bear, monsters, masks, and shapes that
# no everyday word tells from their neighbours.
PARTS = {
    "hair": {
        "short hair": "short1 short2 short3 short4 short5 grayShort shaved2 pomp",
        "long hair": "long longBangs longCurly bangs mediumBangs mediumBangs2 medium3",
        "bob": "bangs2 medium1 mediumStraight mediumBangs3",
        "afro": "afro longAfro",
        "bun": "bun bun2 grayBun grayMedium",
        "hair knots": "bantuKnots buns",
        "braids": "cornrows cornrows2",
        "dreadlocks": "dreads1 dreads2 twists",
        "flattop": "flatTop flatTopLong",
        "mohawk": "mohawk mohawk2",
        "bald head": "noHair1 noHair2",
        "beanie": "hatBeanie",
        "hat": "hatHip",
        "hijab": "hijab",
        "turban": "turban",
    },
    "expression": {
        "smiling": "smile calm cute",
        "grinning": "smileBig smileTeethGap",
        "laughing": "smileLOL",
        "lovestruck": "lovingGrin1 lovingGrin2",
        "serious": "serious suspicious",
        "sad": "solemn tired",
        "worried": "concerned concernedFear",
        "surprised": "awe fear hectic",
        "angry": "veryAngry rage",
    },
    "beard": {
        NONE: NONE,
        "beard": "chin full full2 full3",
        "goatee": "goatee1 goatee2",
        "moustache": "moustache2 moustache3 moustache5 moustache6 moustache7",
    },
    "glasses": {
        NONE: NONE,
        "glasses": "glasses glasses3 glasses4 glasses5",
        "sunglasses": "sunglasses sunglasses2",
        "eyepatch": "eyepatch",
    },
    "hair_colour": {
        "black": "#000000",
        "brown": "#6b3f22",
        "blond": "#f0d060",
        "ginger": "#d9531e",
        "grey": "#c4c4c8",
    },
    "skin": {"light": "#ffdbb4 #f7cba6", "medium": "#d08b5b #dba06e", "dark": "#8d5a36 #7a5540"},
    "top": {
        "red": "#e03a34",
        "orange": "#ff9220",
        "yellow": "#fde74c",
        "green": "#3fb950",
        "blue": "#3f82e8",
        "purple": "#8e54d0",
        "pink": "#ff9ccf",
    },
}
# Relative frequencies, where a name is not as common as the others of its part.
WEIGHTS = {
    "hair": {"short hair": 2, "long hair": 2, "bun": 1.5},
    "beard": {NONE: 6},
    "glasses": {NONE: 5, "glasses": 2.5},
}
# How often a caption names a part that shows.
NAMED = {
    "hair": 0.75,
    "expression": 0.65,
    "beard": 0.75,
    "glasses": 0.75,
    "hair_colour": 0.6,
    "skin": 0.4,
    "top": 0.55,
}
HAIRLESS = ("bald head", "beanie", "hat", "hijab", "turban")
TOLD_BY_MOUTH = ("smiling", "grinning", "laughing")
HEADS_OVER_TOP = ("long", "longBangs")
COUNTABLE = ("afro", "bob", "bun", "flattop", "mohawk", "beard", "goatee", "moustache", "eyepatch", *HAIRLESS)

# No training picture has both parts of a pairing, and every caption of the split names both parts of one.
HELD_OUT = {
    "test": [
        {"hair": "afro", "glasses": "sunglasses"},
        {"hair": "bun", "top": "green"},
        {"hair": "mohawk", "expression": "sad"},
        {"hair": "hat", "beard": "moustache"},
        {"hair": "braids", "expression": "angry"},
        {"hair": "turban", "glasses": "eyepatch"},
        {"hair": "bald head", "top": "pink"},
        {"hair": "bob", "expression": "grinning"},
        {"expression": "laughing", "top": "purple"},
        {"expression": "surprised", "beard": "goatee"},
        {"beard": "beard", "top": "yellow"},
        {"hair_colour": "ginger", "glasses": "glasses"},
    ],
    "validation": [
        {"hair": "dreadlocks", "glasses": "glasses"},
        {"hair": "beanie", "expression": "worried"},
        {"hair": "flattop", "beard": "beard"},
        {"hair": "hijab", "expression": "lovestruck"},
        {"hair": "hair knots", "top": "red"},
        {"expression": "serious", "top": "orange"},
        {"beard": "goatee", "glasses": "eyepatch"},
        {"hair_colour": "grey", "top": "blue"},
    ],
}

LAYERS = {"hair": "head", "expression": "face", "beard": "facialHair", "glasses": "accessories"}
COLOURS = {"skin": "skin", "top": "clothing", "hair_colour": "headContrast"}


def read_shapes(folder: Path | None) -> dict[tuple[str, str], str]:
    """The SVG of the body and of each (part, shape), in place, with a format field for each colour."""
    names = ["lib/index.js", *(f"lib/components/{layer}.js" for layer in LAYERS.values())]
    files = {name: (folder / name).read_bytes() for name in names} if folder else fetch(PACKAGE, *names)
    index, *layers = (
        re.sub(r"\$\{escape\.xml\(`\$\{colors\.(\w+)\}`\)\}", r"{\1}", files[name].decode()) for name in names
    )
    places = {
        layer: place for place, layer in re.findall(r'<g transform="([^"]+)">[^<]*?components\.(\w+)', index)
    }
    shapes = {("body", "body"): re.findall(r"body: `(.*?)<g transform", index)[0]}
    for (part, layer), source in zip(LAYERS.items(), layers, strict=True):
        for shape, svg in re.findall(r"(\w+): \(components, colors\) => `(.*?)`", source):
            shapes[part, shape] = f'<g transform="{places[layer]}">{svg}</g>'
    return shapes


def render_layer(svg: str, size: int) -> np.ndarray:
    """A layer is affine in its colours and in what lies under it.

    Returns [size * size, 7]: its own RGB, the weight of each of `COLOURS`, and the weight of what lies under.
    """

    def render(white: str | None) -> np.ndarray:
        body = svg.format(**{field: "#fff" if field == white else "#000" for field in COLOURS.values()})
        png = resvg_py.svg_to_bytes(
            svg_string=f'<svg xmlns="http://www.w3.org/2000/svg" width="{4 * size}" height="{4 * size}" '
            f'viewBox="{FRAME}" fill="none">{body}</svg>',
            background="#fff" if white == "under" else "#000",
            skip_system_fonts=True,
        )
        picture = Image.open(io.BytesIO(bytes(png))).convert("RGB").reduce(4)
        return np.asarray(picture, np.float32).reshape(-1, 3) / 255

    own = render(None)
    return np.hstack([own, *((render(white) - own)[:, :1] for white in (*COLOURS.values(), "under"))])


def choose_portrait(rng: random.Random, dyed_heads: set[str]) -> tuple[dict[str, str], dict[str, str]]:
    """The name of each part, and its shape or colour."""
    names = {
        part: rng.choices(list(options), [WEIGHTS.get(part, {}).get(name, 1) for name in options])[0]
        for part, options in PARTS.items()
    }
    if names["hair"] == "hijab":
        names["beard"] = NONE
    heads = PARTS["hair"][names["hair"]].split()
    # Most heads are inked in black, and only the others take a colour.
    if names["hair_colour"] != "black" and (dyed := [head for head in heads if head in dyed_heads]):
        heads = dyed
    else:
        names["hair_colour"] = "black"
    shapes = {part: rng.choice(PARTS[part][name].split()) for part, name in names.items()}
    return names, shapes | {"hair": rng.choice(heads)}


def visible_parts(names: dict[str, str], shapes: dict[str, str]) -> dict[str, str]:
    hidden = {
        "hair_colour": names["hair"] in HAIRLESS,
        "top": shapes["hair"] in HEADS_OVER_TOP,
        "expression": names["glasses"] == "sunglasses"
        and (names["beard"] != NONE or names["expression"] not in TOLD_BY_MOUTH),
    }
    return {part: name for part, name in names.items() if not hidden.get(part)}


def write_caption(named: dict[str, str]) -> str:
    """For example "a smiling person with dark skin, a blond bun and glasses, in a red top"."""

    def phrase(*words: str | None, article: bool) -> str:
        text = " ".join(filter(None, words))
        return f"{'an' if text[0] in 'aeiou' else 'a'} {text}" if article else text

    features = [f"{named['skin']} skin"] if "skin" in named else []
    if "hair" in named or "hair_colour" in named:
        hair = named.get("hair", "hair")
        length, style = hair.split() if hair in ("short hair", "long hair") else (None, hair)
        features.append(phrase(length, named.get("hair_colour"), style, article=hair in COUNTABLE))
    features += [
        phrase(named[part], article=named[part] in COUNTABLE)
        for part in ("beard", "glasses")
        if part in named
    ]
    caption = phrase(named.get("expression"), "person", article=True)
    if features:
        caption += " with " + " and ".join(filter(None, [", ".join(features[:-1]), features[-1]]))
    if "top" in named:
        caption += f"{',' if features else ''} in {phrase(named['top'], 'top', article=True)}"
    return caption


def portraits(
    svgs: dict[tuple[str, str], str], split: str, rng: random.Random
) -> Iterator[tuple[dict[str, str], dict[str, str], str]]:
    """Endless portraits of one split: the visible parts, the shapes and colours, and a caption."""
    dyed_heads = {shape for (part, shape), svg in svgs.items() if part == "hair" and "{headContrast}" in svg}
    barred = [pairing for other, pairings in HELD_OUT.items() if other != split for pairing in pairings]
    while True:
        pairing = rng.choice(HELD_OUT.get(split, [{}]))
        while True:
            names, shapes = choose_portrait(rng, dyed_heads)
            visible = visible_parts(names, shapes)
            if pairing.items() <= visible.items() and not any(
                other.items() <= names.items() for other in barred
            ):
                break
        named = {
            part: name
            for part, name in visible.items()
            # Most hair is black, which people seldom mention.
            if part in pairing or (name != NONE and rng.random() < (0.15 if name == "black" else NAMED[part]))
        }
        if named:
            yield visible, shapes, write_caption(named)


def composite(layers: dict[tuple[str, str], np.ndarray], shapes: dict[str, str], size: int) -> bytes:
    """The portrait on white, as a PNG."""
    colours = np.vstack([np.eye(3) * 255, *(ImageColor.getrgb(shapes[part]) for part in COLOURS)]).astype(
        np.float32
    )
    pixels = np.full((size * size, 3), 255, np.float32)
    for key in [("body", "body"), *((part, shapes[part]) for part in LAYERS if shapes[part] != NONE)]:
        pixels = layers[key][:, :6] @ colours + layers[key][:, 6:] * pixels
    png = io.BytesIO()
    Image.fromarray(pixels.round().clip(0, 255).astype(np.uint8).reshape(size, size, 3)).save(
        png, "PNG", compress_level=1
    )
    return png.getvalue()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("out", type=Path, help="the Parquet file to write")
    parser.add_argument("--package", type=Path, help=f"the unpacked folder of {PACKAGE}")
    parser.add_argument("--size", type=int, default=64, help="side in pixels")
    parser.add_argument("--train", type=int, default=60_000, help="training pictures")
    parser.add_argument(
        "--held-out", type=int, default=600, help="pictures for validation, and as many for test"
    )
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    if min(options.size, options.train, options.held_out) < 1:
        parser.error("--size, --train and --held-out must be at least 1")

    svgs = read_shapes(options.package)
    layers = {key: render_layer(svg, options.size) for key, svg in svgs.items()}
    rows = []
    for split, count in {
        "train": options.train,
        "validation": options.held_out,
        "test": options.held_out,
    }.items():
        for visible, shapes, caption in islice(
            portraits(svgs, split, random.Random(f"{options.seed} {split}")), count
        ):
            image = {"bytes": composite(layers, shapes, options.size), "path": f"{len(rows):06}.png"}
            rows.append(
                {"image": image, "text": caption, "split": split}
                | {part: visible.get(part) for part in PARTS}
            )
    table = pa.Table.from_pylist(rows)
    options.out.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(table, options.out, row_group_size=1000)
    print(f"Wrote {len(rows):,} portraits of {options.size} x {options.size} pixels to {options.out}")


if __name__ == "__main__":
    main()

"""Pictures with their captions, as one image."""

import textwrap
from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageDraw, ImageFont, ImageOps
from PIL.PngImagePlugin import PngInfo

from bibridge.modalities.picture.files import read_picture
from bibridge.runtime.console import one_line
from bibridge.runtime.files import atomic

_TILE, _GAP, _LINE_HEIGHT, _LETTERS_PER_LINE, _MOST_LINES = 128, 10, 13, 20, 6
_REST_MS = 1000
# WebP holds 16,383 pixels a side, which the largest sheet must fit.
_MOST_COLUMNS, _MOST_ROWS = 60, 45
_EDIT_MARK = "An edit by bibridge"
LARGEST_TILE = 256


def captioned_sheet(images: Sequence[Image.Image], captions: Sequence[str], columns: int = 8) -> Image.Image:
    side = max(_TILE, min(LARGEST_TILE, max(read_picture(image).size[0] for image in images)))
    letters = _LETTERS_PER_LINE * side // _TILE
    wrapped = [
        textwrap.wrap(one_line(caption), letters, max_lines=_MOST_LINES, placeholder=" ...")
        for caption in captions
    ]
    columns = min(max(columns, -(-len(images) // _MOST_ROWS)), len(images), _MOST_COLUMNS)
    width, height = side + _GAP, side + _GAP + 4 + _LINE_HEIGHT * max(map(len, wrapped))
    sheet = Image.new("RGB", (columns * width + _GAP, -(-len(images) // columns) * height + _GAP), "white")
    draw = ImageDraw.Draw(sheet)
    for index, (image, lines) in enumerate(zip(images, wrapped, strict=True)):
        left, top = _GAP + index % columns * width, _GAP + index // columns * height
        sheet.paste(ImageOps.pad(_glimpse(image), (side, side), color="white"), (left, top))
        for number, line in enumerate(lines):
            draw.text((left, top + side + 2 + number * _LINE_HEIGHT), line, fill="black", font=_font())
    return sheet


def tile(colours: np.ndarray) -> Image.Image:
    """A square for a sheet, with all of (H, W, 3) uint8 in it and its pixels unblurred."""
    picture = Image.fromarray(colours)
    side = min(max(picture.size) * -(-_TILE // max(picture.size)), LARGEST_TILE)
    method = Image.Resampling.NEAREST if side >= max(picture.size) else Image.Resampling.BOX
    return ImageOps.pad(picture, (side, side), method, color="white")


def save_strip(images: Sequence[Image.Image], captions: Sequence[str], path: Path) -> None:
    """The frames of an edit, side by side."""
    note = PngInfo()
    note.add_text("comment", _EDIT_MARK)
    with atomic(path) as scratch:
        captioned_sheet(images, captions, len(images)).save(scratch, pnginfo=note)


def is_of_an_edit(path: Path) -> bool:
    """Whether it is a PNG strip or an animation that was saved here."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return _EDIT_MARK.encode() in file.read(1024)


def save_animation(images: Sequence[Image.Image], captions: Sequence[str], path: Path) -> None:
    """A GIF that goes there and back, resting at each end."""
    sheets = [captioned_sheet([image], [caption]) for image, caption in zip(images, captions, strict=True)]
    height = max(sheet.height for sheet in sheets)
    frames = [ImageOps.expand(sheet, (0, 0, 0, height - sheet.height), "white") for sheet in sheets]
    loop = frames + frames[-2:0:-1]
    durations = [_REST_MS // len(frames) + 20] * len(loop)
    durations[0] = durations[len(frames) - 1] = _REST_MS
    options = {"append_images": loop[1:], "duration": durations, "loop": 0, "comment": _EDIT_MARK}
    with atomic(path) as scratch:
        loop[0].save(scratch, None, save_all=True, **options)


def _glimpse(image: Any) -> Image.Image:
    """Of a picture with more than a viewer shows, the first slice and channels."""
    flat = read_picture(image).slices()[0]
    return (flat if flat.is_colour else replace(flat, values=flat.values[..., :3])).rgb()


@cache
def _font() -> ImageFont.FreeTypeFont:
    """matplotlib's own font, which covers far more scripts than Pillow's."""
    import matplotlib

    return ImageFont.truetype(Path(matplotlib.get_data_path(), "fonts", "ttf", "DejaVuSans.ttf"), 11)

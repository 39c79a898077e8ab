"""Pictures with their captions, as one image."""

import textwrap
from collections.abc import Sequence
from functools import cache
from pathlib import Path

from PIL import Image, ImageDraw, ImageFont, ImageOps
from PIL.PngImagePlugin import PngInfo

from bibridge.modalities.picture.files import open_image
from bibridge.runtime.console import one_line
from bibridge.runtime.errors import BibridgeError
from bibridge.runtime.files import atomic

_TILE, _GAP, _LINE_HEIGHT, _LETTERS_PER_LINE, _MOST_LINES = 128, 10, 13, 20, 6
_REST_MS = 1000
# WebP holds 16,383 pixels a side, which the largest sheet must fit.
_MOST_COLUMNS, _MOST_ROWS = 60, 45
_EDIT_MARK = "An edit by bibridge"
LOSSLESS_SUFFIXES = (".png", ".tif")


def captioned_sheet(images: Sequence[Image.Image], captions: Sequence[str], columns: int = 8) -> Image.Image:
    tile = max(_TILE, min(256, max(image.width for image in images)))
    letters = _LETTERS_PER_LINE * tile // _TILE
    wrapped = [
        textwrap.wrap(one_line(caption), letters, max_lines=_MOST_LINES, placeholder=" ...")
        for caption in captions
    ]
    columns = min(max(columns, -(-len(images) // _MOST_ROWS)), len(images), _MOST_COLUMNS)
    width, height = tile + _GAP, tile + _GAP + 4 + _LINE_HEIGHT * max(map(len, wrapped))
    sheet = Image.new("RGB", (columns * width + _GAP, -(-len(images) // columns) * height + _GAP), "white")
    draw = ImageDraw.Draw(sheet)
    for index, (image, lines) in enumerate(zip(images, wrapped, strict=True)):
        left, top = _GAP + index % columns * width, _GAP + index // columns * height
        sheet.paste(ImageOps.pad(open_image(image), (tile, tile), color="white"), (left, top))
        for number, line in enumerate(lines):
            draw.text((left, top + tile + 2 + number * _LINE_HEIGHT), line, fill="black", font=_font())
    return sheet


def lossless_suffix(image: Image.Image) -> str:
    """PNG holds up to 16 bits."""
    return LOSSLESS_SUFFIXES[image.mode in ("I", "F")]


def save_image(image: Image.Image, path: Path) -> None:
    if image.mode not in ("RGB", "L") and path.suffix.lower() not in (
        lossless_suffix(image),
        ".tif",
        ".tiff",
    ):
        raise BibridgeError(
            f"{path} cannot hold this picture's palette or depth. End the name in {lossless_suffix(image)}."
        )
    with atomic(path) as scratch:
        image.save(scratch)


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
    durations = [
        _REST_MS if index in (0, len(frames) - 1) else _REST_MS // len(frames) + 20
        for index in range(len(loop))
    ]
    with atomic(path) as scratch:
        loop[0].save(
            scratch, save_all=True, append_images=loop[1:], duration=durations, loop=0, comment=_EDIT_MARK
        )


@cache
def _font() -> ImageFont.FreeTypeFont:
    """matplotlib's own font, which covers far more scripts than Pillow's."""
    import matplotlib

    return ImageFont.truetype(Path(matplotlib.get_data_path(), "fonts", "ttf", "DejaVuSans.ttf"), 11)

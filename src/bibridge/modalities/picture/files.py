"""Reading, writing and finding picture files. A new format is one entry of `FORMATS`."""

import io
import os
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from PIL import Image, ImageOps

from bibridge.modalities.picture.arrays import is_array, picture_of_array
from bibridge.modalities.picture.colours import in_srgb
from bibridge.modalities.picture.picture import (
    CORRUPT_IMAGE,
    MISSING_FILE,
    TOO_MANY_PIXELS,
    UNREADABLE_FILE,
    UNSUPPORTED_IMAGE,
    Picture,
    UnreadableImage,
)
from bibridge.modalities.picture.tiff import read_tiff, write_tiff
from bibridge.runtime.errors import BibridgeError, first_line
from bibridge.runtime.files import atomic
from bibridge.runtime.limits import Limit

MAX_PIXELS = Limit.PIXELS.most


@dataclass(frozen=True)
class FileFormat:
    name: str
    suffixes: tuple[str, ...]
    """Of the files that are looked for in folders. A file is read by its content, whatever it is called."""
    signature: bytes
    """A regular expression for a file's first 32 bytes."""
    read: Callable[[BinaryIO], Picture]
    write: Callable[[Picture, Path], None] | None = None
    holds: Callable[[Picture], bool] = lambda picture: _is_plain(picture)
    """Whether `write` keeps that picture's channels, depth, palette and slices."""


def _read_with_pillow(plugin: str, file: BinaryIO) -> Picture:
    return _of_pillow(_pillow_header(plugin, file))


def _write_with_pillow(picture: Picture, path: Path) -> None:
    picture.image().save(path)


def _read_png(file: BinaryIO) -> Picture:
    """Pillow keeps only the high bytes of 16-bit colour."""
    depth, colour_type = file.read(26)[24:]
    header = _pillow_header("PNG", file)
    if depth != 16 or colour_type == 0:
        return _of_pillow(header)
    import imagecodecs

    _require_size(header)
    file.seek(0)
    values = imagecodecs.png_decode(file.read())
    profile, channels = header.info.get("icc_profile"), values.shape[2]
    return Picture(values, "YXS", is_colour=channels > 2, has_alpha=channels % 2 == 0, profile=profile)


def _read_tiff(file: BinaryIO) -> Picture:
    return read_tiff(file) or _read_with_pillow("TIFF", file)


def _is_plain(picture: Picture) -> bool:
    is_direct = picture.palette is None and not picture.has_alpha
    return picture.fits_pillow and picture.dtype == np.uint8 and is_direct


def _fits_png(picture: Picture) -> bool:
    return picture.fits_pillow and picture.dtype.itemsize <= 2


def _of_plugin(name: str, plugin: str, suffixes: str, signature: bytes, writes: bool = False) -> FileFormat:
    read, write = partial(_read_with_pillow, plugin), _write_with_pillow if writes else None
    return FileFormat(name, tuple(suffixes.split()), signature, read, write)


# Not all that Pillow knows: some of its other formats start outside programs or hide their true size.
FORMATS = (
    _of_plugin("JPEG", "JPEG", ".jpg .jpeg .jpe .jfif .mpo", rb"\xff\xd8\xff", writes=True),
    FileFormat("PNG", (".png", ".apng"), rb"\x89PNG", _read_png, _write_with_pillow, _fits_png),
    _of_plugin("WebP", "WEBP", ".webp", rb"RIFF....WEBP", writes=True),
    _of_plugin("GIF", "GIF", ".gif", rb"GIF8", writes=True),
    _of_plugin("BMP", "BMP", ".bmp", rb"BM", writes=True),
    FileFormat("TIFF", (".tif", ".tiff"), rb"II[*+]\0|MM\0[*+]", _read_tiff, write_tiff, lambda _: True),
    _of_plugin("AVIF", "AVIF", ".avif", rb"....ftyp(avi[fs]|m[is]f1.*avi[fs])"),
    _of_plugin("HEIC", "HEIF", ".heic .heif", rb"....ftyp(he[iv][cxms]|m[is]f1)"),
    _of_plugin("JPEG 2000", "JPEG2000", ".jp2", rb"\xff\x4f\xff\x51|\0\0\0\x0cjP  "),
    _of_plugin("PNM", "PPM", ".pbm .pgm .ppm .pnm", rb"P[1-6f]\s"),
)
IMAGE_SUFFIXES = frozenset(suffix for format in FORMATS for suffix in format.suffixes)
_WRITERS = {
    suffix: format
    for format in FORMATS
    for suffix in format.suffixes
    if format.write and suffix not in (".jpe", ".jfif", ".mpo", ".apng")
}
WRITTEN_SUFFIXES = tuple(_WRITERS)
LOSSLESS_SUFFIXES = (".png", ".tif")

# Captions, cached latents, labels and tables, which trainers keep beside their images.
_NO_IMAGES = frozenset(
    {".npz", ".npy", ".safetensors", ".pt", ".pth", ".pkl", ".cls", ".xml", ".xmp", ".toml", ".yaml", ".md"}
    | {".csv", ".tsv", ".jsonl", ".parquet", ".xlsx", ".tar", ".gz", ".zip", ".bak", ".tags", ".py"}
    | {".txt", ".text", ".caption", ".json"}
)
_SUFFIX = re.compile(r"\.[a-z][a-z0-9_]{0,11}$", re.IGNORECASE)


def read_picture(source: Any) -> Picture:
    """From a path, a file's bytes, a PIL image, an array or a tensor. An animation gives its first frame."""
    if isinstance(source, Picture):
        return source
    path = source if isinstance(source, str | os.PathLike) else getattr(source, "filename", "")
    name = str(path or "the image")
    try:
        return replace(_read(source), name=name)
    except UnreadableImage as error:
        raise UnreadableImage(error.reason, error.detail, name) from error
    except (Image.DecompressionBombError, Image.DecompressionBombWarning) as error:
        raise UnreadableImage(TOO_MANY_PIXELS, "save it as PNG or TIFF, or scale it down", name) from error
    except FileNotFoundError as error:
        raise UnreadableImage(MISSING_FILE, "check the path", name) from error
    except (PermissionError, IsADirectoryError) as error:
        raise UnreadableImage(UNREADABLE_FILE, error.strerror or "", name) from error
    except MemoryError:
        raise
    except Exception as error:  # Decoders raise nearly every type on damaged input.
        raise UnreadableImage(CORRUPT_IMAGE, first_line(error), name) from error


def open_image(source: Any) -> Image.Image:
    """Upright sRGB at full size, on white where transparent."""
    return read_picture(source).rgb()


def save_image(image: Any, path: Path) -> None:
    """Anything that `read_picture` takes, in the format that the suffix names."""
    picture, format = read_picture(image), _WRITERS.get(path.suffix.lower())
    if format is None or format.write is None:
        raise BibridgeError(f"{path} cannot be written. End it in {', '.join(WRITTEN_SUFFIXES)}.")
    if not format.holds(picture):
        what = "a palette" if picture.palette is not None else picture.words
        raise BibridgeError(f"{path} cannot hold {what}. End the name in {lossless_suffix(picture)}.")
    with atomic(path) as scratch:
        format.write(picture, scratch)


def lossless_suffix(image: Any) -> str:
    """PNG, unless that would lose the picture's depth, slices, fill value, pixel size or place on Earth."""
    picture = read_picture(image)
    needs_tiff = not _fits_png(picture) or picture.calibration.is_known or picture.fill is not None
    return LOSSLESS_SUFFIXES[needs_tiff]


def may_be_image(name: str) -> bool:
    """Whether the suffix is none that we know, as .jxl, .psd and those of raw files are."""
    found = _SUFFIX.search(name)
    return found is not None and found[0].lower() not in IMAGE_SUFFIXES | _NO_IMAGES


def is_image_name(name: str) -> bool:
    return name[name.rfind(".") :].lower() in IMAGE_SUFFIXES


def _read(source: Any) -> Picture:
    if isinstance(source, Image.Image):
        return _of_pillow(source)
    if is_array(source):
        return picture_of_array(source)
    with io.BytesIO(source) if isinstance(source, bytes) else Path(source).open("rb") as file:
        start = file.read(32)
        for format in FORMATS:
            if re.match(format.signature, start, re.DOTALL):
                file.seek(0)
                return format.read(file)
    raise UnreadableImage(CORRUPT_IMAGE, "not an image; expected JPEG, PNG, WebP, GIF, BMP, TIFF or AVIF")


def _pillow_header(plugin: str, file: BinaryIO) -> Image.Image:
    """As `Image.open`, less its limit on pixels, which is below what phones take and is the whole process's."""
    Image.init()
    if plugin not in Image.OPEN:
        raise UnreadableImage(UNSUPPORTED_IMAGE, f"{plugin.replace('HEIF', 'HEIC')}; export it as JPEG")
    file.seek(0)
    return Image.OPEN[plugin][0](file, "")


def _require_size(image: Image.Image) -> None:
    width, height = image.size
    if width * height > MAX_PIXELS:
        detail = f"{width:,} x {height:,}, and the limit is {MAX_PIXELS:,} pixels; scale it down"
        raise UnreadableImage(TOO_MANY_PIXELS, detail)
    if not width * height:
        raise UnreadableImage(CORRUPT_IMAGE, "it has no pixels")


def _of_pillow(image: Image.Image) -> Picture:
    """The user's image is left as it is."""
    _require_size(image)
    image.load()
    with suppress(Exception):  # Damaged EXIF is no reason to lose good pixels.
        image = ImageOps.exif_transpose(image) if image.getexif().get(0x0112, 1) != 1 else image
    profile, palette, fill = image.info.get("icc_profile"), None, None
    if image.mode == "P":
        (image := image.copy()).apply_transparency()
        entries = np.array(image.getpalette("RGBA") or [0, 0, 0, 255], np.uint8).reshape(-1, 4)
        palette = entries if (entries[:, 3] < 255).any() else entries[:, :3].copy()
    elif image.mode.startswith(("I", "F")):
        fill = image.info.get("transparency")
    elif image.has_transparency_data:
        image = image.convert("LA" if image.mode in ("1", "L", "LA", "La") else "RGBA")
    elif image.mode == "CMYK":
        image, profile = in_srgb(image, profile), None
    elif image.mode not in ("1", "L", "RGB"):
        image = image.convert("RGB")
    # Pillow's bilevel pictures have 255 for True.
    values = np.asarray(image.convert("L")) > 0 if image.mode == "1" else np.asarray(image)
    facts = {"is_colour": image.mode.startswith("RGB"), "has_alpha": image.mode.endswith("A")}
    axes = "YXS"[: values.ndim]
    return Picture.of_array(values, axes, palette=palette, profile=profile, fill=fill, **facts)


def to_square(image: Image.Image, size: int) -> np.ndarray:
    """Scale the shorter side to `size` and crop the centre. Returns uint8 of shape (size, size, 3)."""
    if image.mode != "RGB":
        image = open_image(image)
    shorter = min(image.size)
    # Resampling only the part that survives the crop keeps a long thin image from filling the memory.
    spans = []
    for side in image.size:
        scaled = round(side * size / shorter)
        offset = (scaled - size) // 2
        spans.append((offset * side / scaled, (offset + size) * side / scaled))
    (left, right), (top, bottom) = spans
    resample = Image.Resampling.BOX if shorter >= size else Image.Resampling.BICUBIC
    return np.array(image.resize((size, size), resample, box=(left, top, right, bottom)))

"""Finding image files, and turning any of them into plain upright RGB."""

import io
import os
import pickle
import re
import struct
import subprocess
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from bibridge.data.folders import list_files
from bibridge.modalities.picture.colours import in_srgb, to_eight_bits
from bibridge.runtime.errors import BibridgeError, first_line, printable, some_of, warn
from bibridge.runtime.limits import Limit

MAX_PIXELS = Limit.PIXELS.most

MISSING_FILE = "missing file"
CORRUPT_IMAGE = "corrupt image"
UNSUPPORTED_IMAGE = "unsupported image format"
TOO_MANY_PIXELS = "too many pixels"
UNREADABLE_FILE = "unreadable file"

IMAGE_SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".jpe", ".jfif", ".mpo", ".png", ".apng", ".webp", ".gif", ".bmp", ".tif", ".tiff"}
    | {".avif", ".heic", ".heif", ".jp2", ".pbm", ".pgm", ".ppm", ".pnm"}
)
# Captions, cached latents, labels and tables, which trainers keep beside their images.
_NO_IMAGES = frozenset(
    {".npz", ".npy", ".safetensors", ".pt", ".pth", ".pkl", ".cls", ".xml", ".xmp", ".toml", ".yaml", ".md"}
    | {".csv", ".tsv", ".jsonl", ".parquet", ".xlsx", ".tar", ".gz", ".zip", ".bak", ".tags", ".py"}
    | {".txt", ".text", ".caption", ".json"}
)
_SUFFIX = re.compile(r"\.[a-z][a-z0-9_]{0,11}$", re.IGNORECASE)
# Not all that Pillow knows: some of its other formats start outside programs or hide their true size.
_FORMATS = ("JPEG", "PNG", "WEBP", "GIF", "BMP", "TIFF", "AVIF", "HEIF", "JPEG2000", "PPM")
_DEEP_COLOUR = re.compile("RGB[AX]?;16[BLN]")


class UnreadableImage(BibridgeError):
    """`reason` is one of a few fixed phrases, and `detail` says more."""

    def __init__(self, reason: str, detail: str = "", name: str = "the image") -> None:
        super().__init__(reason, detail, name)  # All three, so that it can cross between processes.
        self.reason, self.detail, self.name = reason, detail, name

    def __str__(self) -> str:
        detail = f" ({self.detail})" if self.detail else ""
        return printable(f"Cannot read {self.name}: {self.reason}{detail}.")


def open_image(source: str | Path | bytes | Image.Image) -> Image.Image:
    """Upright sRGB at full size, on white where transparent. An animation gives its first frame."""
    name = str(source) if isinstance(source, str | os.PathLike) else "the image"
    return _open(source, name, _decode_in_own_process)


def open_as_stored(source: str | Path | bytes | Image.Image) -> Image.Image:
    """As `open_image`, but grey, deep grey and palette pictures keep their own values and their mode."""
    return _open(
        source, str(source) if isinstance(source, str | os.PathLike) else "the image", None, _keep_values
    )


def _open(
    source: str | Path | bytes | Image.Image,
    name: str,
    over_limit: Callable[[bytes, str], Image.Image] | None,
    finish: Callable[[Image.Image], Image.Image] | None = None,
) -> Image.Image:
    """`over_limit` takes the files that Pillow's own limit on pixels bars, which is set below what phones take."""
    finish = finish or _flatten
    try:
        if isinstance(source, Image.Image):
            return finish(_decode(source, name).copy())
        with io.BytesIO(source) if isinstance(source, bytes) else Path(source).open("rb") as file:
            try:
                image = _identify(file, name)
                # TIFF's decoder asks that limit again, and warns from half of what it refuses.
                if over_limit and image.format == "TIFF" and _exceeds_pillows_limit(image):
                    raise Image.DecompressionBombError
                return finish(_with_low_bytes(image, file, name))
            except (Image.DecompressionBombError, Image.DecompressionBombWarning):
                if over_limit is None:
                    raise
                file.seek(0)
                return over_limit(file.read(), name)
    except (Image.DecompressionBombError, Image.DecompressionBombWarning) as error:
        raise UnreadableImage(TOO_MANY_PIXELS, "scale it down", name) from error
    except UnreadableImage:
        raise
    except FileNotFoundError as error:
        raise UnreadableImage(MISSING_FILE, "check the path", name) from error
    except (PermissionError, IsADirectoryError) as error:
        raise UnreadableImage(UNREADABLE_FILE, error.strerror or "", name) from error
    except UnidentifiedImageError as error:
        expected = "expected JPEG, PNG, WebP, GIF, BMP, TIFF or AVIF"
        raise UnreadableImage(CORRUPT_IMAGE, f"not an image; {expected}", name) from error
    except MemoryError:
        raise
    except Exception as error:  # Decoders raise nearly every type on damaged input.
        raise UnreadableImage(CORRUPT_IMAGE, first_line(error), name) from error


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


def find_images(folder: str | Path) -> list[Path]:
    """Every image file in a folder and below it, sorted. Those that may be pictures of other formats get a word."""
    names = list_files(Path(folder))
    stems = {name.rpartition(".")[0] for name in names if is_image_name(name)}
    # A raw file beside its JPEG is no loss.
    if others := [name for name in names if may_be_image(name) and name.rpartition(".")[0] not in stems]:
        warn(
            f"{folder}: left out {some_of(others)}, as no such format is read. Export any pictures among them as "
            "JPEG or PNG."
        )
    return [Path(folder, name) for name in names if is_image_name(name)]


def may_be_image(name: str) -> bool:
    """Whether the suffix is none that we know, as .jxl, .psd and those of raw files are."""
    found = _SUFFIX.search(name)
    return found is not None and found[0].lower() not in IMAGE_SUFFIXES | _NO_IMAGES


def is_image_name(name: str) -> bool:
    return name[name.rfind(".") :].lower() in IMAGE_SUFFIXES


def _identify(file: BinaryIO, name: str) -> Image.Image:
    """As `Image.open`, less its limit on pixels: that is a global, and guards the rest of the process too."""
    Image.init()
    start = file.read(16)
    if start[4:12] in (b"ftypheic", b"ftypheix") and "HEIF" not in Image.OPEN:
        raise UnreadableImage(UNSUPPORTED_IMAGE, "HEIC; export it as JPEG", name)
    for reader, accepts in (Image.OPEN[known] for known in _FORMATS if known in Image.OPEN):
        with suppress(SyntaxError, IndexError, TypeError, struct.error):  # How a reader declines a file.
            verdict = accepts is None or accepts(start)
            if verdict and not isinstance(verdict, str):  # A string says why this build cannot read it.
                file.seek(0)
                return reader(file, "")
    raise UnidentifiedImageError


def _exceeds_pillows_limit(image: Image.Image) -> bool:
    """Those beyond our own limit need no second process to be refused."""
    return (Image.MAX_IMAGE_PIXELS or MAX_PIXELS) < image.width * image.height <= MAX_PIXELS


def _decode_in_own_process(content: bytes, name: str) -> Image.Image:
    """Where Pillow's limit can be raised without harm. Only huge TIFF, GIF and WebP files come here."""
    program = f"import sys; sys.path[:] = sys.argv[1:]; from {__name__} import _serve; _serve()"
    command = [sys.executable, "-c", program, *map(str, sys.path)]
    done = subprocess.run(command, input=content, capture_output=True)
    if done.returncode:
        raise UnreadableImage(
            TOO_MANY_PIXELS, "its decoder failed, perhaps for lack of memory; scale it down", name
        )
    outcome = pickle.loads(done.stdout)
    if isinstance(outcome, UnreadableImage):
        raise UnreadableImage(outcome.reason, outcome.detail, name)
    return outcome


def _serve() -> None:
    Image.MAX_IMAGE_PIXELS = MAX_PIXELS
    outcome: Image.Image | UnreadableImage
    try:
        outcome = _open(sys.stdin.buffer.read(), "the image", None)
    except UnreadableImage as error:
        outcome = error
    pickle.dump(outcome, sys.stdout.buffer)


def _decode(image: Image.Image, name: str) -> Image.Image:
    width, height = image.size
    if width * height > MAX_PIXELS:
        detail = f"{width:,} x {height:,}, and the limit is {MAX_PIXELS:,} pixels; scale it down"
        raise UnreadableImage(TOO_MANY_PIXELS, detail, name)
    if not width * height:
        raise UnreadableImage(CORRUPT_IMAGE, "it has no pixels", name)
    image.load()
    return image


def _with_low_bytes(image: Image.Image, file: BinaryIO, name: str) -> Image.Image:
    """The decoded image. Of 16-bit colour Pillow keeps the high bytes, which are black if 12 bits are used."""
    layouts = [
        tile.args if isinstance(tile.args, tuple) else (tile.args,) for tile in getattr(image, "tile", ())
    ]
    if not (layouts and all(_DEEP_COLOUR.fullmatch(str(layout[0])) for layout in layouts)):
        return _decode(image, name).copy()
    whole = _decode(image, name).copy()
    file.seek(0)
    again: Any = _identify(file, name)
    # Told that the bytes are in the other order, it keeps the low ones.
    again.tile = [
        tile._replace(args=(raw[:-1] + ("L" if raw.endswith("B") else "B"), *rest))
        for tile, (raw, *rest) in zip(again.tile, layouts, strict=True)
    ]
    pixels = np.array(whole)
    pixels[..., :3] = to_eight_bits(pixels[..., :3].astype(np.uint16) << 8 | np.asarray(again)[..., :3])
    whole.frombytes(pixels.tobytes())
    return whole


def _keep_values(image: Image.Image) -> Image.Image:
    is_deep = image.mode.startswith(("I", "F"))
    if not is_deep and (image.has_transparency_data or image.mode not in ("1", "L", "P")):
        return _flatten(image).convert("L") if image.mode in ("1", "L", "LA") else _flatten(image)
    with suppress(Exception):
        ImageOps.exif_transpose(image, in_place=True)
    image.info = {}
    # In this machine's byte order, whatever the file's was.
    return Image.fromarray(np.asarray(image).astype(np.uint16)) if image.mode.startswith("I;16") else image


def _flatten(image: Image.Image) -> Image.Image:
    """Upright sRGB on white. May change its argument."""
    with suppress(Exception):  # Damaged EXIF is no reason to lose good pixels.
        ImageOps.exif_transpose(image, in_place=True)
    profile, alpha = image.info.get("icc_profile"), None
    if image.mode.startswith(("I", "F")):  # Pillow's own conversion clips deep grey to white.
        stored, transparent = np.asarray(image), image.info.get("transparency")
        if transparent is not None:
            alpha = Image.fromarray(stored != transparent)
        image = Image.fromarray(to_eight_bits(stored))
    elif image.has_transparency_data:
        image = image.convert("LA" if image.mode in ("L", "LA", "La") else "RGBA")
        image, alpha = image.convert(image.mode[:-1]), image.getchannel("A")
    image = in_srgb(image if image.mode in ("RGB", "L", "CMYK") else image.convert("RGB"), profile)
    if alpha is not None:
        image = Image.composite(image, Image.new("RGB", image.size, "white"), alpha)
    image.info = {}  # A leftover orientation tag or profile would be applied a second time.
    return image

"""Finding image files, and turning any of them into plain upright RGB."""

import io
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from bibridge.data.folders import list_files
from bibridge.runtime.errors import BibridgeError, first_line

MAX_PIXELS = 500_000_000

MISSING_FILE = "missing file"
CORRUPT_IMAGE = "corrupt image"
UNSUPPORTED_IMAGE = "unsupported image format"
TOO_MANY_PIXELS = "too many pixels"
UNREADABLE_FILE = "unreadable file"

IMAGE_SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".jpe", ".jfif", ".mpo", ".png", ".apng", ".webp", ".gif", ".bmp", ".tif", ".tiff"}
    | {".avif", ".heic", ".heif", ".jp2", ".pbm", ".pgm", ".ppm", ".pnm"}
)
# Not all that Pillow knows: some of its other formats start outside programs or hide their true size.
_FORMATS = ("JPEG", "PNG", "WEBP", "GIF", "BMP", "TIFF", "AVIF", "HEIF", "JPEG2000", "PPM")


class UnreadableImage(BibridgeError):
    """`reason` is one of a few fixed phrases, and `detail` says more."""

    def __init__(self, reason: str, detail: str = "", name: str = "the image") -> None:
        super().__init__(reason, detail, name)  # All three, so that it can cross between processes.
        self.reason, self.detail, self.name = reason, detail, name

    def __str__(self) -> str:
        return f"Cannot read {self.name}: {self.reason}" + (f" ({self.detail})." if self.detail else ".")


def open_image(source: str | Path | bytes | Image.Image) -> Image.Image:
    """Upright RGB at full size, on white where transparent. An animation gives its first frame."""
    name = str(source) if isinstance(source, str | os.PathLike) else "the image"
    try:
        with _pillow_limit.lifted():
            if isinstance(source, Image.Image):
                return _flatten(_decode(source, name).copy())
            Image.init()
            formats = [known for known in _FORMATS if known in Image.OPEN]
            with io.BytesIO(source) if isinstance(source, bytes) else Path(source).open("rb") as file:
                if file.read(12)[4:] in (b"ftypheic", b"ftypheix") and "HEIF" not in formats:
                    raise UnreadableImage(UNSUPPORTED_IMAGE, "HEIC; export it as JPEG", name)
                return _flatten(_decode(Image.open(file, formats=formats), name).copy())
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
    """Every image file in a folder and below it, sorted."""
    return [Path(folder, name) for name in list_files(Path(folder)) if is_image_name(name)]


def is_image_name(name: str) -> bool:
    return name[name.rfind(".") :].lower() in IMAGE_SUFFIXES


class _PillowLimit:
    """Pillow's pixel limit is a global, set below what phones take. It is lifted only while we decode."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._decoding = 0
        self._saved: int | None = None

    @contextmanager
    def lifted(self) -> Iterator[None]:
        with self._lock:
            if not self._decoding:
                self._saved, Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS, None
            self._decoding += 1
        try:
            yield
        finally:
            with self._lock:
                self._decoding -= 1
                if not self._decoding:
                    Image.MAX_IMAGE_PIXELS = self._saved


_pillow_limit = _PillowLimit()


def _decode(image: Image.Image, name: str) -> Image.Image:
    width, height = image.size
    if width * height > MAX_PIXELS:
        detail = f"{width:,} x {height:,}, and the limit is {MAX_PIXELS:,} pixels; scale it down"
        raise UnreadableImage(TOO_MANY_PIXELS, detail, name)
    if not width * height:
        raise UnreadableImage(CORRUPT_IMAGE, "it has no pixels", name)
    image.load()
    return image


def _flatten(image: Image.Image) -> Image.Image:
    """Upright RGB on white. May change its argument."""
    with suppress(Exception):  # Damaged EXIF is no reason to lose good pixels.
        ImageOps.exif_transpose(image, in_place=True)
    if image.mode.startswith(("I", "F")):
        image = _to_eight_bits(image)
    if image.has_transparency_data:
        colours = (image.convert("LA") if image.mode == "La" else image).convert("RGBA")
        image = Image.new("RGB", image.size, "white")
        image.paste(colours, mask=colours)
    elif image.mode != "RGB":
        image = image.convert("RGB")
    image.info = {}  # A leftover orientation tag would turn the image a second time.
    return image


def _to_eight_bits(image: Image.Image) -> Image.Image:
    """Scale deep grey, which Pillow's own conversion clips to white."""
    stored = np.asarray(image)
    values = np.nan_to_num(stored.astype(np.float32), posinf=0, neginf=0)
    low, high = 0.0, 65535.0
    if not image.mode.startswith("I;16"):
        # These modes declare no range: take the smallest usual one that fits, or else the image's own.
        low, top = min(float(values.min()), 0.0), float(values.max())
        high = top if low < 0 else next((usual for usual in (1.0, 255.0, 65535.0) if top <= usual), top)
    grey = np.rint((values - low) * (255 / ((high - low) or 1))).astype(np.uint8)
    if (transparent := image.info.get("transparency")) is not None:
        grey[stored == transparent] = 255
    return Image.fromarray(grey)

"""TIFF as instruments write it: stacks and bands of any type, with ImageJ's, OME's and GeoTIFF's metadata."""

import math
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import tifffile
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC

from bibridge.modalities.picture.calibration import GEO_KEYS, GEO_TAGS, Calibration
from bibridge.modalities.picture.picture import (
    CORRUPT_IMAGE,
    PAGES,
    TOO_MANY_PIXELS,
    UNSUPPORTED_IMAGE,
    Picture,
    UnreadableImage,
)
from bibridge.runtime.limits import Limit

_ORIENTATION, _PROFILE, _GDAL_NODATA = 274, 34675, 42113
_PLAIN = (PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.MINISWHITE, PHOTOMETRIC.RGB, PHOTOMETRIC.PALETTE)
_IMAGEJ_ATTRIBUTES = ("unit", "yunit", "zunit", "spacing", "finterval", "tunit", "fps")
_OME_SIZES = ("PhysicalSizeX", "PhysicalSizeY", "PhysicalSizeZ", "TimeIncrement")
_ATTRIBUTES = (*_IMAGEJ_ATTRIBUTES, *_OME_SIZES, *(f"{size}Unit" for size in _OME_SIZES))
_MOST_BANDS_UNNAMED = 16


def read_tiff(file: BinaryIO) -> Picture | None:
    """None for the colour spaces of print, such as CMYK, which Pillow converts."""
    # An OME file may name other files as its parts. Only the one that was given is read.
    with tifffile.TiffFile(file, _multifile=False) as tiff:
        series = tiff.series[0]
        page = series.keyframe
        is_jpeg_colour = page.photometric == PHOTOMETRIC.YCBCR and page.compression == COMPRESSION.JPEG
        if page.photometric not in _PLAIN and not is_jpeg_colour:
            return None
        array, axes = _pixels(tiff)
        if page.photometric == PHOTOMETRIC.MINISWHITE and page.bitspersample in (1, 8):
            array = ~array
        elif page.photometric != PHOTOMETRIC.PALETTE and page.bitspersample in (2, 4):
            array = array * np.uint8(255 // (2**page.bitspersample - 1))
            array = ~array if page.photometric == PHOTOMETRIC.MINISWHITE else array
        picture = Picture.of_array(
            array,
            axes,
            is_colour=page.photometric == PHOTOMETRIC.RGB or is_jpeg_colour,
            has_alpha=len(page.extrasamples) == 1 and page.extrasamples[0] != EXTRASAMPLE.UNSPECIFIED,
            palette=_palette(page, tiff.is_imagej),
            profile=page.tags.valueof(_PROFILE),
            fill=_fill(page),
            calibration=_calibration(tiff, page),
        )
        return _upright(picture, int(page.tags.valueof(_ORIENTATION, 1)))


def write_tiff(picture: Picture, path: Path) -> None:
    calibration = picture.calibration
    # Samples stand next to their plane. Channels anywhere else are pages.
    axes = picture.axes if picture.axes.endswith(("YXS", "SYX")) else picture.axes.replace("S", "C")
    style = calibration.style if _suits(calibration.style, picture, axes) else ""
    options: dict[str, Any] = {"photometric": "rgb" if picture.is_colour else "minisblack"}
    if "S" in axes:
        options["planarconfig"] = "contig" if axes.endswith("S") else "separate"
        extras = picture.channels - (3 if picture.is_colour else 1)
        options["extrasamples"] = ["unassalpha"] if picture.has_alpha else ["unspecified"] * extras
    if picture.palette is not None:
        entries = np.pad(picture.palette[:, :3], [(0, 256 - len(picture.palette)), (0, 0)])
        options |= {"photometric": "palette", "colormap": entries.T.astype(np.uint16) * 257}
    if calibration.resolution:
        options |= {"resolution": calibration.resolution, "resolutionunit": calibration.resolution_unit}
    tags = calibration.geotags | ({} if picture.fill is None else {_GDAL_NODATA: f"{picture.fill:.17g}"})
    tifffile.imwrite(
        path,
        picture.array(),
        imagej=style == "imagej",
        ome=style == "ome",
        metadata={"axes": axes, **calibration.attributes},
        extratags=[_tag(code, value) for code, value in tags.items()],
        **options,
    )


def _pixels(tiff: tifffile.TiffFile) -> tuple[np.ndarray, str]:
    first, declared = tiff.series[0], (tiff.imagej_metadata or {}).get("images", 1)
    if tiff.is_imagej and math.prod(first.shape) < declared * first.keyframe.size:
        raise UnreadableImage(CORRUPT_IMAGE, "the stack is cut off")
    # Pages that were appended one by one are a series each. Much smaller series are previews.
    alike = [each for each in tiff.series if (each.shape, each.dtype) == (first.shape, first.dtype)]
    others = (each for each in tiff.series if each not in alike and not each.keyframe.is_mask)
    if any(2 * each.size > first.size for each in others):
        raise UnreadableImage(UNSUPPORTED_IMAGE, "it holds pictures of several sizes; save each in a file")
    pixels = len(alike) * first.size // min(first.keyframe.samplesperpixel, 4)
    if pixels > Limit.PIXELS.most:
        detail = f"{pixels:,} in all its pages, and the limit is {Limit.PIXELS.most:,}; split it"
        raise UnreadableImage(TOO_MANY_PIXELS, detail)
    if not pixels or first.dtype.kind not in "buif":
        raise UnreadableImage(UNSUPPORTED_IMAGE, f"it has {pixels} pixels of {first.dtype}")
    array, axes = first.asarray(), first.axes.replace("I", PAGES)
    if axes == PAGES + "YX" and array.shape[2] < min(*array.shape[:2], _MOST_BANDS_UNNAMED + 1):
        axes = "YXS"  # An array with its channels last, which tifffile saves as a page for each row.
    if len(alike) > 1:
        return np.stack([array, *(each.asarray() for each in alike[1:])]), PAGES + axes
    return array, axes


def _palette(page: Any, is_imagej: bool) -> np.ndarray | None:
    if page.photometric != PHOTOMETRIC.PALETTE or page.colormap is None or page.bitspersample > 8:
        return None
    entries = (page.colormap.T >> (8 if page.colormap.max() > 255 else 0)).astype(np.uint8)
    # In ImageJ a ramp of colours only says how to show the values.
    return None if is_imagej and (np.diff(entries.sum(1, dtype=int)) >= 0).all() else entries


def _fill(page: Any) -> float | None:
    with suppress(TypeError, ValueError):
        return float(page.tags.valueof(_GDAL_NODATA))
    return None


def _calibration(tiff: tifffile.TiffFile, page: Any) -> Calibration:
    style, described = "", (tiff.shaped_metadata or [{}])[0]
    if tiff.series[0].kind == "ome":
        images = tifffile.xml2dict(tiff.ome_metadata or "")["OME"]["Image"]
        style, described = "ome", (images[0] if isinstance(images, list) else images)["Pixels"]
    elif tiff.is_imagej:
        style, described = "imagej", tiff.imagej_metadata or {}
    across, down = page.resolution
    return Calibration(
        style,
        (across, down) if across > 0 and down > 0 and "XResolution" in page.tags else None,
        int(page.resolutionunit),
        {name: described[name] for name in _ATTRIBUTES if name in described},
        {code: _geotag(page.tags.valueof(code)) for code in GEO_TAGS if code in page.tags},
    )


def _geotag(value: Any) -> Any:
    return value if isinstance(value, str | bytes) else tuple(np.ravel(value).tolist())


def _upright(picture: Picture, orientation: int) -> Picture:
    values = picture.values.swapaxes(-3, -2) if orientation in (5, 6, 7, 8) else picture.values
    values = values[..., ::-1, :] if orientation in (2, 3, 6, 7) else values
    return replace(picture, values=values[..., ::-1, :, :] if orientation in (3, 4, 7, 8) else values)


def _suits(style: str, picture: Picture, axes: str) -> bool:
    """Where a style cannot hold the picture, the axes and attributes go into tifffile's own description."""
    if style == "ome":
        return set(axes) <= set("TZCYXS") and picture.dtype.name not in ("int64", "uint64", "float16", "bool")
    in_order = axes == "".join(axis for axis in "TZCYXS" if axis in axes)
    if "S" in axes:
        return in_order and picture.is_colour and (picture.channels, picture.dtype) == (3, np.uint8)
    return in_order and picture.dtype.name in ("uint8", "uint16", "int16", "float32")


def _tag(code: int, value: Any) -> tuple[int, str, int, Any, bool]:
    if isinstance(value, str | bytes):
        return code, "s", 0, value.encode() if isinstance(value, str) else value, False
    return code, "H" if code == GEO_KEYS else "d", len(value), value, False

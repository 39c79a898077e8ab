"""Pictures are read as a viewer shows them, whatever their profile or depth."""

import io
import struct
import warnings
import zlib

import numpy as np
import pytest
from PIL import Image, ImageCms

from bibridge import BibridgeWarning
from bibridge.modalities.picture.files import open_image

SRGB_PRIMARIES = [(0.4361, 0.2225, 0.0139), (0.3851, 0.7169, 0.0971), (0.1431, 0.0606, 0.7141)]
RAMP = np.arange(256).reshape(16, 16)


def linear_profile(primaries=None):
    """An ICC profile whose values are proportional to light: a grey one, or RGB with these primaries."""

    def point(values):
        return b"XYZ " + bytes(4) + struct.pack(">3i", *(round(value * 65536) for value in values))

    tags, curve = {b"wtpt": point((0.9642, 1, 0.8249))}, b"curv" + bytes(8)
    for letter, primary in zip((b"r", b"g", b"b"), primaries or (), strict=False):
        tags |= {letter + b"XYZ": point(primary), letter + b"TRC": curve}
    tags |= {} if primaries else {b"kTRC": curve}
    start, index, body = 132 + 12 * len(tags), b"", b""
    for name, content in tags.items():
        index += name + struct.pack(">II", start + len(body), len(content))
        body += content
    kind = b"mntr" + (b"RGB " if primaries else b"GRAY") + b"XYZ "
    header = struct.pack(">I4xI12s12x4s28x", start + len(body), 0x02100000, kind, b"acsp") + tags[b"wtpt"][8:]
    return header.ljust(128, b"\0") + struct.pack(">I", len(tags)) + index + body


def saved(image, format, **options):
    image.save(content := io.BytesIO(), format, **options)
    return content.getvalue()


def deep_colour_png(values):
    def chunk(name, content):
        return (
            struct.pack(">I", len(content)) + name + content + struct.pack(">I", zlib.crc32(name + content))
        )

    rows = b"".join(b"\0" + row.astype(">u2").tobytes() for row in values)
    header = struct.pack(">II5B", *values.shape[1::-1], 16, 2, 0, 0, 0)
    chunks = chunk(b"IHDR", header) + chunk(b"IDAT", zlib.compress(rows)) + chunk(b"IEND", b"")
    return b"\x89PNG\r\n\x1a\n" + chunks


@pytest.mark.parametrize(
    ("mode", "format"),
    [
        ("RGB", "JPEG"),
        ("RGB", "TIFF"),
        ("RGB", "WEBP"),
        ("RGBA", "PNG"),
        ("P", "PNG"),
        ("L", "PNG"),
        ("LA", "PNG"),
    ],
)
def test_a_profile_is_applied_once(mode, format):
    profile = linear_profile(None if mode.startswith("L") else SRGB_PRIMARIES)
    content = saved(Image.new("RGB", (8, 8), (51, 51, 51)).convert(mode), format, icc_profile=profile)
    in_srgb = 255 * (1.055 * 0.2 ** (1 / 2.4) - 0.055)
    for image in (
        open_image(content),
        open_image(Image.open(io.BytesIO(content))),
        open_image(open_image(content)),
    ):
        assert np.abs(np.asarray(image) - in_srgb).max() < 3


def test_a_profile_can_change_the_primaries():
    content = saved(Image.new("RGB", (1, 1), "red"), "PNG", icc_profile=linear_profile(SRGB_PRIMARIES[::-1]))
    assert open_image(content).getpixel((0, 0)) == pytest.approx((0, 0, 255), abs=2)


def test_srgb_and_unusable_profiles_change_nothing():
    pixels = np.random.default_rng(0).integers(0, 256, (16, 16, 3), np.uint8)
    for profile in (
        ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes(),
        b"x",
        linear_profile(),
    ):
        assert np.array_equal(open_image(saved(Image.fromarray(pixels), "PNG", icc_profile=profile)), pixels)


@pytest.mark.parametrize(
    "deep", [RAMP, RAMP * 1023 / 255, RAMP * 4095 / 255, RAMP * 16383 / 255, 29_000 + 8 * RAMP]
)
def test_part_of_16_bits_reads_like_8_bits_and_says_so(deep):
    deep = deep.round().astype(np.uint16)
    grey = Image.fromarray(deep)
    for content in (saved(grey, "PNG"), saved(grey, "TIFF"), deep_colour_png(np.dstack([deep] * 3))):
        with pytest.warns(BibridgeWarning, match="save it in 8 bits"):
            assert (np.asarray(open_image(content)) == RAMP[..., None]).all()


@pytest.mark.parametrize("deep", [RAMP / 250, RAMP / 127.5 - 1, 16 * RAMP - 1024])
def test_floats_that_overshoot_or_are_signed_keep_their_contrast(deep):
    with pytest.warns(BibridgeWarning, match="stretched"):
        image = open_image(saved(Image.fromarray(deep.astype(np.float32)), "TIFF"))
    assert (np.asarray(image) == RAMP[..., None]).all()


def test_a_dark_picture_of_the_whole_range_stays_dark():
    dark = (RAMP // 8 * 257).astype(np.uint16)
    with warnings.catch_warnings(action="error"):
        for content in (saved(Image.fromarray(dark), "PNG"), deep_colour_png(np.dstack([dark] * 3))):
            assert (np.asarray(open_image(content)) == RAMP[..., None] // 8).all()

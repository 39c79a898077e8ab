import io
import pickle
import struct
import zlib

import numpy as np
import pytest
from caption_files import png, write
from PIL import Image

from bibridge.layouts.two_folders import files_in
from bibridge.modalities.picture.files import UnreadableImage, open_image, to_square
from bibridge.tasks.captions.reading import caption_sides


def saved(image, format="PNG", **options):
    content = io.BytesIO()
    image.save(content, format, **options)
    return content.getvalue()


def png_claiming(width, height):
    content = bytearray(png(1))
    content[16:24] = struct.pack(">II", width, height)
    content[29:33] = struct.pack(">I", zlib.crc32(content[12:29]))
    return bytes(content)


def test_real_awkward_images_are_plain_rgb(shared_data):
    folder = shared_data / "formats" / "awkward"
    images = {name: open_image(folder / name) for name in files_in(folder, caption_sides().files)}
    assert len(images) == 17
    assert {image.mode for image in images.values()} == {"RGB"}
    upright = to_square(images["exif_Portrait_1.jpg"], 32).astype(int)
    for name in ("exif_Portrait_3.jpg", "exif_Portrait_6.jpg"):
        assert np.abs(to_square(images[name], 32) - upright).mean() < 3
        assert open_image(images[name]).tobytes() == images[name].tobytes()
    assert images["transparent.webp"].getpixel((0, 0)) == (255, 255, 255)
    assert 100 < np.mean(images["basn0g16.png"]) < 170


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (saved(Image.new("RGBA", (2, 2), (0, 0, 0, 128))), (127, 127, 127)),
        (saved(Image.new("LA", (2, 2), (0, 0))), (255, 255, 255)),
        (saved(Image.new("P", (2, 2), 0), transparency=0), (255, 255, 255)),
        (saved(Image.new("RGB", (2, 2), (9, 8, 7)), transparency=(9, 8, 7)), (255, 255, 255)),
        (saved(Image.new("CMYK", (2, 2), (0, 255, 255, 0)), "TIFF"), (255, 0, 0)),
        (saved(Image.new("I;16", (2, 2), 100 * 257)), (100, 100, 100)),
        (saved(Image.new("I;16", (2, 2), 30_000), transparency=30_000), (255, 255, 255)),
        (saved(Image.new("F", (2, 2), 0.2), "TIFF"), (51, 51, 51)),
        (saved(Image.new("1", (2, 2), 1)), (255, 255, 255)),
        (
            saved(
                Image.new("RGB", (2, 2), "red"),
                "GIF",
                save_all=True,
                append_images=[Image.new("RGB", (2, 2))],
            ),
            (255, 0, 0),
        ),
    ],
    ids=["RGBA", "LA", "palette", "key", "CMYK", "16-bit", "16-key", "float", "bilevel", "animated"],
)
def test_colours(content, expected):
    assert open_image(content).getpixel((0, 0)) == expected


def test_the_users_image_is_left_alone():
    exif = Image.Exif()
    exif[0x0112] = 6
    image = Image.open(io.BytesIO(saved(Image.new("RGB", (4, 2)), "JPEG", exif=exif)))
    assert open_image(image).size == (2, 4)
    assert image.size == (4, 2)


@pytest.mark.parametrize(
    ("source", "reason"),
    [
        (b"", "corrupt image"),
        (b"<html>Not found</html>", "corrupt image"),
        (saved(Image.effect_noise((64, 64), 50), "JPEG")[:-400], "corrupt image"),
        (png_claiming(30_000, 30_000), "too many pixels"),
        (png_claiming(16_320, 12_240), "corrupt image"),  # A 200-megapixel photo gets as far as decoding.
        ("no/such.png", "missing file"),
    ],
    ids=["empty", "html", "truncated", "huge", "phone", "absent"],
)
def test_unreadable_images_say_why(source, reason):
    limit = Image.MAX_IMAGE_PIXELS
    with pytest.raises(UnreadableImage, match=reason) as caught:
        open_image(source)
    assert pickle.loads(pickle.dumps(caught.value)).reason == reason
    assert limit == Image.MAX_IMAGE_PIXELS


def test_to_square_averages_and_crops_the_centre():
    pixels = np.random.default_rng(0).integers(0, 256, (8, 14, 3), dtype=np.uint8)
    expected = pixels.reshape(4, 2, 7, 2, 3).mean((1, 3))[:, 1:5]
    assert np.abs(to_square(Image.fromarray(pixels), 4) - expected).max() <= 1
    assert to_square(Image.new("RGB", (1, 100_000)), 256).shape == (256, 256, 3)


def test_finding_images_passes_over_litter_and_loops(tmp_path):
    write(
        tmp_path,
        dict.fromkeys(["b.PNG", "a/c.jpeg", "._b.PNG", "__MACOSX/d.png", ".cache/e.png", "f.txt"], 1),
    )
    (tmp_path / "a" / "up").symlink_to(tmp_path)
    assert files_in(tmp_path, caption_sides().files) == ["a/c.jpeg", "b.PNG"]

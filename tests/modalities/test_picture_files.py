"""Files as instruments write them go in and come out with their values, axes and calibration."""

import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image, ImageOps

from bibridge import BibridgeError
from bibridge.modalities.picture.calibration import Calibration
from bibridge.modalities.picture.files import lossless_suffix, open_image, read_picture, save_image

GEO_KEYS = (1, 1, 0, 2, 1024, 0, 1, 1, 3072, 0, 1, 32633)
GEOTAGS = [
    (33550, "d", 3, (30.0, 30.0, 0.0)),
    (33922, "d", 6, (0, 0, 0, 5e5, 4e6, 0)),
    (34735, "H", 12, GEO_KEYS),
    (34737, "s", 0, "UTM 33N|"),
    (42113, "s", 0, "-9999"),
]
GREY = {"photometric": "minisblack"}
IMAGEJ = {"imagej": True, "resolution": (4, 4), "metadata": {"axes": "TZCYX", "unit": "um", "spacing": 2.5}}
OME = {"ome": True, "metadata": {"axes": "CZYX", "PhysicalSizeX": 250.0, "PhysicalSizeXUnit": "nm"}, **GREY}


def values(shape, dtype):
    return np.random.default_rng(0).uniform(0, 120, shape).astype(dtype)


@pytest.mark.parametrize(
    ("shape", "dtype", "options", "stack", "channels", "pixel"),
    [
        ((20, 24), "f8", {"compression": "zlib"}, (), 1, None),
        ((20, 24), ">i2", {"byteorder": ">", "compression": "lzw", "predictor": True}, (), 1, None),
        ((20, 24), "u8", {"bigtiff": True, "tile": (16, 16), "compression": "zstd"}, (), 1, None),
        ((20, 24, 3), "u2", {"photometric": "rgb", "compression": "packbits"}, (), 3, None),
        ((20, 24, 4), "u1", {"photometric": "rgb", "extrasamples": [0]}, (), 4, None),
        (
            (20, 24, 6),
            "f4",
            {"planarconfig": "contig", "extratags": GEOTAGS, **GREY},
            (),
            6,
            (30, "map units"),
        ),
        ((7, 20, 24), "u2", {"planarconfig": "separate", **GREY}, (), 7, None),
        ((20, 24, 5), "f4", GREY, (), 5, None),
        ((5, 20, 24), "f4", GREY, (5,), 1, None),
        ((2, 3, 2, 20, 24), "u2", IMAGEJ, (2, 3), 2, (0.25, "\u00b5m")),
        ((2, 5, 20, 24), "f4", OME, (5,), 2, (0.25, "\u00b5m")),
    ],
)
def test_a_tiff_is_read_and_written_whole(tmp_path, shape, dtype, options, stack, channels, pixel):
    tifffile.imwrite(tmp_path / "in.tif", array := values(shape, dtype), **options)
    picture = read_picture(tmp_path / "in.tif")
    save_image(picture, tmp_path / "out.tif")
    for each in (picture, read_picture(tmp_path / "out.tif")):
        assert (each.size, each.stack, each.channels, each.has_alpha) == ((24, 20), stack, channels, False)
        assert (each.calibration.pixel_size, each.axes, each.fill) == (pixel, picture.axes, picture.fill)
        assert each.calibration.geotags == picture.calibration.geotags
        assert each.calibration.attributes == picture.calibration.attributes
    written = tifffile.imread(tmp_path / "out.tif")
    assert np.array_equal(written, array) and written.dtype.name == array.dtype.name


def test_real_files(shared_data):
    head = read_picture(shared_data / "formats" / "t1_head_imagej_3d.tif")
    assert (head.axes, head.stack, head.values.max()) == ("ZYX", (32,), 421)
    assert head.calibration.pixel_size[0] == pytest.approx(1500, rel=1e-4)
    pancreas = read_picture(shared_data / "formats" / "pancreas_imc_5ch.tiff")
    assert pancreas.with_pages_as("channels").values.shape == (100, 100, 5)
    assert pancreas.with_pages_as("slices").values.shape == (5, 100, 100, 1)
    with pytest.raises(BibridgeError, match="a stack of 32 slices"):
        open_image(head)


def test_pages_that_were_appended_are_one_stack_and_a_cut_stack_is_damaged(tmp_path):
    for page in values((3, 20, 24), "u2"):
        tifffile.imwrite(tmp_path / "film.tif", page, append=True)
    assert read_picture(tmp_path / "film.tif").stack == (3,)
    tifffile.imwrite(tmp_path / "z.tif", values((6, 20, 24), "u2"), imagej=True, metadata={"axes": "ZYX"})
    with pytest.raises(BibridgeError, match="corrupt"):
        read_picture((tmp_path / "z.tif").read_bytes()[:3000])


def test_sixteen_bit_colour_png_keeps_its_low_bytes(tmp_path):
    array = values((6, 8, 3), "u2") * 301
    picture = read_picture(imagecodecs.png_encode(array))
    assert np.array_equal(picture.for_user(), array) and lossless_suffix(picture) == ".tif"
    with pytest.raises(BibridgeError, match="cannot hold .* uint16. End the name in .tif"):
        save_image(picture, tmp_path / "deep.png")


@pytest.mark.parametrize("orientation", range(2, 9))
def test_a_tiff_is_turned_upright_as_pillow_turns_it(tmp_path, orientation):
    image = Image.fromarray(values((6, 8), "u1"))
    tifffile.imwrite(tmp_path / "a.tif", np.asarray(image), extratags=[(274, "H", 1, orientation)])
    image.getexif()[274] = orientation
    assert np.array_equal(read_picture(tmp_path / "a.tif").array(), ImageOps.exif_transpose(image))


@pytest.mark.parametrize("mode", ["1", "L", "P", "RGB", "RGBA", "LA"])
@pytest.mark.parametrize("suffix", [".png", ".tif"])
def test_each_mode_looks_the_same_after_a_trip_through_either_writer(tmp_path, mode, suffix):
    image = (
        Image.fromarray(2 * values((6, 8, 4), "u1")).convert("RGB" if mode == "P" else "RGBA").convert(mode)
    )
    image.save(theirs := tmp_path / f"theirs{suffix}")
    save_image(image, ours := tmp_path / f"ours{suffix}")
    assert open_image(theirs).tobytes() == open_image(ours).tobytes() == open_image(image).tobytes()
    assert Image.open(ours).mode == mode


def test_fill_values_and_nan_are_missing(tmp_path):
    array = np.array([[1, np.nan], [np.finfo("f4").min, 2]], "f4")
    tifffile.imwrite(tmp_path / "a.tif", array, extratags=[(42113, "s", 0, "-3.4028235e+38")])
    assert read_picture(tmp_path / "a.tif").missing()[..., 0].tolist() == [[False, True], [True, False]]


@pytest.mark.parametrize(("raster_type", "corner"), [(1, 0), (2, -0.5)])
def test_an_enlarged_raster_covers_the_same_ground(raster_type, corner):
    matrix = (30, 2, 0, 500, 3, -30, 0, 900, 0, 0, 0, 0, 0, 0, 0, 1)
    tags = {33550: (30, 30, 0), 33922: (0, 0, 0, 500, 900, 0), 34264: matrix}
    before = Calibration(geotags=tags | {34735: (1, 1, 0, 1, 1025, 0, 1, raster_type)})

    def ground(tags, place):
        tied = tags[33922][3] + (place - tags[33922][0]) * tags[33550][0]
        return [tied, *np.reshape(tags[34264], (4, 4)) @ [place, place, 0, 1]]

    for side in (0, 10):
        assert ground(before.enlarged(4).geotags, corner + 4 * side) == pytest.approx(
            ground(tags, corner + side)
        )

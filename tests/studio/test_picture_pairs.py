import numpy as np
import tifffile
from browsing import PHONE
from PIL import Image
from scipy import ndimage
from selenium.webdriver import Keys
from toy_pictures import SMALL, label_map, photo, write_pairs

import bibridge


def test_pairs_go_both_ways_and_a_painted_mask_keeps_the_rest(studio, tmp_path):
    # With fewer steps, an edit can change a pixel by less than rounding hides.
    pipe = bibridge.train(out=tmp_path / "m", steps=40, set=SMALL, **write_pairs(tmp_path / "boxes", 12))
    photo(100).save(tmp_path / "street.png")
    label_map(101).save(tmp_path / "plan.png")
    with studio(pipe, data=tmp_path / "boxes") as page:
        page.find(".ideas .thumb").click()
        page.run()
        assert len(page.pictures()) == 2

        page.tab("photos to maps")
        page.upload("photos", tmp_path / "street.png")
        page.run()
        saved = Image.open(page.save("Save", "street-maps-seed1-1.png"))
        expected = pipe.translate([tmp_path / "street.png"], reverse=True, count=2, seed=1)[0]
        assert saved.mode == "P" and np.array_equal(saved, expected)

        page.look(PHONE)
        page.tab("Edit")
        page.upload("maps, as it should be", tmp_path / "plan.png")
        page.press("Paint what may change")
        page.point(page.find(".painting"), (0.2, 0.1), (0.2, 0.9), press=True)
        page.run()
        changed = (np.asarray(page.pictures()[-1]) != np.asarray(photo(100))).any(2)
        assert changed[2:14, 3].all() and not changed[:, 8:].any()
        page.upload("maps, as it is", tmp_path / "plan.png")
        page.run()
        assert page.texts(".result h2") + page.texts("figcaption") == [
            "Unchanged: street.png",
            *["plan.png"] * 4,
        ]
        page.upload("photos", tmp_path / "boxes/photos/00.png")
        assert not page.all("polyline") and not page.all(".result img")

        page.tab("Bridge")
        page.run()
        assert len(page.pictures()) == 3 and not page.scrolls_sideways()
        assert len({round(page.box(each)["top"]) for each in page.all(".view img")}) == 1


def test_an_interval_and_single_channels_are_shown_and_saved_whole(studio, tmp_path):
    random = np.random.default_rng(0)
    stains = ndimage.gaussian_filter(random.normal(size=(24, 5, 32, 32)), (0, 0, 2, 2)).astype(np.float32)
    settings = SMALL | {"network.width": 8}
    pairs = [(each.sum(0), each) for each in stains]
    pipe = bibridge.train(pairs, tmp_path / "m", steps=2, set=settings)
    tifffile.imwrite(tmp_path / "slide.tif", pairs[0][0])
    with studio(pipe) as page:
        page.upload("source", tmp_path / "slide.tif")
        page.press("90% interval")
        page.run()
        assert len(page.pictures()) == 3
        page.screenshot("interval")
        assert np.ptp(np.asarray(page.pictures()[0])[..., :3], axis=2).any()
        saved = tifffile.imread(page.save("Save", "slide-target.tif"))
        assert np.array_equal(saved, pipe.estimate(tmp_path / "slide.tif")[0].mean)
        page.field("Show").send_keys(Keys.END)
        page.run()
        assert not np.ptp(np.asarray(page.pictures()[0])[..., :3], axis=2).any()

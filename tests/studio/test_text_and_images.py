"""The studio of a model of captioned pictures. Each test starts from a new page."""

import zipfile
from itertools import combinations

import numpy as np
import pytest
from browsing import LAPTOP, PHONE
from PIL import Image
from selenium.webdriver.common.keys import Keys
from toy_data import TINY, TRAIN_CAPTIONS, nearest_shape

import bibridge
from bibridge.studio.server import serve


@pytest.fixture
def page(studio, shapes_pipeline):
    with studio(shapes_pipeline, "<i>shapes</i>") as page:
        yield page


def raw(images):
    return [image.convert("RGB").tobytes() for image in images]


def draw_caption_and_edit(page, pipeline):
    page.type("Prompt", "Large Red Disc")
    page.run()
    expected = pipeline.imagine("large red disc", count=4)
    assert raw(page.pictures()) == raw(expected)
    assert raw([Image.open(page.save("Save", "large-red-disc-seed0-1.png"))]) == raw(expected[:1])
    page.press("Use")
    page.tab("Caption")
    page.run()
    assert page.texts(".texts li") == ["large red disc\n4 of 4"]
    page.tab("Edit")
    page.until(lambda: page.value("New caption") == "large red disc")
    page.type("New caption", "large green disc")
    page.run()
    first, *_, last = map(nearest_shape, page.pictures())
    assert (first, last) == ("large red disc", "large green disc")
    assert Image.open(page.save("Save the animation", "large-green-disc-edit-seed2.gif")).n_frames >= 4
    assert len(page.all(".gallery button")) == 3


def test_the_main_path_in_chromium(page, shapes_pipeline):
    draw_caption_and_edit(page, shapes_pipeline)
    page.all(".gallery button")[-1].click()
    assert page.value("Prompt") == "Large Red Disc"
    shown = page.find(".result img")
    assert shown.size["width"] >= 128 and shown.value_of_css_property("image-rendering") == "pixelated"
    with zipfile.ZipFile(page.save("Save all as ZIP", "large-red-disc-seed0.zip")) as archive:
        assert raw(Image.open(archive.open(name)) for name in archive.namelist()) == raw(page.pictures())


def test_the_main_path_in_firefox(firefox, shapes_pipeline, shapes):
    with serve(shapes_pipeline, "shapes") as url:
        firefox.open(url)
        draw_caption_and_edit(firefox, shapes_pipeline)
        firefox.upload("Picture", shapes / "small-blue-square.png")
        firefox.until(lambda: firefox.value("Its caption") == "small blue square")


def test_examples_can_be_clicked_and_each_press_has_a_new_seed_until_one_is_pinned(
    studio, shapes_pipeline, shapes
):
    with studio(shapes_pipeline, seed=5, data=shapes) as page:
        assert set(page.texts(".chip")) <= set(TRAIN_CAPTIONS)
        page.type("Prompt", "smal gren discs")
        page.find(".ideas", "Captions with these words")
        page.until(lambda: page.texts(".chip")[0] == "small green disc")
        page.type("Prompt", "discount redwood")
        page.find(".ideas", "Examples")
        page.type("Prompt", "small green di")
        page.find(".ideas", "Captions with these words")
        page.until(lambda: page.texts(".chip")[0] == "small green disc")
        page.press("small green disc")
        assert page.value("Prompt") == "small green disc"

        page.tab("Vary")
        (example := page.find(".ideas .thumb")).click()
        source = shapes / f"{example.get_attribute('title').replace(' ', '-')}.png"
        for seed, then_pin in ((5, False), (6, True), (6, False)):
            page.run()
            assert page.texts(".made-with") == [f"Strength 0.9 · Variations 4 · Seed {seed}"]
            assert raw(page.pictures()) == raw(shapes_pipeline.vary(source, strength=0.9, count=4, seed=seed))
            if then_pin:
                page.press("Pin this seed")


def test_nothing_of_the_last_picture_stays_but_what_was_typed(page, shapes, tmp_path):
    page.tab("Caption")
    page.upload("Picture", shapes / "large-black-square.png")
    page.run()
    page.find(".texts", "large black square")
    page.tab("Edit")
    page.type("Its caption", "small black square")
    page.type("New caption", "large green square")
    page.upload("Picture", shapes / "small-green-disc.png")
    page.until(lambda: page.value("Its caption") == "small green disc")
    assert page.value("New caption") == "large green square"

    (tmp_path / "notes.png").write_text("no picture")
    page.upload("Picture", tmp_path / "notes.png")
    assert page.texts(".error")[0].startswith("Cannot read notes.png: corrupt image")
    assert page.value("Its caption") == "" and not page.all(".frame")
    page.tab("Caption")
    assert not page.all(".result :is(.texts, .save)")


def test_typing_replaces_a_suggested_caption_that_has_just_come(page, shapes, held_jobs):
    page.tab("Caption")
    page.upload("Picture", shapes / "large-red-disc.png")
    with held_jobs:
        page.tab("Edit")
        page.field("New caption").click()
    page.until(lambda: page.value("New caption") == "large red disc")
    page.driver.switch_to.active_element.send_keys("blue")
    assert page.value("New caption") == "blue"


def test_an_edit_that_changes_nothing_says_so_and_labels_its_frames(page, shapes):
    page.tab("Edit")
    page.upload("Picture", shapes / "large-red-disc.png")
    page.type("Its caption", "large red disc")
    page.type("New caption", " Large  RED disc")
    page.run()
    assert page.texts(".result h2") == ["Unchanged: large red disc"]
    assert page.texts("figcaption") == ["large red disc"] * 4 and len(set(raw(page.pictures()))) == 1


def test_the_gallery_brings_an_upload_back_and_drops_none(page, shapes):
    page.tab("Bridge")
    page.type("Text", "small blue square")
    page.run()
    page.tab("Caption")
    page.upload("Picture", shapes / "large-red-disc.png")
    page.run()
    page.upload("Picture", shapes / "small-green-disc.png")
    for result in ("Captions of", "From small blue square"):
        page.find(".gallery button", result).click()
        page.find(".result h2", result)
        page.tab("Caption")
        assert nearest_shape(page.pictures(".frame img")[0]) == "large red disc"


def test_the_first_page_offers_the_prompts_of_the_models_folder(studio, shapes_pipeline, monkeypatch):
    prompts = ["small red disc", "large black square"]
    monkeypatch.setitem(shapes_pipeline._model.history, "examples", {"prompts": prompts})
    with studio(shapes_pipeline) as page:
        assert sorted(page.texts(".chip")) == sorted(prompts) and page.value("Prompt") == prompts[0]


def test_variations_of_a_portrait_differ_and_keep_what_its_caption_names(studio, tmp_path):
    pipe = bibridge.Pipeline.from_pretrained("portraits", device="cpu")
    pipe.imagine("a person with a turban")[0].save(tmp_path / "turban.png")
    with studio(pipe) as page:
        page.tab("Vary")
        page.upload("Picture", tmp_path / "turban.png")
        page.run()
        varied = page.pictures()
    assert len(varied) == 4 and all("turban" in caption for caption in pipe.caption(varied))
    # Two draws can choose the same colours by chance, and then differ only in the face.
    distances = [np.abs(np.int16(one) - other).mean() for one, other in combinations(varied, 2)]
    assert min(distances) > 1 and np.mean(distances) > 10


def test_a_late_answer_does_not_land_beside_another_prompt(page, held_jobs):
    page.type("Prompt", "large red disc")
    with held_jobs:
        page.find(".primary").click()
        page.find(".waiting")
        page.type("Prompt", "small blue square")
    page.find(".gallery button", "large red disc")
    assert not page.all(".result img")


@pytest.mark.parametrize("screen", [PHONE, LAPTOP])
def test_suggestions_that_come_late_do_not_move_the_button(
    studio, shapes_pipeline, shapes, held_jobs, screen
):
    with studio(shapes_pipeline, data=shapes) as page:
        page.look(screen)
        for title, idea in (("Vary", ".thumb"), ("Draw", ".chip")):
            page.tab(title)
            with held_jobs:
                page.driver.refresh()
                place = page.box(page.find(".primary"))
                assert not page.all(idea)
            page.find(idea)
            assert page.box(page.find(".primary")) == place
        page.type("Prompt", "small green")
        page.find(".ideas", "Captions with these words")
        assert page.box(page.find(".primary")) == place


def test_mistakes_and_unknown_words_are_said_and_text_stays_text(page):
    page.run()
    page.find(".error", "The prompt is empty")
    markup = "<b id=bold>gren</b> disc ${6*7} {{value}}"
    page.type("Prompt", markup)
    page.run()
    page.find(".warning", "never saw the word 'gren'. Near ones: green")
    assert page.texts(".result h2") == page.texts(".gallery b") == [markup] and page.all("#bold") == []
    assert page.texts("header code") == ["<i>shapes</i>"]
    page.press("Sampling")
    page.type("Steps", "many")
    page.run()
    page.find(".error", "Steps must be a whole number, not 'many'")
    assert not page.all(".result .save")


def test_the_bridge_names_its_source_throughout_and_a_picture_emerges(page):
    page.tab("Bridge")
    page.type("Text", "small blue square")
    page.run()
    state, expected = page.pictures()
    assert nearest_shape(expected) == "small blue square" and raw([state]) != raw([expected])
    assert nearest_shape(page.pictures(".gallery img")[0]) == "small blue square"
    page.find(".timeline input").send_keys(Keys.HOME)
    assert page.texts(".timeline output") + page.texts(".view p") == ["0% of the way", "small blue square"]
    states = []
    for stop in page.all(".stops button"):
        stop.click()
        assert page.texts(".view p") == ["small blue square"]
        states.append(np.asarray(page.pictures()[0], float))
    *_, far, nearer, near, _ = (np.abs(state - states[-1]).mean() for state in states)
    assert far > nearer > near > 0
    assert len(set(raw(page.pictures()))) == 1
    assert Image.open(page.save("Save the animation", "small-blue-square-bridge-seed0.gif")).n_frames > 4


def test_on_a_phone_every_result_and_error_comes_into_view(page, shapes):
    page.look(PHONE, "dark")
    page.run()
    assert page.is_on_screen(page.find(".error"))
    page.type("Prompt", "large red disc")
    page.tab("Caption")
    page.upload("Picture", shapes / "large-red-disc.png")
    for title in ("Draw", "Caption", "Vary", "Edit", "Bridge"):
        page.tab(title)
        page.run()
        assert page.is_on_screen(page.find(".result :is(img, li)")) and not page.scrolls_sideways()
    assert page.box(page.find(".view p"))["width"] > 300
    assert page.is_dark() and page.faint_texts() == []


def test_abilities_that_a_model_lacks_are_explained(studio, shapes, tmp_path):
    pipe = bibridge.train(shapes, tmp_path / "m", steps=1, set=TINY | {"network.directions": "reverse"})
    with studio(pipe) as page:
        page.find("[role=tab][aria-selected=true]", "Caption")
        page.tab("Draw")
        page.find(".note.absent", "never learned text to image")
        page.tab("Bridge")
        assert page.texts(".segments button") == ["a picture"]

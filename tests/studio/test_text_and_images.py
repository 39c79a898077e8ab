"""One page, used tab by tab. Each test stands alone."""

import pytest
from selenium.webdriver.common.keys import Keys
from toy_data import nearest_shape


@pytest.fixture(scope="module")
def page(browser, studio, shapes_pipeline):
    with studio(shapes_pipeline, "<i>shapes</i>"):
        yield browser


def give_picture(page, name, path):
    for button in page.all(f"#{name}-picture button[aria-label='Remove Image']"):
        button.click()
    page.upload(f"{name}-picture", path)
    page.find(f"#{name}-picture img[src*='{path.name}']")


def test_draw_gives_the_pictures_of_the_api_scaled_up_crisply(page, shapes_pipeline):
    page.tab("Draw")
    page.type("Prompt", "Large Red Disc")
    page.press("Draw")
    page.find("figcaption", "Large Red Disc")
    page.screenshot("draw")
    expected = shapes_pipeline.imagine("large red disc", count=4)
    assert [image.tobytes() for image in page.pictures()] == [image.tobytes() for image in expected]
    shown = page.find(".result img")
    assert shown.size["width"] >= 128 and shown.value_of_css_property("image-rendering") == "pixelated"

    page.press("Use the first picture")
    page.tab("Caption")
    page.find("#caption-picture img")
    page.press("Caption")
    assert page.texts(".texts li") == ["large red disc"] * 3
    page.screenshot("caption")
    page.tab("Edit")
    page.until(lambda: page.field("Its caption").get_attribute("value") == "large red disc")


def test_mistakes_and_unknown_words_are_said_and_text_stays_text(page):
    page.tab("Draw")
    page.type("Prompt", " ")
    page.press("Draw")
    page.find(".note-error", "The prompt is empty")
    markup = "<b id=bold>gren</b> ${6*7} {{value}}"
    page.type("Prompt", markup)
    page.press("Draw")
    page.find(".note-warning", "never saw the word 'gren'. Near ones: green")
    page.screenshot("warning")
    assert page.texts("figcaption")[0] == markup and page.all("#bold") == []
    assert page.texts(".heading code") == ["<i>shapes</i>"]
    page.type("Steps", "many")
    page.press("Draw")
    page.find(".note-error", "Steps must be a whole number, not 'many'")
    page.type("Steps", "")


def test_caption_names_a_file_that_is_no_picture(page, tmp_path):
    (tmp_path / "notes.png").write_text("no picture")
    page.tab("Caption")
    give_picture(page, "caption", tmp_path / "notes.png")
    page.press("Caption")
    assert page.texts(".note-error")[0].startswith("Cannot read notes.png: corrupt image")


def test_vary_follows_the_strength_for_a_picture_and_a_text(page, shapes, shapes_pipeline):
    page.tab("Vary")
    give_picture(page, "vary", shapes / "small-green-disc.png")
    page.type("Strength", 0.2)
    page.press("Vary")
    expected = shapes_pipeline.vary(shapes / "small-green-disc.png", strength=0.2)
    assert [image.tobytes() for image in page.pictures()] == [image.tobytes() for image in expected]
    page.screenshot("vary")
    page.find("label", "a text").click()
    page.type("Text", "large red disc")
    page.press("Vary")
    assert page.texts(".texts li") == ["large red disc"] * 4


def test_edit_starts_from_the_inferred_caption(page, shapes):
    page.tab("Edit")
    give_picture(page, "edit", shapes / "large-black-square.png")
    page.until(lambda: page.field("New caption").get_attribute("value") == "large black square")
    page.type("New caption", "large green square")
    page.press("Edit")
    first, *_, last = map(nearest_shape, page.pictures())
    page.screenshot("edit")
    assert (first, last) == ("large black square", "large green square")


def test_the_time_slider_shows_each_state_as_a_picture_and_a_text(page, shapes):
    page.tab("Bridge")
    page.type("Text", "small blue square")
    page.press("Cross")
    assert [nearest_shape(image) for image in page.pictures(".state img")] == ["small blue square"]
    page.find(".time").send_keys(Keys.HOME)
    assert page.texts(".state p") == ["small blue square"]
    page.find(".time").send_keys(Keys.RIGHT)
    page.find(".state", "step 1 of")
    page.all(".stops button")[4].click()
    page.find(".state", "t = 0.50")
    page.screenshot("bridge")

    page.find("label", "a picture").click()
    give_picture(page, "trace", shapes / "large-green-disc.png")
    page.press("Cross")
    page.find(".state", "t = 0.00")
    assert page.texts(".state p") == ["large green disc"]
    assert page.find(".time").get_property("value") == page.find(".time").get_attribute("max")

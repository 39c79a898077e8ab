import pandas as pd
import pytest
from browsing import PHONE
from PIL import Image
from toy_cells import FATES, branching_cells

import bibridge

_TRACE = "return document.querySelector('.plot').data?.find(({name}) => name === arguments[0])"
_NOTE_SAVED = """const save = Plotly.downloadImage;
    Plotly.downloadImage = ({data, layout}, options) => {
        const listed = data.filter((trace) => layout.showlegend && trace.showlegend !== false);
        window.saved = [layout.title.text, listed.map((trace) => trace.name)];
        return save({data, layout}, options)}"""
_SHARES = """const {xaxis, yaxis} = document.querySelector('.plot').layout;
    return [xaxis, yaxis].map(({range: [low, high]}, axis) => (arguments[axis] - low) / (high - low))"""


@pytest.fixture(scope="module")
def cells():
    return branching_cells(60)


@pytest.fixture(scope="module")
def course(cells, tmp_path_factory):
    out = tmp_path_factory.mktemp("models") / "course"
    settings = {"train.ema": 0.9, "network.width": 32, "network.depth": 1, "train.warmup_steps": 10}
    keys = {"time_key": "day", "times": "all", "clone_key": "clone", "label_key": "cell_type"}
    bibridge.train(cells, out, steps=20, set=settings, rep="X_emb", **keys)
    return bibridge.Pipeline.from_pretrained(out)


def dots(page, name):
    return page.until(lambda: (trace := page.script(_TRACE, name)) and trace["x"] and trace)


def point_at(page, trace, dot, press):
    across, up = page.script(_SHARES, trace["x"][dot], trace["y"][dot])
    page.point(page.find(".plot"), (across, 1 - up), press=press)


def test_names_that_come_and_go_do_not_move_the_button(studio, course, cells, held_jobs):
    with studio(course, data=cells, basis="X_emb") as page:
        with held_jobs:
            page.driver.refresh()
            place = page.box(page.find(".primary"))
        page.find(".chip")
        assert page.box(page.find(".primary")) == place
        page.type("Cell", "no such name")
        page.gone(".chip")
        assert page.box(page.find(".primary")) == place


def test_a_cell_is_known_by_its_name_and_followed_through_biological_time(studio, course, cells, held_jobs):
    with studio(course, data=cells, basis="X_emb") as page:
        page.find(".ideas", f"{(cells.obs.day < 6).sum()} cells to choose from")
        own, early = dots(page, "own"), cells[cells.obs.day < 6]
        # The outermost dots can be named without the page's help.
        left, right = (own["x"].index(end(own["x"])) for end in (min, max))
        leftmost, rightmost = early.obs_names[early.obsm["X_emb"][:, 0].argsort()[[0, -1]]]
        point_at(page, own, left, press=False)
        assert page.texts(".tip b") == [leftmost]
        with held_jobs:
            point_at(page, own, left, press=True)
            page.find(".waiting")
            point_at(page, own, right, press=True)
        page.find(".result h2", f"Descendants of {rightmost} (Progenitor, day 4)")
        assert page.value("Cell") == rightmost and len(dots(page, "samples")["x"]) == 64

        page.type("Cell", name := cells.obs_names[cells.obs.day == 2][0])
        page.run()
        saved = pd.read_csv(page.save("Save the chances", f"{name}-descendants-seed1.csv"))
        expected = course.fates(cells[[name]].copy(), seed=1).iloc[0]
        assert dict(zip(saved.type, saved.probability, strict=True)) == pytest.approx(
            dict(expected[FATES]), abs=1e-4
        )
        assert (set(saved.from_day), set(saved.to_day)) == ({2}, {6})
        slider = page.find(".timeline input")
        for share, label in ((0, "day 2"), (0.25, "day 3"), (0.5, "day 4"), (1, "day 6")):
            page.slide(slider, share * int(slider.get_attribute("max")))
            assert page.texts(".timeline output") == [label]
        page.script(_NOTE_SAVED)
        assert Image.open(page.save("Save", f"{name}-descendants-seed1-map.png")).width > 1000
        title, legend = page.script("return window.saved")
        assert title.endswith("at day 6") and {*FATES, "Progenitor"} < set(legend)

        for typed, said in (
            ("500", "No cell is named '500'"),
            ("-3", "named '-3'"),
            ("", "Choose a cell first"),
        ):
            page.type("Cell", typed)
            page.run()
            page.find(".error", said)
            assert page.all(".plot .point") and not page.all(".fates")


def test_on_a_dark_phone_dots_are_large_and_types_keep_their_colours(studio, course, cells):
    with studio(course, data=cells, basis="X_emb") as page:
        page.look(PHONE, "dark")
        legends = []
        for title in ("Descendants", "Progenitors"):
            page.tab(title)
            page.find(".chip").click()
            name = page.value("Cell")
            page.find(
                ".result h2", f"{title} of {name} ({cells.obs.cell_type[name]}, day {cells.obs.day[name]})"
            )
            assert dots(page, "own")["marker"]["size"] >= 7 and not page.scrolls_sideways()
            assert dots(page, "picked")["marker"]["line"]["color"] == page.colour("body", "color")
            legends.append([each.get_attribute("style") for each in page.all(".legend .swatch")])
        assert legends[0] == legends[1] and len(set(legends[0])) == 4
        assert page.is_dark() and page.faint_texts() == []

        before = len(dots(page, "own")["x"])
        page.press("+")
        page.until(lambda: len(page.script(_TRACE, "own")["x"]) < before)


def test_hovering_over_a_sampled_progenitor_shows_its_own_time_and_type(studio, course):
    with studio(course) as page:
        page.tab("Progenitors")
        page.find(".atlas small", "A model holds no real cell")
        page.type("Cell", "simulated 1800")
        page.run()
        point_at(page, dots(page, "samples"), 0, press=False)
        page.find(".tip b", "Sample")
        assert page.texts(".tip small") == ["Progenitor · day 2"]


def test_a_screens_condition_is_chosen(studio, cells, tmp_path):
    cells = cells.copy()
    cells.obs["drug"] = cells.obs.day.map({2: "DMSO", 4: "low", 6: "<b>high"})
    pipe = bibridge.train(
        cells, tmp_path, steps=2, rep="X_emb", condition_key="drug", set={"network.width": 8}
    )
    with studio(pipe, data=cells) as page:
        page.type("Cell", name := cells.obs_names[cells.obs.day == 2][0])
        for drug in ("low", "<b>high"):
            page.press(drug)
            page.run()
            page.find(".result b", f"The chance of each type at {drug}")
        saved = pd.read_csv(page.save("Save the chances", f"{name}-treated-cells-seed1.csv"))
        assert (set(saved.from_drug), set(saved.to_drug)) == ({"DMSO"}, {"<b>high"})

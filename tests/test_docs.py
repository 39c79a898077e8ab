"""The examples of the README and the guides run, on tiny data and a budget of a few steps.

Those are the `python` blocks, and the `bibridge` lines of the `sh` blocks. The guide to tables has a test of its own.
"""

import re
import shlex
import shutil
from contextlib import nullcontext
from pathlib import Path

import anndata
import mudata
import numpy as np
import pytest
import tifffile
from PIL import Image
from toy_cells import branching_cells
from toy_data import draw_shape, write_shapes
from toy_pictures import label_map, photo, write_pairs

from bibridge.config import presets
from bibridge.studio import server

ROOT = Path(__file__).parents[1]
SMALL = {"network.width": 24, "finish.share": 0}
SMALL_PRESETS = {
    "laptop": SMALL | {"image.size": 16, "network.source_mlp": 64, "network.writer_width": 32},
    "pictures": SMALL,
    "cells": {"network.width": 32},
}

pytestmark = pytest.mark.usefixtures("no_loss_plots")


@pytest.fixture
def run(cli, tmp_path, monkeypatch):
    """Runs a page's examples in their order, and returns the names that its Python defined."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("torch.cuda.is_available", lambda: False)
    monkeypatch.setattr(server, "serve", lambda *_: nullcontext("address"))
    monkeypatch.setattr(server, "wait_for_interrupt", lambda: None)
    whole = presets._preset_settings
    monkeypatch.setattr(presets, "_preset_settings", lambda name: whole(name) | SMALL_PRESETS.get(name, {}))

    def run_command(line):
        command, *arguments = shlex.split(re.sub(r"--minutes \d+", "--steps 2", line), comments=True)[1:]
        if command == "train" and "--steps" not in arguments:
            arguments += ["--steps", "2"]
        if command in ("evaluate", "compare") and "photos/" in arguments:
            arguments += ["--judge", "all=none"]
        # A guide may show one job both in Python and as a command.
        if command in ("fates", "translate"):
            arguments += ["--overwrite"]
        status, _, said = cli(command, *arguments)
        assert status == 0, f"{line}\n{said}"

    def run_page(page):
        names, text = {}, (ROOT / page).read_text(encoding="utf-8")
        for language, code in re.findall(r"```(python|sh)\n(.*?)```", text, re.DOTALL):
            if language == "python":
                exec(re.sub(r"minutes=\d+", "steps=2", code), names)
            for line in re.findall(r"^bibridge .*", code, re.MULTILINE):
                run_command(line)
        return names

    return run_page


def write_captioned_images():
    write_shapes(Path("photos"))
    draw_shape("large red disc").save("new.jpg")


def write_stacks():
    random = np.random.default_rng(0)
    for folder, spread in (("noisy", 90), ("clean", 9)):
        Path(folder).mkdir()
        for number in range(24):
            stack = random.normal(900, spread, (2, 16, 16)).astype(np.uint16)
            tifffile.imwrite(f"{folder}/{number}.tif", stack, imagej=True, metadata={"axes": "ZYX"})
    shutil.copy("noisy/0.tif", "cell.tif")


def exist(*names):
    return all(Path(name).is_file() for name in names)


def test_the_readme(run):
    write_captioned_images()
    write_stacks()
    branching_cells(clones=30, genes=40).write_h5ad("cells.h5ad")
    assert run("README.md")["image"].width == 64
    assert exist("blue.png", "clean-low.tif", "fates.h5ad")


def test_the_guide_to_text_and_images(run):
    write_captioned_images()
    shutil.copytree("photos", "stickers")
    hat = Image.new("L", (64, 64))
    hat.paste(255, (0, 0, 64, 24))
    hat.save("hat.png")
    assert len(run("docs/text-and-images.md")["variations"]) == 2
    assert len(list(Path("drawn").iterdir())) == 8
    assert exist("varied.png", "edit.png", "cook.png", "runs/stickers/config.json")


def test_the_pages_on_running_and_on_data(run):
    write_captioned_images()
    run("docs/data-formats.md")
    run("docs/running.md")
    assert exist("look/contact-sheet.png", "report/evaluation.html", "runs/compared/comparison.html")
    assert exist("runs/photos-fast/student.safetensors", "photos-model/config.json")


def test_the_guide_to_cells(run):
    cells = branching_cells(clones=60, genes=40)
    cells.write_h5ad("cells.h5ad")
    screen = cells.copy()
    screen.obs = screen.obs.assign(
        drug=cells.obs.day.map({2: "DMSO", 4: "drug A", 6: "drug B"}), cell_type=cells.obs.bias
    )
    screen.write_h5ad("screen.h5ad")
    proteins = anndata.AnnData(cells.obsm["X_emb"], cells.obs[[]])
    mudata.MuData({"rna": cells, "prot": proteins}).write_h5mu("cite.h5mu")
    names = run("docs/cells.md")
    assert set(names["hits"]) == {"drug A", "drug B"} and names["proteins"].shape == (cells.n_obs, 1, 2)
    assert names["descendants"].shape == ((cells.obs.day == 2).sum(), 10, len(names["genes"]))
    assert exist("treated.h5ad", "fates.h5ad", "fate-plots/gene-trends.png", "fate-report/evaluation.html")


def test_the_guide_to_picture_pairs(run):
    write_pairs(Path(), 24)
    write_stacks()
    Path("new-maps").mkdir()
    for seed, name in enumerate(("map", "changed-map", "mask", "new-maps/a"), start=50):
        label_map(seed).save(f"{name}.png")
    photo(50).save("new-photo.jpg")
    names = run("docs/picture-pairs.md")
    assert names["found"].low.shape == (2, 16, 16) and names["labels"].mode == "P"
    assert exist("edited.png", "clean-high.tif", "report/evaluation.html")


def test_the_guide_to_extending(run):
    names = run("docs/extending.md")
    assert len(names["made"]) == 6 and re.fullmatch("#[0-9a-f]{6}", names["colours"][3])
    assert names["report"]["metrics"][0]["label"] == "Named rightly"


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(encoding="utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def test_links_lead_somewhere():
    for page in [*ROOT.glob("*.md"), *(ROOT / "docs").glob("*.md")]:
        for link, anchor in re.findall(r"\]\(([^):#]*)(?:#([^)]+))?\)", page.read_text(encoding="utf-8")):
            target = page.parent / link if link else page
            assert target.exists(), f"{page.name}: {link}"
            assert not anchor or anchor in anchors(target), f"{page.name}: {link}#{anchor}"

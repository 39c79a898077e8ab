"""The Python in the docs runs, on a budget of a few steps."""

import re
import shutil
from pathlib import Path

import anndata
import mudata
import numpy as np
import pytest
import tifffile
from toy_cells import branching_cells
from toy_pictures import label_map, write_pairs

ROOT = Path(__file__).parents[1]


def run_python_blocks(page):
    code = "\n".join(re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(encoding="utf-8"), re.DOTALL))
    names = {}
    exec(re.sub(r"minutes=\d+", "steps=3", code), names)
    return names


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("page", ["README.md", "docs/images-and-text.md"])
def test_the_image_examples(page):
    assert run_python_blocks(page)["image"].width >= 32


@pytest.mark.usefixtures("no_loss_plots")
def test_the_biologists_tutorial():
    cells = branching_cells()
    cells.write_h5ad("cells.h5ad")
    screen = cells.copy()
    screen.obs = screen.obs.assign(
        drug=cells.obs.day.map({2: "DMSO", 4: "drug A", 6: "drug B"}), cell_type=cells.obs.bias
    )
    screen.write_h5ad("screen.h5ad")
    proteins = anndata.AnnData(cells.obsm["X_emb"], cells.obs[[]])
    mudata.MuData({"rna": cells, "prot": proteins}).write_h5mu("cite.h5mu")
    names = run_python_blocks("docs/cells.md")
    assert set(names["hits"]) == {"drug A", "drug B"} and names["proteins"].shape == (cells.n_obs, 1, 2)
    assert names["descendants"].shape == ((cells.obs.day == 2).sum(), 10, len(names["genes"]))
    assert all(
        Path(name).is_file()
        for name in ("fates.h5ad", "fate-plots/gene-trends.png", "fate-report/evaluation.html")
    )


@pytest.mark.usefixtures("no_loss_plots")
def test_the_guide_to_picture_pairs():
    write_pairs(Path(), 24)
    for name, picture in {"map": label_map(50), "changed-map": label_map(51), "mask": label_map(52)}.items():
        picture.save(f"{name}.png")
    random = np.random.default_rng(0)
    for folder, spread in (("noisy", 90), ("clean", 9)):
        Path(folder).mkdir()
        for number in range(24):
            stack = random.normal(900, spread, (2, 16, 16)).astype(np.uint16)
            tifffile.imwrite(f"{folder}/{number}.tif", stack, imagej=True, metadata={"axes": "ZYX"})
    shutil.copy("noisy/0.tif", "cell.tif")
    names = run_python_blocks("docs/pictures.md")
    assert (
        names["found"].low.shape == (2, 16, 16)
        and names["labels"].mode == "P"
        and Path("edited.png").is_file()
    )


@pytest.mark.usefixtures("no_loss_plots")
def test_the_guide_to_extending():
    names = run_python_blocks("docs/extending.md")
    assert len(names["made"]) == 6 and re.fullmatch("#[0-9a-f]{6}", names["colours"][3])
    assert names["report"]["metrics"][0]["label"] == "Named rightly"


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(encoding="utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def test_links_lead_somewhere():
    for page in [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]:
        for link, anchor in re.findall(r"\]\(([^):#]*)(?:#([^)]+))?\)", page.read_text(encoding="utf-8")):
            target = page.parent / link if link else page
            assert target.exists(), f"{page.name}: {link}"
            assert not anchor or anchor in anchors(target), f"{page.name}: {link}#{anchor}"

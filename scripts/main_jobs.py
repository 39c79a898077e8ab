"""Runs each main job briefly in a scratch folder, to check an installation. The arguments name its extras."""

import sys
import tempfile
from contextlib import chdir
from pathlib import Path
from urllib.request import ProxyHandler, Request, build_opener

import numpy as np
import openpyxl
import pyarrow.csv
import pyarrow.parquet
import tifffile
from PIL import Image

import bibridge
from bibridge.cli import app
from bibridge.model.hub import BUILT_IN_MODELS

RANDOM = np.random.default_rng(0)
BRIEFLY = "--steps 2 --set train.batch_size=4"


def run(command: str) -> None:
    print("$ bibridge", command, flush=True)
    if status := app(command.split(), standalone_mode=False):
        sys.exit(status)


def built_in() -> None:
    for name in BUILT_IN_MODELS:
        run(f"imagine person --model {name} --out {name}.png")
        run(f"caption {name}.png --model {name}")


def captions() -> None:
    run("imagine fox pizza rocket panda --out pictures")
    run("caption pictures")
    for suffix in (".jpg", ".webp", ".avif", ".tif"):
        Image.open("pictures/fox.png").save(f"fox{suffix}")
        run(f"caption fox{suffix}")
    run("vary fox.jpg --out varied.png")
    run("edit fox.jpg --to panda --out edited.png")
    for picture in Path("pictures").glob("*.png"):
        picture.with_suffix(".txt").write_text(picture.stem)
    run("inspect pictures --out inspected")
    run(f"train pictures --out captions {BRIEFLY}")
    run("train pictures --out captions --steps 3 --set train.batch_size=4")
    run(f"train pictures --from emoji --out tuned {BRIEFLY}")
    run("imagine fox --model captions --out drawn.png")
    run("evaluate pictures --model captions --split train --judge all=none --sources 0 --out report")
    bibridge.Pipeline.from_pretrained("captions").save_pretrained("shared")


def picture_pairs() -> None:
    for side in ("noisy", "clean"):
        Path(side).mkdir()
        for number in range(12):
            pixels = RANDOM.integers(0, 4096, (32, 32), np.uint16)
            tifffile.imwrite(f"{side}/{number}.tif", pixels, compression="lzw")
    run(f"train --source noisy --target clean --out pairs {BRIEFLY}")
    run("translate noisy --model pairs --out translated --steps 2")


def tables() -> None:
    rows = RANDOM.normal(size=(200, 2))
    table = pyarrow.table({"id": [f"row{n}" for n in range(200)], "a": rows[:, 0], "b": rows[:, 1]})
    pyarrow.csv.write_csv(table, "a.csv")
    pyarrow.parquet.write_table(table, "b.parquet")
    book = openpyxl.Workbook()
    for row in (["a", "b"], *rows.tolist()):
        book.active.append(row)
    book.save("a.xlsx")
    run(f"train --source a.csv --target b.parquet --out tables {BRIEFLY}")
    run("translate a.xlsx --model tables --out translated.csv")
    run("translate a.csv --model tables --out translated.parquet")
    run("evaluate --source a.csv --target b.parquet --model tables --count 2 --out table-report")
    run(f"distill --source a.csv --target b.parquet --model tables --out fast {BRIEFLY}")


def cells() -> None:
    import anndata
    import mudata
    import pandas

    clone, day = np.repeat(np.arange(60), 6), np.tile([2, 2, 6, 6, 6, 6], 60)
    kinds = np.where(day == 2, "progenitor", np.where(clone % 2, "neutrophil", "monocyte"))
    obs = pandas.DataFrame({"day": day, "clone": clone.astype(str), "cell_type": kinds}).rename(index=str)
    adata = anndata.AnnData(RANDOM.poisson(2, (360, 40)).astype("float32"), obs)
    adata.write_h5ad("cells.h5ad")
    adata.write_zarr("cells.zarr")
    mudata.MuData({"rna": adata}).write("cells.h5mu")
    run("inspect cells.zarr")
    run(f"train cells.h5ad --out cells {BRIEFLY}")
    run("fates cells.h5ad --model cells --out fates.h5ad --count 2 --plots plots")
    run("translate cells.h5ad --model cells --out later.h5ad")
    run("evaluate cells.h5ad --model cells --count 2")


def studio() -> None:
    from bibridge.studio.server import serve

    fetch = build_opener(ProxyHandler({})).open
    form = b'--x\r\nContent-Disposition: form-data; name="files"; filename="a"\r\n\r\na\r\n--x--'
    with serve(bibridge.Pipeline.from_pretrained("emoji"), "emoji") as url:
        for path in ("", "config", "plotly.js", "static/page.js"):
            fetch(url + path).read()
        fetch(Request(url + "upload", form, {"Content-Type": "multipart/form-data; boundary=x"})).read()
        answer = fetch(url + "jobs/draw", b'{"values": {"prompt": "fox"}}').read()
    assert answer.startswith(b'{"result"'), answer


def pretrained() -> None:
    sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))
    from tiny_judges import tiny_bert, tiny_dino
    from tiny_models import save_tiny_vae

    for name, save in {"bert": tiny_bert, "dino": tiny_dino, "vae": save_tiny_vae}.items():
        save(Path(name))
    parts = (
        "--set image.vae=vae --set encoders.text=bert --set encoders.image=dino --set encoders.image_size=28"
    )
    run(f"train pictures --out encoded {BRIEFLY} {parts}")
    run("imagine fox --model encoded --out encoded.png --steps 2")
    run("caption fox.jpg --model encoded --steps 2")


if __name__ == "__main__":
    extras = {job.__name__: job for job in (cells, studio, pretrained)}
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        for job in (built_in, captions, picture_pairs, tables, *(extras[name] for name in sys.argv[1:])):
            job()

"""Writes tiny stored things for tests/formats, with the outputs that they must go on giving.

Run it once for each new format version, into a new folder. Never rewrite an old one: it stands for what
users have on their disks.

    python scripts/write_format_fixtures.py tests/formats/v3 [PART ...]

Name the parts whose formats have changed, or none for all of them. In a folder that exists, it adds the parts
that are missing and leaves the rest. Do that only with the release that the folder stands for on the PYTHONPATH.
"""

import json
import shutil
import signal
import sys
import tarfile
import tempfile
from collections.abc import Iterator
from contextlib import chdir, contextmanager
from pathlib import Path
from unittest import mock

import numpy as np
import torch
from PIL import Image

import bibridge

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))
from formats import kinds, packed, recording
from stored_things import SMALLEST, compare_tables, outputs, two_tables
from tiny_judges import tiny_bert, tiny_dino
from toy_cells import KEYS, branching_cells
from toy_data import CAPTIONS, draw_shape, write_shapes
from toy_pictures import write_pairs

# What is never read back, and then what another fixture stands for.
_LEFT_OUT = (
    "*/progress",
    "**/.lock",
    "**/*.html",
    "inspection/**/*.png",
    "comparison/**/*.png",
    "half-done/**/*.png",
    "cells/run",
    "tables/run",
    "comparison/bit",
)


def write_models(out: Path) -> None:
    shapes = write_shapes(Path("shapes"))
    bibridge.inspect(shapes, out=out / "inspection")
    quick = {"steps": 20, "device": "cpu"}
    bibridge.train(shapes, out / "images", set=SMALLEST["images"], **quick)
    cells = branching_cells(clones=20, genes=30)
    bibridge.train(cells, out / "cells", set=SMALLEST["cells"], **quick, **KEYS)
    bibridge.train(**two_tables(), out=out / "tables", set=SMALLEST["tables"], **quick)
    compare_tables(out / "comparison", steps=20)
    for kind in SMALLEST:
        (out / f"{kind}.json").write_text(json.dumps(outputs(kind, out / kind).round(4).tolist()))


def write_kinds(out: Path) -> None:
    write_pairs(out / "pairs", count=6)
    shutil.copytree(recording.HERE / "v1" / "data" / "shapes", out / "pairs" / "shapes")
    tiny_bert(Path("bert"))
    tiny_dino(Path("dino"))
    for kind in kinds.KINDS:
        kinds.train(out, kind, out / kind, kinds.STEPS)
        (out / f"{kind}.json").write_text(json.dumps(kinds.outputs(kind, out / kind).round(4).tolist()))


def write_data(out: Path) -> None:
    shapes, chance = out / "data" / "shapes", np.random.default_rng(0)
    shapes.mkdir(parents=True)
    rows = ["file_name,text,split"]
    for number, caption in enumerate(CAPTIONS):
        # Symmetric pictures have principal axes of equal variance, which each machine would turn its own way.
        speckled = np.asarray(draw_shape(caption).resize((16, 16))) * chance.uniform(0.6, 1, (16, 16, 3))
        Image.fromarray(speckled.astype(np.uint8)).save(shapes / f"{number}.png")
        rows.append(f"{number}.png,{caption},{('test', 'train', 'train', 'validation', 'train')[number % 5]}")
    (shapes / "metadata.csv").write_text("\n".join(rows) + "\n")
    branching_cells(clones=20, genes=30).write_h5ad(out / "data" / "cells.h5ad")
    for side, table in two_tables().items():
        np.save(out / "data" / f"{side}.npy", table)


def write_store(out: Path) -> None:
    recording.store(out, out / "store")


def write_half_done(out: Path) -> None:
    """Each job is stopped by Ctrl-C, and a copy of it is resumed to see where it ends."""
    endings = {}
    for name in recording.RUNS:
        folder = out / "half-done" / name
        with stopping_halfway(folder):
            recording.run(out, name, folder)
        endings[name] = recording.run(out, name, shutil.copytree(folder, Path("resumed", name)))
    for kind in recording.COMPARISONS:
        name = f"{kind}-comparison"
        folder = out / "half-done" / name
        recording.comparison(out, kind, folder, [recording.SCORED])
        with stopping_halfway(folder / recording.UNFINISHED):
            recording.comparison(out, kind, folder)
        endings[name] = recording.comparison(out, kind, shutil.copytree(folder, Path("resumed", name)))
    write_record(out / "half-done" / "endings.json", endings | {"release": bibridge.__version__})


def write_packed(out: Path) -> None:
    record = {}
    for name in packed.RUNS:
        folder = Path(name).resolve()
        with stopping_halfway(Path(name)), sparse_layers():
            packed.train(out, name, Path(name))
        resumed = shutil.copytree(folder, Path("resumed", name))
        packed.train(out, name, resumed)
        record[name] = {"outputs": packed.outputs(name, folder), "losses": recording.losses(resumed)}
        with tarfile.open(out / f"{name}.tar.xz", "w:xz") as archive:
            archive.add(folder, name, filter=lambda entry: None if entry.name.endswith(".png") else entry)
    write_record(out / "packed.json", record)


@contextmanager
def sparse_layers() -> Iterator[None]:
    """The widest layers of `compact` have no setting. A unit that starts with no weights gains none, so it packs."""
    build = torch.nn.Linear.reset_parameters

    @torch.no_grad()
    def sparse(layer: torch.nn.Linear) -> None:
        build(layer)
        if layer.out_features == 1024:
            layer.weight[4:], layer.bias[4:] = 0, 0
        if layer.in_features == 1024:
            layer.weight[:, 4:] = 0

    with mock.patch.object(torch.nn.Linear, "reset_parameters", sparse):
        yield


def write_losses(out: Path) -> None:
    losses = {name: recording.training(out, name, Path("trained", name)) for name in recording.TRAININGS}
    reports = {name: recording.evaluation(out, name, Path("scored", name)) for name in recording.EVALUATIONS}
    write_record(out / "recorded.json", {"losses": losses, "reports": reports})


def write_record(path: Path, record: dict) -> None:
    rounded = json.loads(json.dumps(record), parse_float=lambda text: float(f"{float(text):.7g}"))
    path.write_text(json.dumps(rounded, indent=1) + "\n")


@contextmanager
def stopping_halfway(run: Path) -> Iterator[None]:
    """Presses Ctrl-C as the run adds the second of the four lines of its log. It stops a step later."""
    log, lines = str(run / "progress" / "log.jsonl"), []

    def watch(event: str, arguments: tuple) -> None:
        if event == "open" and str(arguments[0]) == log and arguments[1] == "a":
            lines.append(log)
            if len(lines) == 2:
                signal.raise_signal(signal.SIGINT)

    sys.addaudithook(watch)
    try:
        yield
    except KeyboardInterrupt:
        if not (run / "run" / "checkpoints" / f"step-{recording.STOPPED_AT:09d}").is_dir():
            raise
    else:
        raise RuntimeError(f"{run} was not stopped.")


_PARTS = {
    "images": write_models,
    "pairs": write_kinds,
    "data": write_data,
    "store": write_store,
    "half-done": write_half_done,
    "packed.json": write_packed,
    "recorded.json": write_losses,
}


def main(folder: Path, parts: list[str]) -> None:
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch), recording.without_plots():
        # Everything is named by a relative path, so that no path of this machine is recorded.
        out = Path(folder.name)
        folder.mkdir(exist_ok=True)
        shutil.copytree(folder, out)
        for part in parts or _PARTS:
            if not (out / part).exists():
                _PARTS[part](out)
        for path in [path for pattern in _LEFT_OUT for path in out.glob(pattern)]:
            if path.is_dir():
                shutil.rmtree(path)
            else:
                path.unlink(missing_ok=True)
        for path in list(out.iterdir()):
            if not (folder / path.name).exists():
                shutil.move(path, folder)


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve(), sys.argv[2:])

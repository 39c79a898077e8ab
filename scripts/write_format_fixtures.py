"""Writes tiny stored things for tests/formats, with the outputs that they must go on giving.

Run it once for each new format version, into a new folder. Never rewrite an old one: it stands for what
users have on their disks.

    python scripts/write_format_fixtures.py tests/formats/v2
"""

import json
import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np

import bibridge

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from stored_things import SMALLEST, outputs
from toy_cells import KEYS, branching_cells
from toy_data import write_shapes


def main(folder: Path) -> None:
    folder.mkdir(parents=True)
    with tempfile.TemporaryDirectory() as scratch:
        shapes = write_shapes(Path(scratch) / "shapes")
        bibridge.train(shapes, folder / "images", steps=20, set=SMALLEST["images"], device="cpu")
        header = folder / "images" / "run" / "store" / "encoding" / "store.json"
        header.write_text(header.read_text().replace(json.dumps(str(shapes)), '"shapes"'))
    cells = branching_cells(clones=20, genes=30)
    bibridge.train(cells, folder / "cells", steps=20, set=SMALLEST["cells"], device="cpu", **KEYS)
    source, target = np.random.default_rng(0).normal(size=(2, 30, 2))
    bibridge.train(
        source=source, target=target, out=folder / "tables", steps=20, set=SMALLEST["tables"], device="cpu"
    )

    for kind in SMALLEST:
        shutil.rmtree(folder / kind / "progress")
        if kind != "images":
            shutil.rmtree(folder / kind / "run")
        (folder / kind / ".lock").unlink(missing_ok=True)
        (folder / f"{kind}.json").write_text(json.dumps(outputs(kind, folder / kind).round(4).tolist()))


if __name__ == "__main__":
    main(Path(sys.argv[1]))

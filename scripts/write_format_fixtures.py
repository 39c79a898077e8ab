"""Writes tiny stored things for tests/formats, with the outputs that they must go on giving.

Run it once for each new format version, into a new folder. Never rewrite an old one: it stands for what
users have on their disks.

    python scripts/write_format_fixtures.py tests/formats/v2
"""

import json
import sys
import tempfile
from contextlib import chdir
from pathlib import Path

import bibridge
from bibridge.runtime.files import atomic, remove, require_empty

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))
from stored_things import SMALLEST, compare_tables, outputs, two_tables
from toy_cells import KEYS, branching_cells
from toy_data import write_shapes

# What is never read back, and then what another fixture stands for.
_LEFT_OUT = ("**/progress", "**/.lock", "**/*.html", "**/*.png", "cells/run", "tables/run", "comparison/bit")


def main(folder: Path) -> None:
    require_empty(folder, "empty")
    with atomic(folder) as out, tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        # Named by a relative path, so that no path of this machine is recorded.
        shapes = write_shapes(Path("shapes"))
        bibridge.inspect(shapes, out=out / "inspection")
        quick = {"steps": 20, "device": "cpu"}
        bibridge.train(shapes, out / "images", set=SMALLEST["images"], **quick)
        cells = branching_cells(clones=20, genes=30)
        bibridge.train(cells, out / "cells", set=SMALLEST["cells"], **quick, **KEYS)
        bibridge.train(**two_tables(), out=out / "tables", set=SMALLEST["tables"], **quick)
        compare_tables(out / "comparison", steps=20)
        for path in [path for pattern in _LEFT_OUT for path in out.glob(pattern)]:
            remove(path)
        for kind in SMALLEST:
            (out / f"{kind}.json").write_text(json.dumps(outputs(kind, out / kind).round(4).tolist()))


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())

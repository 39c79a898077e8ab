"""Writes tiny half-done runs of each kind for tests/formats, with the results that they must go on giving.

    python scripts/write_format_fixtures.py tests/formats/v3

Run it once for each new format version, into a new folder. Never rewrite an old one: it stands for what users
have on their disks. Each run holds a model folder, and most hold a store. tests/formats/packed.py describes them.
"""

import json
import shutil
import sys
import tarfile
import tempfile
from collections.abc import Iterator
from contextlib import chdir, contextmanager
from pathlib import Path
from unittest import mock

import torch

import bibridge

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))
from formats import packed, recording

_DATA = ("v1/data", "v2/pairs")
_WIDE_LAYER = 512
_MOST_BYTES = 2_000_000


def stop_halfway(step: bibridge.TrainingStep) -> None:
    if step.step == recording.STOPPED_AT:
        step.stop()


@contextmanager
def sparse_layers() -> Iterator[None]:
    """The widest layers have no setting. A unit that starts with no weights gains none, so it packs."""
    build = torch.nn.Linear.reset_parameters

    @torch.no_grad()
    def sparse(layer: torch.nn.Linear) -> None:
        build(layer)
        if layer.out_features >= _WIDE_LAYER:
            for weight in layer.parameters():
                weight[4:] = 0
        if layer.in_features >= _WIDE_LAYER:
            layer.weight[:, 4:] = 0

    with mock.patch.object(torch.nn.Linear, "reset_parameters", sparse):
        yield


def write_run(name: str, out: Path) -> dict:
    """A copy of the stopped run is resumed, to see where it ends."""
    with sparse_layers():
        packed.train(name, Path(name), packed.ORIGINS.get(name), Path(), callbacks=stop_halfway)
    resumed = shutil.copytree(name, Path("resumed", name))
    packed.train(name, resumed, None, Path())
    with tarfile.open(out / f"{name}.tar.xz", "w:xz") as archive:
        archive.add(name, filter=_kept)
    if (size := Path(archive.name).stat().st_size) > _MOST_BYTES:
        sys.exit(f"{name} packs to {size:,} bytes. Give it smaller settings in tests/formats/packed.py.")
    return {"outputs": packed.outputs(name, Path(name)), "losses": recording.losses(resumed)}


def _kept(entry: tarfile.TarInfo) -> tarfile.TarInfo | None:
    entry.uname = entry.gname = ""
    return None if entry.name.endswith((".png", ".lock")) else entry


def main(folder: Path) -> None:
    if folder.exists():
        sys.exit(f"{folder} exists, and a fixture is never rewritten.")
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch), recording.without_plots():
        # Everything is named by a relative path, so that no path of this machine is recorded.
        for data in _DATA:
            shutil.copytree(recording.HERE / data, data)
        (out := Path("archives")).mkdir()
        exact = json.dumps({name: write_run(name, out) for name in packed.NAMES})
        rounded = json.loads(exact, parse_float=lambda text: float(f"{float(text):.7g}"))
        (out / "packed.json").write_text(json.dumps(rounded) + "\n")
        shutil.move(out, folder)


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())

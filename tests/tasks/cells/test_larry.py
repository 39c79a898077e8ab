import gzip
import hashlib
import io
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pandas as pd
import pytest
from scipy.io import mmwrite
from toy_cells import CLONES_ALONE

from bibridge.config.recipe import recipe_type
from bibridge.data import larry
from bibridge.data.anndata_files import open_annotated
from bibridge.runtime.errors import BibridgeError
from bibridge.tasks.cells import download
from bibridge.tasks.cells.download import open_cells
from bibridge.tasks.cells.encoding import prepare_cells


def path_of(folder, ending):
    return folder / f"stateFate_inVitro_{ending}.gz"


def market(matrix, **options):
    mmwrite(buffer := io.BytesIO(), matrix, **options)
    return buffer.getvalue()


@pytest.fixture
def folder(original, tmp_path):
    obs = original.obs
    metadata = pd.DataFrame(
        {"Time point": obs.day * 1.0, "Cell type annotation": obs.cell_type, "Well": obs.well}
    )
    metadata[["SPRING-x", "SPRING-y"]] = original.obsm["X_emb"]
    contents = {
        larry.COUNTS: market(original.X),
        larry.CLONES: market(original.obsm["X_clone"].astype(int)),
        larry.GENES: "\n".join(original.var_names).encode(),
        larry.METADATA: metadata.to_csv(sep="\t", index=False).encode(),
    }
    (folder := tmp_path / "raw").mkdir()
    for ending, content in contents.items():
        path_of(folder, ending).write_bytes(gzip.compress(content, 1))
    return folder


def test_the_raw_files_need_no_settings(folder, prepared):
    data = prepare_cells(folder, recipe_type()(cells=CLONES_ALONE | {"components": 8}))
    assert np.allclose(data.late.endpoints, prepared.late.endpoints, atol=1e-5)
    assert np.array_equal(data.late.labels, prepared.late.labels)
    assert np.array_equal(data.late.splits, prepared.late.splits)


def test_unpacked_and_transposed_matrices_are_read(folder, original):
    path_of(folder, larry.COUNTS).write_bytes(market(original.X.T))
    path_of(folder, larry.CLONES).write_bytes(market(original.obsm["X_clone"].astype(int), field="pattern"))
    adata = open_annotated(folder)
    assert (adata.X != original.X).nnz == (adata.obsm["X_clone"] != original.obsm["X_clone"]).nnz == 0
    assert np.allclose(adata.obsm["X_spring"], original.obsm["X_emb"])


@pytest.mark.parametrize(
    ("ending", "damage", "message"),
    [
        (larry.COUNTS, lambda packed: packed[:-500], "normed_counts.*Download it again"),
        (larry.COUNTS, lambda packed: gzip.decompress(packed).rsplit(b"\n", 9)[0], "Truncated"),
        (larry.CLONES, lambda packed: b"<html>", "Not a Matrix Market"),
        (larry.GENES, lambda packed: b"A\nB\n", "2 gene names"),
    ],
)
def test_a_damaged_file_is_named(folder, ending, damage, message):
    path = path_of(folder, ending)
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(BibridgeError, match=message):
        open_annotated(folder)


@pytest.fixture
def served(folder, tmp_path, monkeypatch):
    """Points `larry` at a local server of the folder."""
    server = ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=folder))
    threading.Thread(target=server.serve_forever, args=(0.01,)).start()
    files = []
    for remote in download._FILES:
        content = path_of(folder, remote.ending).read_bytes()
        known = {"sha256": hashlib.sha256(content).hexdigest()} if remote.sha256 else {"size": len(content)}
        files.append(remote._replace(**known))
    monkeypatch.setattr(download, "_SITE", f"http://127.0.0.1:{server.server_port}/")
    monkeypatch.setattr(download, "_FILES", tuple(files))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setenv("BIBRIDGE_CACHE", str(tmp_path / "cache"))
    monkeypatch.chdir(tmp_path)
    yield folder
    server.shutdown()
    server.server_close()


def test_larry_is_downloaded_once(served, original, capsys):
    assert open_cells("larry").shape == original.shape
    assert "no SHA-256 is known" in capsys.readouterr().err
    for path in served.iterdir():
        path.unlink()
    assert open_cells("larry").shape == original.shape


@pytest.mark.parametrize(
    ("ending", "message"), [(larry.GENES, "SHA256"), (larry.COUNTS, "5 bytes instead of")]
)
def test_a_wrong_download_is_not_kept(served, tmp_path, ending, message):
    path_of(served, ending).write_bytes(b"wrong")
    with pytest.raises(BibridgeError, match=message):
        open_cells("larry")
    assert not path_of(tmp_path / "cache/larry", ending).exists()
    path_of(served, ending).unlink()
    with pytest.raises(BibridgeError, match=r"404[\s\S]*fetch the four files yourself"):
        open_cells("larry")

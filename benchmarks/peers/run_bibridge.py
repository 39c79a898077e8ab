"""bibridge's fates, with its default recipe and any KEY=VALUE settings. See cell_peers.py."""

import sys
import tempfile

import anndata

import bibridge
from bibridge.runtime.allocator import keep_freed_memory

given, out, *settings = sys.argv[1:]
keep_freed_memory()
adata = anndata.read_h5ad(given)
pipe = bibridge.train(adata, tempfile.mkdtemp(dir="."), rep="X_pca", set=settings)
pipe.fates(adata).dropna().to_csv(out)

"""A token table from a Hugging Face text model, as the paper makes from Qwen3-Embedding (appendix F)."""

import hashlib
from pathlib import Path
from typing import Any

import numpy as np
import torch
from tokenizers import Tokenizer
from torch import Tensor

from bibridge.runtime.console import track
from bibridge.runtime.devices import fast_dtype
from bibridge.runtime.errors import BibridgeError, first_line
from bibridge.runtime.files import cache_folder
from bibridge.runtime.pretrained import load_pretrained, load_weights, weights_version
from bibridge.runtime.tensor_files import read_tensors, write_tensors

# In the cache's name, so that releases which share a home never read one another's chunks.
FORMAT_VERSION = 1
_TOKENS_PER_CHUNK = 4096
_TOKENS_PER_PASS = 512


def load_tokenizer(name: str) -> Tokenizer:
    """The model's tokenizer, in a form that opens again without transformers."""
    backend = getattr(load_pretrained("transformers", "AutoTokenizer", name), "backend_tokenizer", None)
    if backend is None:
        raise BibridgeError(f"{name!r} has no fast tokenizer (tokenizer.json). Choose a model that has one.")
    tokenizer = Tokenizer.from_str(backend.to_str())
    tokenizer.no_padding()
    tokenizer.no_truncation()
    return tokenizer


def vocabulary_size(tokenizer: Tokenizer) -> int:
    """The rows of a table for it. Ids may have gaps."""
    return max(tokenizer.get_vocab().values()) + 1


def read_token_table(path: Path, vocabulary: int, width: int, cure: str) -> Tensor:
    """(vocabulary, width) of the authors' token_vocab_table.npy. `cure` is for a table that is too small."""
    try:
        table = np.load(path, mmap_mode="r", allow_pickle=False)
    except (OSError, ValueError, EOFError) as error:
        raise BibridgeError(
            f"Cannot read the vocabulary table {path} as a .npy array ({first_line(error)}). Copy it again."
        ) from error
    shape: tuple[int, ...] = getattr(table, "shape", ())
    if len(shape) != 2 or shape[0] < vocabulary or shape[1] < width:
        raise BibridgeError(
            f"The table {path} has shape {shape}, but at least {(vocabulary, width)} is needed. {cure}"
        )
    return torch.from_numpy(np.array(table[:vocabulary, :width]))


def build_table(name: str, vocabulary: int, width: int, device: torch.device) -> Tensor:
    """(vocabulary, width): row v starts the model's last hidden state for the one-token input [v].

    An 8B model takes long over this, so finished chunks are cached and a second call goes on from them.
    """
    config = load_pretrained("transformers", "AutoConfig", name)
    if config.hidden_size < width:
        raise BibridgeError(
            f"{name!r} has {config.hidden_size} dimensions, but each token needs {width}. "
            "Raise text.tokens, or choose a wider model."
        )
    folder = cache_folder() / f"token-tables-v{FORMAT_VERSION}" / f"{_identity(name)}-{vocabulary}x{width}"
    model, chunks = None, []
    for ids in track(torch.arange(vocabulary).split(_TOKENS_PER_CHUNK), "Building the token table"):
        path = folder / f"{int(ids[0]):07d}.safetensors"
        try:
            rows = read_tensors(path)["rows"]
        except BibridgeError:  # What is missing or damaged is computed again.
            if model is None:
                model = load_weights("transformers", "AutoModel", name, dtype=fast_dtype(device)).to(device)
            rows = _hidden_states(model, ids.to(device), width)
            write_tensors(path, {"rows": rows})
        chunks.append(rows)
    return torch.cat(chunks)


@torch.no_grad()
def _hidden_states(model: Any, ids: Tensor, width: int) -> Tensor:
    encoder = model.get_encoder() if model.config.is_encoder_decoder else model
    passes = [
        encoder(input_ids=batch, attention_mask=torch.ones_like(batch)).last_hidden_state[:, 0, :width]
        for batch in ids[:, None].split(_TOKENS_PER_PASS)
    ]
    return torch.cat(passes).half().cpu()


def _identity(name: str) -> str:
    return hashlib.sha256(repr((name, weights_version(name))).encode()).hexdigest()[:16]

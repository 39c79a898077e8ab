"""The files of an encoded folder: JSON, and headerless arrays with a fixed number of rows a shard."""

import json
import math
from pathlib import Path
from typing import Any, Literal, TypeVar

import numpy as np
from pydantic import BaseModel, PositiveInt, ValidationError

from bibridge.runtime.errors import BibridgeError, first_line

Config = TypeVar("Config", bound=BaseModel)

NO_TOKENS = "caption was not tokenized"


class ImageConfig(BaseModel):
    shard_size: PositiveInt = 262_144
    latent_shape: tuple[PositiveInt, PositiveInt, PositiveInt] = (4, 32, 32)
    vae_model: str | None = None
    latent_scale: float | None = None
    latent_shift: float | None = None
    text_model: str | None = None


class TokenConfig(BaseModel):
    shard_size: PositiveInt | None = None
    token_seq_len: PositiveInt = 128
    token_emb_storage: Literal["table", "memmap"] = "memmap"
    vocab_table: str | None = None
    text_model: str | None = None


class DinoConfig(BaseModel):
    shard_size: PositiveInt | None = None
    num_tokens: PositiveInt
    token_dim: PositiveInt


def is_authors_folder(data: Any) -> bool:
    if not isinstance(data, str | Path):
        return False
    folder = Path(data).expanduser()
    return (folder / "config.json").is_file() and any(folder.glob("latents_*.memmap"))


class AuthorsFolder:
    def __init__(self, root: Path) -> None:
        self.root = root.expanduser()
        self.images = _read_config(self.root / "config.json", ImageConfig)
        self.tokens = _read_config(self.root / "token_embed_config.json", TokenConfig)
        self.rows = self.images.shard_size
        if self.tokens.token_emb_storage != "table":
            raise BibridgeError(
                f"{root} has the authors' older layout, with vectors for each caption and no vocabulary table. "
                "A model needs the table to read a prompt. Encode its tokens again with token_emb_storage "
                '"table", or train on the original tars.'
            )
        _require_shard_size(self.root / "token_embed_config.json", self.tokens.shard_size, self.rows)
        self.table_file = self.root / Path(self.tokens.vocab_table or "token_vocab_table.npy").name
        self.ids = sorted(path.stem.removeprefix("latents_") for path in self.root.glob("latents_*.memmap"))

    def latents(self, shard: str) -> np.ndarray:
        return _map(self.root / f"latents_{shard}.memmap", np.float16, (self.rows, *self.images.latent_shape))

    def token_ids(self, shard: str) -> np.ndarray:
        return _map(self._token_file("token_ids", shard), np.int32, (self.rows, self.tokens.token_seq_len))

    def token_mask(self, shard: str) -> np.ndarray:
        return _map(self._token_file("mask", shard), np.uint8, (self.rows, self.tokens.token_seq_len))

    def has_image(self, shard: str) -> np.ndarray:
        return _map(self.root / f"filled_{shard}.bin", np.uint8, (self.rows,)) != 0

    def has_pair(self, shard: str) -> np.ndarray:
        """Tokens are written by a second job, which may not have reached every row."""
        path = self._token_file("filled", shard)
        return self.has_image(shard) & (path.exists() and _map(path, np.uint8, (self.rows,)) != 0)

    def _token_file(self, kind: str, shard: str) -> Path:
        return self.root / "token_original" / f"token_original_{kind}_{shard}.memmap"


class DinoFolder:
    def __init__(self, root: Path, rows: int) -> None:
        self.root, self.rows = root.expanduser(), rows
        self.config = _read_config(self.root / "dino_config.json", DinoConfig)
        _require_shard_size(self.root / "dino_config.json", self.config.shard_size, rows)

    def has_features(self, shard: str) -> np.ndarray:
        """Usually only some of the shards have any."""
        path = self.root / f"dino_filled_{shard}.memmap"
        return _map(path, np.uint8, (self.rows,)) != 0 if path.exists() else np.zeros(self.rows, bool)

    def features(self, shard: str) -> np.ndarray:
        shape = (self.config.num_tokens, self.config.token_dim)
        if not self.has_features(shard).any():
            return np.empty((0, *shape), np.float16)
        return _map(self.root / f"dino_{shard}.memmap", np.float16, (self.rows, *shape))


def _read_config(path: Path, kind: type[Config]) -> Config:
    try:
        return kind.model_validate(json.loads(path.read_text(encoding="utf-8"))["config"])
    except ValidationError as error:
        problem = "; ".join(
            f"{each['loc'][0] if each['loc'] else 'config'}: {each['msg']}" for each in error.errors()
        )
    except (KeyError, TypeError):
        problem = 'it has no "config"'
    except (OSError, ValueError) as error:
        problem = first_line(error)
    raise BibridgeError(
        f"Cannot read {path} ({problem}). Expected the file that the authors' encoder writes."
    )


def _require_shard_size(path: Path, found: int | None, rows: int) -> None:
    if found not in (None, rows):
        raise BibridgeError(
            f"{path} has shards of {found:,} rows, and the latents of {rows:,}. Use files of one encoding."
        )


def _map(path: Path, dtype: type, shape: tuple[int, ...]) -> np.ndarray:
    expected = math.prod(shape) * np.dtype(dtype).itemsize
    if not path.is_file() or path.stat().st_size != expected:
        found = f"has {path.stat().st_size:,} bytes" if path.is_file() else "is missing"
        raise BibridgeError(
            f"{path} {found}, and an array of shape {shape} takes {expected:,}. Copy or encode it again."
        )
    return np.asarray(np.memmap(path, dtype, "r", shape=shape))

"""The data's side of every score, read once. Images are reduced as they come, so memory stays bounded."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import torch
from PIL import Image

from bibridge.data.sources import PairSource, in_threads_if_slow
from bibridge.evaluation.parallel import Columns, map_chunks
from bibridge.modalities.picture.encoder import PictureEncoder
from bibridge.modalities.picture.files import to_square
from bibridge.modalities.picture.inline import picture_uri
from bibridge.modalities.picture.square import ImageCodec
from bibridge.runtime.errors import BibridgeError
from bibridge.runtime.processes import Processes
from bibridge.tasks.captions.entries import Entry
from bibridge.tasks.captions.scoring.options import CaptionScoreOptions
from bibridge.tasks.captions.scoring.rows import readable_chunks

EXAMPLES = 8
_THUMBNAIL_SIDE = 32


def image_columns(squares: np.ndarray, judges: Mapping[str, Any]) -> Columns:
    """All that scores need of images: thumbnails, and each judge's features."""
    return {"thumbnails": _thumbnails(squares)} | {
        role: judge.images(squares) for role, judge in judges.items()
    }


@dataclass
class References:
    source: PairSource
    options: CaptionScoreOptions
    size: int
    codec: ImageCodec | None
    names: list[str] = field(default_factory=list)
    captions: list[tuple[str, ...]] = field(default_factory=list)
    columns: Columns = field(default_factory=dict)
    """`image_columns`; "prompts", CLIP's features of them; and the originals as "stored" and "encoded"."""
    pictures: list[str] = field(default_factory=list)
    unreadable: list[int] = field(default_factory=list)
    """How many rows of each chunk were lost."""

    def read(self, entries: Iterator[Entry], judges: Mapping[str, Any], processes: Processes) -> None:
        def chunks() -> Iterator[tuple[list[Entry], np.ndarray]]:
            for kept, squares in readable_chunks(
                entries, self.size, self.options.samples, self.unreadable.append
            ):
                if not self.names:
                    self.pictures = [picture_uri(square) for square in self._as_reference(squares[:EXAMPLES])]
                self.names += [entry.item for entry in kept]
                self.captions += [entry.captions for entry in kept]
                yield kept, squares

        def reduce(chunk: tuple[list[Entry], np.ndarray]) -> Columns:
            kept, squares = chunk
            columns = {} if self.codec is None else {"stored": self.codec.store_squares(squares)}
            if self.codec is not None and self.codec.encoder:
                columns["encoded"] = _encoder_features(self.codec, kept)
            if "clip" in judges:
                columns["prompts"] = judges["clip"].texts([entry.captions[0] for entry in kept])
            return columns | image_columns(self._as_reference(squares, columns.get("stored")), judges)

        self.columns = map_chunks(processes, reduce, chunks(), "Reading the references")

    def __len__(self) -> int:
        return len(self.names)

    @cached_property
    def prompts(self) -> list[str]:
        return [captions[0] for captions in self.captions]

    @cached_property
    def gallery(self) -> np.ndarray:
        """The thumbnails of the scored rows, and then of the data's other images while there is room."""
        scored = set(self.names)
        others = (
            entry for entry in self.source.read() if isinstance(entry, Entry) and entry.item not in scored
        )
        chunks = readable_chunks(others, self.size, self.options.gallery - len(self))
        extra = [_thumbnails(self._as_reference(squares)) for _, squares in chunks]
        return np.concatenate([self.columns["thumbnails"], *extra])

    def _as_reference(self, squares: np.ndarray, stored: np.ndarray | None = None) -> np.ndarray:
        if self.options.reference == "originals":
            return squares
        if self.codec is None:
            raise BibridgeError("Reconstructions need a model's image codec. Leave --reference at originals.")
        stored = self.codec.store_squares(squares) if stored is None else stored
        return self.codec.decode_squares(self.codec.endpoint(torch.from_numpy(stored).to(self.codec.device)))


def _encoder_features(codec: ImageCodec, entries: list[Entry]) -> np.ndarray:
    """Of entries that have been read once already. The encoder has a size of its own."""
    assert isinstance(codec.encoder, PictureEncoder)
    size = codec.encoder.size
    squares = in_threads_if_slow(lambda entry: to_square(entry.load(), size), entries)
    return codec.encoder.of_squares(np.stack(list(squares)), codec.device)


def _thumbnails(squares: np.ndarray) -> np.ndarray:
    if squares.shape[1] <= _THUMBNAIL_SIDE:
        return squares
    return np.stack([to_square(Image.fromarray(square), _THUMBNAIL_SIDE) for square in squares])

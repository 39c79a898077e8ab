"""A caption as a short code that is spread over all of a picture, so that the bridge's state holds both.

docs/method.md derives how the caption is read back from a state.
"""

import math
from dataclasses import dataclass
from functools import lru_cache

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from bibridge.config.recipe import NetworkSettings
from bibridge.core.noise import SeededNoise
from bibridge.modalities.text.codec import TextCodec
from bibridge.modalities.text.packing import Packing
from bibridge.modalities.text.phrases import unspaced_letters
from bibridge.modalities.text.picture_writer import PictureWriter
from bibridge.modalities.text.reader import PromptReader
from bibridge.model.heads import Head
from bibridge.runtime.errors import BibridgeError

# A token's squared norm too. It then stands above the noise until the picture can speak for itself.
_TOKEN_WIDTH = 32
_WORDS_NAMED = 12
# Attention grows with the square of the length, so a few essays among the captions must not set it.
_FEWEST_TOKENS, _MOST_TOKENS, _ROOM_FOR_PROMPTS = 16, 128, 1.25


@dataclass(frozen=True)
class Spreading(Packing):
    """An orthonormal map: each number of the code is repeated all over the picture, under fixed random signs."""

    def __post_init__(self) -> None:
        if not self.width:
            raise BibridgeError(
                f"text.tokens = {self.length} is more than the {math.prod(self.shape)} numbers of a picture."
            )

    @classmethod
    def for_texts(cls, shape: tuple[int, ...], patch: int, tokens: int | None, usual: float) -> "Spreading":
        enough = max(_FEWEST_TOKENS, math.ceil(_ROOM_FOR_PROMPTS * usual))
        return cls(shape, patch, tokens or min(enough, _MOST_TOKENS, math.prod(shape)))

    @property
    def width(self) -> int:
        return min(_TOKEN_WIDTH, math.prod(self.shape) // self.length)

    def pack(self, tokens: Tensor) -> Tensor:
        spread = (tokens.flatten(1)[:, None] * self._weights(tokens.device)).flatten(1)
        return F.pad(spread, (0, math.prod(self.shape) - spread.shape[1])).unflatten(1, self.shape)

    def unpack(self, grid: Tensor) -> Tensor:
        weights = self._weights(grid.device)
        copies = grid.flatten(1)[:, : weights.numel()].unflatten(1, weights.shape)
        return (copies * weights).sum(1).unflatten(1, (self.length, self.width))

    def _weights(self, device: torch.device) -> Tensor:
        code = self.length * self.width
        return _signs(math.prod(self.shape) // code, code, device)


@lru_cache(maxsize=8)
def _signs(copies: int, code: int, device: torch.device) -> Tensor:
    """(copies, code), with columns of norm one."""
    with torch.inference_mode(False):
        draws = SeededNoise(0, torch.arange(copies), "spread").normal(torch.empty(copies, code))
        return (draws.sign() / copies**0.5).to(device)


class SpreadTextCodec(TextCodec):
    kind = "spread-text"
    packing_type = Spreading

    def understood(self, texts: list[str]) -> list[str]:
        """Without an encoder, a prompt of unknown words would be drawn as no prompt at all."""
        assert self.words is not None
        for text in texts if self.encoder is None else ():
            if not (self.words.any_in(text) or unspaced_letters(text) or self._is_made_of_signs(text)):
                near = [word for unknown in self.words.unknown(text) for word in self.words.nearest(unknown)]
                known = list(dict.fromkeys([*near, *self.words.words[:_WORDS_NAMED]]))[:_WORDS_NAMED]
                raise BibridgeError(
                    f"This model knows no word of {text!r}. It knows words such as {', '.join(known)}."
                )
        return super().understood(texts)

    def _is_made_of_signs(self, text: str) -> bool:
        """Of those that training saw, such as the caption "+"."""
        assert self.words is not None and self.token_counts is not None
        return not self.words.unknown(text) and bool(self.token_counts[self.tokenize([text])[0]].all())

    def reader(self, outputs: int) -> nn.Module:
        assert self.table is not None and self.token_counts is not None
        return PromptReader(
            self.packing, self.table, self.token_counts, outputs, self.encoder.width if self.encoder else 0
        )

    def head(self, network: NetworkSettings) -> Head:
        if not network.writer_depth:
            return super().head(network)
        assert self.token_counts is not None
        return PictureWriter(self.packing, self.token_counts, self.vectors, network, self.pairings)

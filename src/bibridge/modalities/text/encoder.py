"""What a pretrained sentence model reads in a text."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, Self

import numpy as np
import torch
from tokenizers import Tokenizer
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from bibridge.modalities.pretrained_encoder import PretrainedEncoder, as_features, state_of
from bibridge.runtime.errors import BibridgeError
from bibridge.runtime.pretrained import load_pretrained, load_weights

_MOST_TOKENS = 128
_TEXTS_PER_PASS = 64


class SentenceEncoder(PretrainedEncoder):
    """The mean of the last hidden states, as sentence-transformers pools them."""

    kind = "sentence"

    @classmethod
    def pretrained(cls, name: str) -> Self:
        model = load_weights("transformers", "AutoModel", name, dtype=torch.float32)
        config = model.config
        if (
            model.main_input_name != "input_ids"
            or hasattr(config, "vision_config")
            or config.is_encoder_decoder
        ):
            raise BibridgeError(
                f"{name!r} is not a text encoder. Set encoders.text to one like sentence-transformers/all-MiniLM-L6-v2."
            )
        tokenizer = load_pretrained("transformers", "AutoTokenizer", name).backend_tokenizer
        tokenizer.no_padding()
        tokenizer.enable_truncation(
            min(_MOST_TOKENS, getattr(config, "max_position_embeddings", _MOST_TOKENS))
        )
        return cls(
            state_of(
                model, {"name": name, "width": config.hidden_size}, {"tokenizer.json": tokenizer.to_str()}
            )
        )

    @cached_property
    def _tokenizer(self) -> Tokenizer:
        return Tokenizer.from_str(self.state.documents["tokenizer.json"])

    def load(self, folder: str, device: torch.device) -> Any:
        return load_weights("transformers", "AutoModel", folder, dtype=torch.float32).to(device)

    @torch.no_grad()
    def features(self, raw: Sequence[str], device: torch.device) -> np.ndarray:
        """Each distinct text is read once, beside others of its length to save padding."""
        texts = list(dict.fromkeys(raw))
        # A blank text still needs a token to be a row.
        tokens = {
            text: torch.tensor(encoded.ids or [0])
            for text, encoded in zip(texts, self._tokenizer.encode_batch(texts), strict=True)
        }
        texts.sort(key=lambda text: len(tokens[text]))
        means: dict[str, Tensor] = {}
        for start in range(0, len(texts), _TEXTS_PER_PASS):
            some = texts[start : start + _TEXTS_PER_PASS]
            ids = pad_sequence([tokens[text] for text in some], True, -1).to(device)
            real = ids >= 0
            states = self.network(device)(
                input_ids=ids.clamp(min=0), attention_mask=real.long()
            ).last_hidden_state
            means.update(
                zip(some, (states * real[..., None]).sum(1) / real.sum(1, keepdim=True), strict=True)
            )
        return as_features(torch.stack([means[text] for text in raw]))

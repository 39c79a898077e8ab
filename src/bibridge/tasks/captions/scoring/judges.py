"""The pretrained models that judge samples (appendix J). Images are (N, H, W, 3) uint8."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from PIL import Image
from torch import Tensor

from bibridge.modalities.picture.dino import Dino
from bibridge.runtime.devices import fast_dtype
from bibridge.runtime.errors import BibridgeError, first_line, import_extra
from bibridge.runtime.pretrained import load_pretrained, load_weights

INCEPTION = "inception-v3-compat"

_MOST_TOKENS = 128
_IMAGES_PER_PASS = 32
_TEXTS_PER_PASS = 16


class Inception:
    """The 2,048 features of FID."""

    def __init__(self, name: str, device: torch.device) -> None:
        if name != INCEPTION:
            raise BibridgeError(f"FID is defined by one network, {INCEPTION}, and not by {name!r}.")
        module = import_extra("torch_fidelity.feature_extractor_inceptionv3", "fid")
        try:
            self.model = module.FeatureExtractorInceptionV3(name, ["2048"]).eval().to(device)
        except Exception as error:  # It downloads its weights, which can fail in many ways.
            raise BibridgeError(f"Cannot load the weights of {name}: {first_line(error)}") from error
        self.device = device

    def images(self, squares: np.ndarray) -> np.ndarray:
        def features(rows: np.ndarray) -> Tensor:
            return self.model(torch.tensor(rows, device=self.device).permute(0, 3, 1, 2).contiguous())[0]

        return _over_images(features, squares)


class DinoJudge:
    def __init__(self, name: str, device: torch.device, image_size: int) -> None:
        self.dino = Dino(name, image_size, device)
        if image_size < (patch := self.dino.model.config.patch_size):
            raise BibridgeError(f"--dino-size must be at least one patch of {name!r}, {patch} pixels.")

    def images(self, squares: np.ndarray) -> np.ndarray:
        return self.dino.class_tokens(squares)


class Clip:
    """Any model of transformers that embeds images and texts in one space."""

    def __init__(self, name: str, device: torch.device) -> None:
        self.model = load_weights("transformers", "AutoModel", name, dtype=torch.float32).to(device)
        if not (hasattr(self.model, "get_image_features") and hasattr(self.model, "get_text_features")):
            raise BibridgeError(
                f"{name!r} is not an image-text model like openai/clip-vit-base-patch16 or "
                "google/siglip-base-patch16-224."
            )
        self.processor = load_pretrained("transformers", "AutoImageProcessor", name, backend="pil")
        self.reader = _Reader(name, self.model.config.text_config, device)
        self.device = device

    def images(self, squares: np.ndarray) -> np.ndarray:
        def features(rows: np.ndarray) -> Tensor:
            inputs = self.processor([Image.fromarray(row) for row in rows], return_tensors="pt")
            return self.model.get_image_features(**inputs.to(self.device)).pooler_output

        return _over_images(features, squares)

    def texts(self, texts: Sequence[str]) -> np.ndarray:
        def features(ids: Tensor, mask: Tensor) -> Tensor:
            if not self.model.config.model_type.startswith("siglip"):
                return self.model.get_text_features(input_ids=ids, attention_mask=mask).pooler_output
            # SigLIP reads a text at its last place, and has only ever seen full lengths with no mask.
            padding = self.reader.tokenizer.pad_token_id
            full = F.pad(
                ids.masked_fill(mask == 0, padding), (0, self.reader.limit - ids.shape[1]), value=padding
            )
            return self.model.get_text_features(input_ids=full).pooler_output

        return self.reader.over_texts(features, texts)


class TextEmbedder:
    """A decoder's last token has seen the whole text, and an encoder's tokens are averaged."""

    def __init__(self, name: str, device: torch.device) -> None:
        model = load_weights("transformers", "AutoModel", name, dtype=fast_dtype(device)).to(device)
        if model.main_input_name != "input_ids" or hasattr(model.config, "vision_config"):
            raise BibridgeError(f"{name!r} is not a text model like Qwen/Qwen3-Embedding-0.6B.")
        self.model = model.get_encoder() if model.config.is_encoder_decoder else model
        self.reader, self.causal = _Reader(name, model.config, device), _is_causal(self.model)

    def texts(self, texts: Sequence[str]) -> np.ndarray:
        def features(ids: Tensor, mask: Tensor) -> Tensor:
            states = self.model(input_ids=ids, attention_mask=mask).last_hidden_state.float()
            if self.causal:
                return states[torch.arange(len(ids)), mask.sum(1) - 1]
            return (states * mask[..., None]).sum(1) / mask.sum(1, keepdim=True)

        return self.reader.over_texts(features, texts)


class LanguageModel:
    def __init__(self, name: str, device: torch.device) -> None:
        loader = "AutoModelForCausalLM"
        self.model = load_weights("transformers", loader, name, dtype=fast_dtype(device)).to(device)
        if not _is_causal(self.model):
            raise BibridgeError(f"{name!r} is not a causal language model like openai-community/gpt2.")
        self.reader = _Reader(name, self.model.config, device, special_tokens=False)

    def losses(self, texts: Sequence[str]) -> np.ndarray:
        """(N, 2): the negative log-likelihood and the tokens scored. As in the paper, the first is not."""

        def losses(ids: Tensor, mask: Tensor) -> Tensor:
            if ids.shape[1] == 1:
                return torch.zeros(len(ids), 2)
            logits = self.model(input_ids=ids[:, :-1], attention_mask=mask[:, :-1], use_cache=False).logits
            # A row at a time: with a large vocabulary, a second copy of the logits is gigabytes.
            each = [
                F.cross_entropy(row.float(), following, reduction="none")
                for row, following in zip(logits, ids[:, 1:], strict=True)
            ]
            return torch.stack([(torch.stack(each) * mask[:, 1:]).sum(1), mask[:, 1:].sum(1)], 1)

        return self.reader.over_texts(losses, texts)


class _Reader:
    """Feeds texts to a model: each distinct one once, beside others of its length to save padding."""

    def __init__(self, name: str, config: Any, device: torch.device, special_tokens: bool = True) -> None:
        self.tokenizer = load_pretrained("transformers", "AutoTokenizer", name)
        self.limit = min(_MOST_TOKENS, getattr(config, "max_position_embeddings", _MOST_TOKENS))
        self.device, self.special_tokens = device, special_tokens

    @torch.no_grad()
    def over_texts(self, compute: Callable[[Tensor, Tensor], Tensor], texts: Sequence[str]) -> np.ndarray:
        distinct = list(dict.fromkeys(texts))
        encoded = self.tokenizer(
            distinct, truncation=True, max_length=self.limit, add_special_tokens=self.special_tokens
        ).input_ids
        # A blank text still needs a token to be a row.
        blank = [self.tokenizer.eos_token_id or 0]
        tokens = {text: torch.tensor(ids or blank) for text, ids in zip(distinct, encoded, strict=True)}
        distinct.sort(key=lambda text: len(tokens[text]))
        results: dict[str, Tensor] = {}
        for start in range(0, len(distinct), _TEXTS_PER_PASS):
            batch = distinct[start : start + _TEXTS_PER_PASS]
            ids = torch.nn.utils.rnn.pad_sequence([tokens[text] for text in batch], True, -1).to(self.device)
            results.update(
                zip(batch, compute(ids.clamp(min=0), (ids >= 0).long()).float().cpu(), strict=True)
            )
        return torch.stack([results[text] for text in texts]).numpy()


def _is_causal(model: torch.nn.Module) -> bool:
    return any(getattr(module, "is_causal", False) for module in model.modules())


@torch.no_grad()
def _over_images(compute: Callable[[np.ndarray], Tensor], squares: np.ndarray) -> np.ndarray:
    starts = range(0, len(squares), _IMAGES_PER_PASS)
    return torch.cat([compute(squares[at : at + _IMAGES_PER_PASS]).float().cpu() for at in starts]).numpy()

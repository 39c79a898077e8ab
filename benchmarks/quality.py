"""Scoring a way of sampling on held-out rows of the emoji or of Flickr8k."""

from collections import defaultdict
from functools import cached_property

import numpy as np
import torch
from emoji_data import Emoji, as_array, same_caption
from PIL import Image

import bibridge
from bibridge.core.direction import Direction
from bibridge.core.times import time_at_log_noise
from bibridge.evaluation.frechet import FittedGaussian, frechet_distance
from bibridge.evaluation.similarity import cosine, mutual_cosine, pixel_errors, retrieval_ranks, unit
from bibridge.modalities.picture.files import to_square
from bibridge.modalities.text import scores as caption_scores
from bibridge.sampling.sampling import Sampling
from bibridge.tasks.captions.scoring.judges import DinoJudge, LanguageModel, TextEmbedder

_DINO_SIZE = 112
_SOURCES, _SAMPLES = 50, 3
_NOISE_LEVELS = torch.tensor([1.0, 3.0, 10.0, 30.0], dtype=torch.float64)


class HeldOut:
    """The rows of one split. With `emoji`, the emoji scores are taken too."""

    def __init__(self, pairs: list, split: str, device: str, emoji: Emoji | None = None) -> None:
        by_image = defaultdict(list)
        for pair in pairs:
            if pair.split == split:
                by_image[pair.item].append(pair)
        self.images = [group[0].image for group in by_image.values()]
        self.captions = [[pair.text for pair in group] for group in by_image.values()]
        self.prompts = [captions[0] for captions in self.captions]
        self.device, self.emoji, self.split = torch.device(device), emoji, split
        self.judges = {"dino": "facebook/dinov2-small", "language": "openai-community/gpt2"}

    @classmethod
    def of_emoji(cls, data: str, split: str, device: str) -> "HeldOut":
        emoji = Emoji.read(data)
        emoji = emoji.with_validation_rows() if split == "validation" else emoji
        return cls(emoji.pairs, split, device, emoji)

    @classmethod
    def of_photos(cls, data: str, split: str, device: str, count: int = 300) -> "HeldOut":
        pairs = list(bibridge.read_pairs(f"{data}/{split}.parquet"))
        first = set(list(dict.fromkeys(pair.item for pair in pairs))[:count])
        return cls([pair for pair in pairs if pair.item in first], split, device)

    @cached_property
    def dino(self) -> DinoJudge:
        return DinoJudge(self.judges["dino"], self.device, _DINO_SIZE)

    @cached_property
    def language(self) -> LanguageModel:
        return LanguageModel(self.judges["language"], self.device)

    @cached_property
    def embedder(self) -> TextEmbedder:
        return TextEmbedder("sentence-transformers/all-MiniLM-L6-v2", self.device)

    @cached_property
    def squares(self) -> np.ndarray:
        return np.stack([to_square(image, 32) for image in self.images])

    @cached_property
    def features(self) -> np.ndarray:
        return self.dino.images(self.squares)

    @cached_property
    def meanings(self) -> np.ndarray:
        return np.stack([unit(self.embedder.texts(captions)).mean(0) for captions in self.captions])

    def translate(self, sampling: Sampling, rows: int | None = None) -> tuple[np.ndarray, list[str]]:
        """An image for each caption, and a caption for each image."""
        text, image = sampling.model.codecs
        drawn = _cross(sampling, text.encode(self.prompts[:rows]), Direction.FORWARD)
        written = _cross(sampling, image.encode(self.images[:rows]), Direction.REVERSE)
        return image.decode_squares(drawn), text.decode(written)

    def scores(self, sampling: Sampling, everything: bool = False) -> dict[str, float]:
        drawn, written = self.translate(sampling)
        scores = {}
        if self.emoji is not None:
            rows, images = self.emoji.rows(self.split), list(map(Image.fromarray, drawn))
            scores["top-1"] = np.mean(self.emoji.nearest(images) == rows)
            scores["pixel MSE"] = np.square(as_array(images) - self.emoji.originals[rows]).mean()
            scores["exact"] = np.mean(list(map(same_caption, written, self.prompts)))
        else:
            scores["CIDEr"] = caption_scores.cider(written, self.captions).mean()
            scores["caption match"] = _match(self.embedder.texts(written), self.meanings)
        if everything or self.emoji is None:
            scores["Frechet"] = self.frechet(self.dino.images(drawn), self.features)
        if everything:
            text, image = sampling.model.codecs
            sources = text.encode(self.prompts[:_SOURCES]).repeat_interleave(_SAMPLES, 0)
            features = self.dino.images(image.decode_squares(_cross(sampling, sources, Direction.FORWARD)))
            scores["diversity"] = 1 - mutual_cosine(features.reshape(-1, _SAMPLES, features.shape[1])).mean()
            scores["perplexity"] = caption_scores.perplexity(self.language.losses(written).sum(0))
        return {name: float(value) for name, value in scores.items()}

    def denoising_errors(self, sampling: Sampling) -> dict[str, float]:
        """The expected target's squared error, whatever loss a design trains on. It has no sampling noise."""
        (text, image), transport = sampling.model.codecs, sampling.model.transport
        x0, x1 = text.encode(self.prompts), image.encode(self.images)
        errors = defaultdict(list)
        for direction in Direction:
            source, target = direction.order(x0, x1)
            for t in time_at_log_noise(_NOISE_LEVELS.log(), transport, direction):
                state = transport.draw(source, target, t, direction, sampling.noise(0, len(x0)).normal(x0))
                expected = sampling.predictor()(state, t, direction, source)
                if direction is Direction.FORWARD:
                    errors["image error"].append(
                        pixel_errors(image.decode_squares(expected), self.squares).mean()
                    )
                else:
                    errors["text error"].append((expected - target).square().mean().item())
        return {name: float(np.mean(values)) for name, values in errors.items()}

    def variation_scores(self, sampling: Sampling, strength: float) -> dict[str, float]:
        image = sampling.model.x1
        sources = image.encode(self.images[:_SOURCES]).repeat_interleave(_SAMPLES, 0)
        trips = [
            sampling.round_trip(sources[rows], Direction.REVERSE, strength, rows.start)
            for rows in sampling.batches(len(sources))
        ]
        features = self.dino.images(image.decode_squares(torch.cat(trips)))
        by_source = features.reshape(-1, _SAMPLES, features.shape[1])
        return {
            "fidelity": float(cosine(by_source, self.features[:_SOURCES, None]).mean()),
            "diversity": float(1 - mutual_cosine(by_source).mean()),
            "Frechet": self.frechet(features, np.resize(self.features, features.shape)),
        }

    @staticmethod
    def frechet(made: np.ndarray, real: np.ndarray) -> float:
        return float(frechet_distance(FittedGaussian(made), FittedGaussian(real)).value)


def _match(made: np.ndarray, real: np.ndarray) -> float:
    """How often row i of `made` is nearer to row i of `real` than to another row, by cosine. Chance is 0.5.

    It tells weak models apart, where CIDEr and the Frechet distance are mostly noise.
    """
    made, real = (unit(rows - rows.mean(0)) for rows in (made, real))
    return 1 - retrieval_ranks(made, real).mean() / (len(real) - 1)


def _cross(sampling: Sampling, sources: torch.Tensor, direction: Direction) -> torch.Tensor:
    return torch.cat([sampling.cross(sources[b], direction, b.start) for b in sampling.batches(len(sources))])


def table(rows: dict[str, dict[str, float | str]], first: str) -> str:
    """In Markdown."""
    columns = list(dict.fromkeys(column for row in rows.values() for column in row))
    lines = [[first, *columns], ["---"] * (1 + len(columns))]
    for name, row in rows.items():
        cells = [row.get(column, "") for column in columns]
        lines.append([name, *(cell if isinstance(cell, str) else f"{cell:.4g}" for cell in cells)])
    return "\n".join("| " + " | ".join(line) + " |" for line in lines)

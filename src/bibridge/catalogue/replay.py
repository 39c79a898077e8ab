"""Fine-tuning that keeps what the model knew, by mixing its own drawings in with the new pairs."""

from dataclasses import dataclass, replace

import numpy as np
import torch

from bibridge.catalogue.meaning import MeaningCodec
from bibridge.catalogue.settings import CompactSettings
from bibridge.catalogue.whole_picture import WholeImageCodec
from bibridge.config.recipe import Recipe
from bibridge.core.direction import Direction
from bibridge.data.batches import Batch, PairStream, TrainingData
from bibridge.data.shuffling import ShuffledRows
from bibridge.model.origin import Origin
from bibridge.runtime.console import say
from bibridge.runtime.errors import BibridgeError
from bibridge.sampling.sampling import Sampling

_FEWEST_DRAWINGS = 2048
_MOST_PAIRS_READ = 100_000
_ROWS_PER_PASS = 256
_STEPS, _PROMPTS_PER_KEYWORD = 6, 6


@dataclass(frozen=True)
class Interleaved:
    """A `PairStream` in which `share` of the positions, evenly spaced, come from `old`."""

    new: PairStream
    old: PairStream
    share: float

    @property
    def reads_ahead(self) -> bool:
        return getattr(self.new, "reads_ahead", True)

    def __len__(self) -> int:
        return round(len(self.new) / (1 - self.share))

    def take(self, positions: np.ndarray) -> Batch:
        old_before, old_after = (np.floor((positions + ahead) * self.share).astype(int) for ahead in (0, 1))
        is_old = torch.from_numpy(old_after > old_before)
        new, old = self.new.take(positions - old_before), self.old.take(old_before)
        new.x0[is_old], new.x1[is_old] = old.x0[is_old], old.x1[is_old]
        return new


def with_replay(origin: Origin, data: TrainingData, recipe: Recipe) -> TrainingData:
    """The model draws the captions that it remembers, but for those that now have other pictures."""
    if not (share := recipe[CompactSettings].replay):
        return data
    text, image = origin.model.codecs
    if not isinstance(text, MeaningCodec) or not isinstance(image, WholeImageCodec):
        raise BibridgeError(
            f"{origin.name} is no compact model, so it cannot replay what it knew. Set compact.replay to 0."
        )
    passes = np.array_split(np.arange(min(len(data.train), _MOST_PAIRS_READ)), 1 + len(data.train) // 1024)
    renewed = {row.tobytes() for rows in passes if len(rows) for row in data.train.take(rows).x0.numpy()}
    if Direction.FORWARD not in origin.model.predictor.directions:
        return data
    sampling = Sampling.of(origin.model, steps=_STEPS)
    known = np.concatenate([text.store(list(text.phrasings)), recalled(sampling, text)])
    if not (kept := [row for row in known if row.tobytes() not in renewed]):
        return data
    say(f"{origin.name} draws {len(kept):,} of its own captions, to go on training on them too.")
    # Where a caption has many pictures, a single drawing of it would take their spread away.
    ids = np.tile(np.stack(kept), (-(-_FEWEST_DRAWINGS // len(kept)), 1))
    drawn = []
    for start in range(0, len(ids), _ROWS_PER_PASS):
        sources = text.endpoint(torch.from_numpy(ids[start : start + _ROWS_PER_PASS]).to(text.device))
        drawn.append(image.stored_as(sampling.cross(sources, Direction.FORWARD, start)).cpu())
    own = ShuffledRows(ids, torch.cat(drawn).numpy(), recipe.train.seed)
    return replace(data, train=Interleaved(data.train, own, share))


def recalled(sampling: Sampling, text: MeaningCodec) -> np.ndarray:
    """Stored rows that stand in for the withheld captions: the model's readings of what it draws for their keywords.

    Up to two further tokens, drawn by their frequency, lead to the other captions that have the same keyword.
    """
    if not text.withheld:
        return text.store([])
    rounds = max(_PROMPTS_PER_KEYWORD, -(-_FEWEST_DRAWINGS // len(text.withheld)))
    keywords, counts = np.tile(text.withheld, rounds), text.token_counts.cpu().numpy()
    further = np.random.default_rng(0).choice(len(counts), (len(keywords), 2), p=counts / counts.sum())
    ids = text.pad(
        [[*further[row, : row // len(text.withheld) % 3], key] for row, key in enumerate(keywords)]
    )
    if Direction.REVERSE in sampling.model.predictor.directions:
        for start in range(0, len(ids), _ROWS_PER_PASS):
            rows = slice(start, start + _ROWS_PER_PASS)
            prompts = text.endpoint(torch.from_numpy(ids[rows]).to(text.device))
            pictures = sampling.cross(prompts, Direction.FORWARD, start)
            ids[rows] = text.read_tokens(sampling.cross(pictures, Direction.REVERSE, start)).cpu().numpy()
    return np.unique(ids, axis=0)

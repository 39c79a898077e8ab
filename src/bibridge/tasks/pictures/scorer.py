"""The scores of paired pictures, both ways, beside the average picture and the source itself."""

import io
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby, islice
from typing import Any

import numpy as np
import torch
from PIL import Image

from bibridge.core.direction import Direction
from bibridge.data.sources import SPLITS
from bibridge.evaluation.bootstrap import bootstrap
from bibridge.evaluation.conclusions import Question
from bibridge.evaluation.frechet import FittedGaussian, frechet_distance
from bibridge.evaluation.results import Metric, Report, Result
from bibridge.evaluation.score_tables import score_tables
from bibridge.evaluation.scorer import Figures, Scorer, unless_impossible
from bibridge.layouts.splits import SplitPairs
from bibridge.modalities.picture.codec import PictureCodec, picture_codecs
from bibridge.modalities.picture.formats import Format, Labels, Tones
from bibridge.modalities.picture.inline import data_uri
from bibridge.modalities.picture.scores import edges, mean_iou, overlaps, psnr, ssim
from bibridge.runtime.console import track
from bibridge.runtime.errors import BibridgeError, require_choice, require_count
from bibridge.runtime.limits import Limit, require_amount
from bibridge.runtime.processes import Processes
from bibridge.sampling.sampling import Sampling
from bibridge.tasks.captions.scoring import defaults
from bibridge.tasks.captions.scoring.panel import JudgeChoices, Panel, judge_names
from bibridge.tasks.pictures.fitting import loaded, working_pixels
from bibridge.tasks.pictures.paths import rows_per_batch
from bibridge.tasks.pictures.sheets import tile

_DRAWS, _EXAMPLES, _PAIRS_FOR_MEAN, _PAIRS_PER_PASS = 2, 6, 256, 32
_SHOWN_SIDE = 256
_OF_TONES = {
    "psnr": (
        "PSNR",
        "higher",
        2,
        "How near the pixels are to the true ones, in decibels. A blur does well on it.",
    ),
    "ssim": (
        "SSIM",
        "higher",
        3,
        "How alike the local brightness, contrast and structure are. 1 is the same picture.",
    ),
    "edges": (
        "Edge error",
        "lower",
        3,
        "How far the edge strength, drawn over real, is from 1: blur or speckle.",
    ),
    "dino": (
        "DINO distance",
        "lower",
        3,
        "One minus the cosine between DINOv2's views of the drawn and true picture.",
    ),
    "frechet": (
        "DINO Frechet",
        "lower",
        1,
        "How far the drawn pictures, as a set, are from the real ones for DINOv2.",
    ),
}
_OF_LABELS = {
    "accuracy": ("Pixel accuracy", "higher", 3, "The share of pixels that get the true class, in one draw."),
    "iou": (
        "Mean IoU",
        "higher",
        3,
        "Each class's intersection over union, averaged, so that rare classes count.",
    ),
}
_OF_BOTH = {
    "diversity": (
        "Diversity",
        "higher",
        3,
        "How much two draws differ: mean absolute tone, or share of labels.",
    )
}

Pair = Sequence[np.ndarray]
Draws = Callable[[np.ndarray, int], Sequence[np.ndarray]]
"""From the pixels of sources (B, H, W, channels) and the number of the first, to a few draws of their targets."""


@dataclass(frozen=True)
class PictureScoreOptions:
    split: str
    samples: int = defaults.SAMPLES
    judge: JudgeChoices = ()
    dino_size: int = defaults.DINO_SIZE

    def __post_init__(self) -> None:
        require_choice("split", self.split, (*SPLITS, "all"))
        require_count("samples", self.samples)
        require_amount(Limit.IMAGE_SIZE, "dino_size", self.dino_size)
        judge_names(self.judge)


class PictureScorer(Scorer):
    """Pairs are read again for each result, so that none is held in memory."""

    def __init__(
        self,
        data: SplitPairs,
        codecs: tuple[PictureCodec, PictureCodec],
        options: PictureScoreOptions,
        is_training_data: bool,
        processes: Processes,
    ) -> None:
        super().__init__(data.pairs.name, options.split)
        self._data, self._codecs, self._samples = data, codecs, options.samples
        self._choose_split(is_training_data)
        # One process scores, so the others must not be waited for when the judge is loaded.
        self._panel = Panel(judge_names(options.judge), options.dino_size, processes.alone())
        self._true_features: dict[Direction, np.ndarray] = {}
        offered = int(((data.splits == self.split) | (self.split == "all")).sum())
        self.extent = f"{min(offered, options.samples):,} pairs"
        self.settings |= {
            "samples": options.samples,
            "dino": self._panel.names["dino"],
            "dino_size": options.dino_size,
        }
        self.notes.append(
            f"Pictures are scored at the model's size, {codecs[0].scale.size} pixels, from one draw."
        )
        if offered > options.samples:
            self.notes.append(f"The pairs were spread over {offered:,}. Raise --samples to score more.")
        self.metrics = [metric for direction in Direction for metric in self._metrics(direction)]
        self.questions = [question for direction in Direction for question in self._questions(direction)]

    def score_samples(self, result: Result, sampling: Sampling) -> None:
        for direction in Direction:
            with unless_impossible(result, [metric.key for metric in self._metrics(direction)]):
                sampling.model.require(direction)
                self._score(result, direction, _draws_of(sampling, direction))

    def score_baselines(self) -> list[Result]:
        mean = Result(
            "mean", {"method": "The mean picture of the training split, or its commonest class at each place"}
        )
        same = Result("identity", {"method": "The source itself"})
        first, second = (codec.format for codec in self._codecs)
        for direction in Direction:
            if training := list(self._thumbnails(direction)):
                self._score(mean, direction, _constant(self._formats(direction)[1], training))
            if isinstance(first, Tones) and isinstance(second, Tones):
                self._score(same, direction, _unchanged(*direction.order(first, second)))
        return [result for result in (mean, same) if result.scores]

    def describe(self, models: Sequence[Result], results: Sequence[Result]) -> dict[str, Any]:
        return {"kind": "pictures", "resampled": "pairs"} | super().describe(models, results)

    def figures(self, report: Report, results: Sequence[Result]) -> Figures:
        galleries = {}
        for direction in Direction:
            source, target = self._formats(direction)
            pairs = [direction.order(*pair) for pair in islice(self._pairs(), _EXAMPLES)]
            galleries[f"Examples of {self._title(direction)}"] = [
                ("given", [_to_uri(tile(source, pair[0])) for pair in pairs]),
                ("true", [_to_uri(tile(target, pair[1])) for pair in pairs]),
                *(
                    (result.name, draw)
                    for result in results
                    for draw in result.examples.get(str(direction), ())
                ),
            ]
        return Figures(score_tables(report), {}, galleries=galleries)

    def _choose_split(self, is_training_data: bool) -> None:
        splits = self._data.splits
        if not is_training_data:
            self.warnings.append(
                "These are not the pairs that the model was trained with. "
                "If they include its training pairs, the scores are too good."
            )
        if self.split == "test" and not is_training_data and not self._data.named.any():
            self.split = "all"
        elif self.split == "test" and "test" not in splits:
            self.split = "validation"
            self.notes.append("There is no test split, so the validation split is scored.")
        elif self.split in ("train", "all") and is_training_data:
            self.warnings.append(
                "NOT HELD OUT: this split has pairs that were trained on, so it measures memory."
            )
        if self.split != "all" and self.split not in splits:
            raise BibridgeError(
                f"{self.data_name} has no {self.split} split. Mark one with a column or a folder of that name, or "
                "score every pair with --split all."
            )

    def _score(self, result: Result, direction: Direction, draws: Draws) -> None:
        format, rows = self._formats(direction)[1], defaultdict(list)
        judge = self._panel.present("dino").get("dino") if isinstance(format, Tones) else None
        known = direction in self._true_features
        examples: dict[int, list[str]] = defaultdict(list)
        for first, sources, targets in self._batches(direction):
            drawn = draws(sources, first)
            for true, *made in zip(targets, *drawn, strict=True):
                for name, value in _measures(format, true, made).items():
                    rows[name].append(value)
            for number, draw in enumerate(drawn):
                examples[number] += [
                    _to_uri(tile(format, each)) for each in draw[: max(0, _EXAMPLES - first)]
                ]
            if judge:
                for name, pixels in {"made": drawn[0], **({} if known else {"true": targets})}.items():
                    rows[name] += list(judge.images(np.stack([format.colours(each) for each in pixels])))
        if not rows:
            raise BibridgeError(f"None of the {self.split} pairs could be read. `bibridge inspect` says why.")
        result.examples[str(direction)] = list(examples.values())
        of_means = {"iou": mean_iou, "accuracy": _ratio, "edges": lambda means: np.abs(_ratio(means) - 1)}
        for name in rows.keys() - {"made", "true"}:
            result.scores[f"{direction}_{name}"] = bootstrap(
                np.array(rows[name]), of_means.get(name, np.asarray)
            )
        if isinstance(format, Tones):
            result.facts[f"{direction}_edge_strength"] = round(float(_ratio(np.mean(rows["edges"], 0))), 3)
        if judge:
            true = self._true_features.setdefault(direction, np.array(rows["true"]))
            self._judge(result, direction, np.array(rows["made"]), true)
        elif isinstance(format, Tones):
            result.missing |= {
                f"{direction}_{name}": self._panel.absent["dino"] for name in ("dino", "frechet")
            }

    def _judge(self, result: Result, direction: Direction, made: np.ndarray, true: np.ndarray) -> None:
        cosines = torch.cosine_similarity(torch.from_numpy(made), torch.from_numpy(true)).numpy()
        result.scores[f"{direction}_dino"] = bootstrap(1 - cosines)
        if len(made) > 1:
            result.scores[f"{direction}_frechet"] = frechet_distance(
                FittedGaussian(made), FittedGaussian(true)
            )

    def _pairs(self, split: str | None = None, count: int | None = None) -> Iterator[Pair]:
        formats = self._formats(Direction.FORWARD)
        entries = self._data.some(split or self.split, count or self._samples)
        return (working_pixels(formats, self._codecs[0].scale, pictures) for pictures in loaded(entries))

    def _batches(self, direction: Direction) -> Iterator[tuple[int, np.ndarray, np.ndarray]]:
        """The number of the first pair, and the sources and targets of some neighbours of one size."""
        done = 0
        for _, alike in groupby(track(self._pairs(), "Scoring"), lambda pair: pair[0].shape):
            while some := list(islice(alike, _PAIRS_PER_PASS)):
                yield done, *direction.order(*map(np.stack, zip(*some, strict=True)))
                done += len(some)

    def _thumbnails(self, direction: Direction) -> Iterator[np.ndarray]:
        format, side = self._formats(direction)[1], min(self._codecs[0].scale.size, _SHOWN_SIDE)
        for pair in self._pairs("train", _PAIRS_FOR_MEAN):
            yield format.pixels(format.picture(direction.order(*pair)[1]), (side, side))

    def _formats(self, direction: Direction) -> tuple[Format, Format]:
        return direction.order(*(codec.format for codec in self._codecs))

    def _title(self, direction: Direction) -> str:
        return "{} to {}".format(*direction.order(*self._data.pairs.sides))

    def _metrics(self, direction: Direction) -> list[Metric]:
        own = _OF_LABELS if isinstance(self._formats(direction)[1], Labels) else _OF_TONES
        described: dict[str, Any] = {**own, **_OF_BOTH}
        group = f"{str(direction).capitalize()}: {self._title(direction)}"
        return [
            Metric(f"{direction}_{name}", label, better, group, decimals, meaning=meaning)
            for name, (label, better, decimals, meaning) in described.items()
        ]

    def _questions(self, direction: Direction) -> list[Question]:
        right, real = (
            f"Does it get {self._title(direction)} right?",
            f"Does {self._title(direction)} look real?",
        )
        return [
            Question(right, f"{direction}_accuracy", "pairs", "It gives {} of the pixels their class"),
            Question(right, f"{direction}_dino", "pairs"),
            Question(right, f"{direction}_ssim", "pairs"),
            Question(real, f"{direction}_frechet", "pairs"),
            Question(real, f"{direction}_edges", "pairs"),
        ]


def _measures(format: Format, true: np.ndarray, made: Sequence[np.ndarray]) -> dict[str, Any]:
    if isinstance(format, Labels):
        return {
            "accuracy": [(made[0] == true).sum(), true.size],
            "iou": overlaps(made[0], true, len(format.keys)),
            "diversity": (made[0] != made[-1]).mean(),
        }
    assert isinstance(format, Tones)
    true, first, last = map(format.unit, (true, made[0], made[-1]))
    return {
        "psnr": psnr(first, true),
        "ssim": ssim(first, true),
        "edges": [edges(first), edges(true)],
        "diversity": np.abs(first - last).mean(),
    }


def _ratio(means: np.ndarray) -> np.ndarray:
    return means[..., 0] / np.maximum(means[..., 1], 1e-9)


def _draws_of(sampling: Sampling, direction: Direction) -> Draws:
    source, target = direction.order(*picture_codecs(sampling.model.codecs))

    def draw(sources: np.ndarray, first: int) -> Sequence[np.ndarray]:
        starts = source.endpoint(torch.from_numpy(sources).to(source.device)).repeat_interleave(_DRAWS, 0)
        size = rows_per_batch(sampling, starts[0, 0].numel())
        made = [
            target.pixels(sampling.cross(some, direction, _DRAWS * first + size * number))
            for number, some in enumerate(starts.split(size))
        ]
        return [np.concatenate(made)[number::_DRAWS] for number in range(_DRAWS)]

    return draw


def _constant(format: Format, training: Sequence[np.ndarray]) -> Draws:
    if isinstance(format, Labels):
        usual = np.argmax([sum(each == number for each in training) for number in range(len(format.keys))], 0)
    else:
        usual = np.mean(training, 0)
    return lambda sources, _: [np.stack([format.resized(usual, sources.shape[2:0:-1])] * len(sources))]


def _unchanged(source: Tones, target: Tones) -> Draws:
    def copy(sources: np.ndarray, first: int) -> Sequence[np.ndarray]:
        unit = source.unit(sources)
        unit = (
            unit
            if source.channels == target.channels
            else unit.mean(3, keepdims=True).repeat(target.channels, 3)
        )
        return [target.low + unit * (target.high - target.low)]

    return copy


def _to_uri(picture: Image.Image) -> str:
    picture.save(file := io.BytesIO(), "PNG")
    return data_uri(file.getvalue())

"""The scores of paired pictures, both ways, beside guesses that need no network."""

import io
import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import groupby, islice
from typing import Any, NamedTuple

import numpy as np
import torch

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
from bibridge.modalities.picture.content import Content
from bibridge.modalities.picture.inline import data_uri
from bibridge.modalities.picture.labels import Labels
from bibridge.modalities.picture.scores import correlation, mean_iou, overlaps, psnr, ssim
from bibridge.modalities.picture.sheets import tile
from bibridge.modalities.picture.tones import Tones
from bibridge.runtime.console import track
from bibridge.runtime.errors import BibridgeError, refusal, require_choice, require_count
from bibridge.runtime.limits import Limit, require_amount
from bibridge.runtime.processes import Processes
from bibridge.sampling.sampling import Sampling
from bibridge.tasks.captions.scoring import defaults
from bibridge.tasks.captions.scoring.panel import JudgeChoices, Panel, judge_names
from bibridge.tasks.pictures import baselines
from bibridge.tasks.pictures.crops import middles
from bibridge.tasks.pictures.fitting import pixels_of
from bibridge.tasks.pictures.intervals import USUAL_LEVEL, Intervals, first_step
from bibridge.tasks.pictures.paths import crossed, rows_per_batch

_DRAWS, _EXAMPLES, _PAIRS_PER_PASS = 2, 6, 16
_SCORED_SIDE = 512
_PAIRS_FOR_BASELINES, _SIDE_FOR_BASELINES = 64, 256
_MEANINGS = {
    "expected_psnr": "How near the expected picture, of one step, is to the true one, in decibels.",
    "expected_r": "The correlation of the expected picture with the true one.",
    "coverage": f"The share of true pixels within the {USUAL_LEVEL:.0%} interval.",
    "width": "Its mean width, as a share of the data's range.",
    "psnr": "That of one sample. A blur does well on it, and true detail does not.",
    "ssim": "How alike a sample's local brightness, contrast and structure are. 1 is the same picture.",
    "dino": "One minus the cosine between DINOv2's views of the drawn and true picture.",
    "frechet": "How far the drawn pictures, as a set, are from the real ones for DINOv2.",
    "expected_accuracy": "The share of pixels that one step gets right.",
    "accuracy": "The share of pixels that get the true class, in one sample.",
    "iou": "Each class's intersection over union, averaged, so that rare classes count.",
    "diversity": "How much two samples differ, in mean tone or share of labels.",
}
_OF_TONES = [
    Metric("expected_psnr", "Expected PSNR", "higher", "", decimals=2),
    Metric("expected_r", "Expected r", "higher", ""),
    Metric("coverage", "Coverage", "higher", "", ideal=USUAL_LEVEL),
    Metric("width", "Interval width", "lower", ""),
    Metric("psnr", "PSNR", "higher", "", decimals=2),
    Metric("ssim", "SSIM", "higher", ""),
    Metric("dino", "DINO distance", "lower", ""),
    Metric("frechet", "DINO Frechet", "lower", "", decimals=1),
]
_OF_LABELS = [
    Metric("expected_accuracy", "Expected accuracy", "higher", ""),
    Metric("accuracy", "Pixel accuracy", "higher", ""),
    Metric("iou", "Mean IoU", "higher", ""),
]
_DIVERSITY = Metric("diversity", "Diversity", "higher", "")
_BASELINES = {
    "mean": "The mean training picture, or the commonest class at each place",
    "identity": "The source itself",
    "blur": "The source, with the Gaussian blur and the linear map of tones that suit the training pairs",
    "ridge": "A linear regression of each pixel on its neighbours and its surroundings",
}


class Answer(NamedTuple):
    """What a method makes of one source, as pixels (H, W, channels) on the target's own grid."""

    draws: Sequence[np.ndarray]
    expected: np.ndarray | None
    bounds: Sequence[np.ndarray] | None = None


Method = Callable[[np.ndarray, int], Sequence[Answer]]
"""From the pixels of sources (B, H, W, channels), and the number of the first."""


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
        dino = self._panel.names["dino"]
        self.settings |= {"samples": options.samples, "dino": dino, "dino_size": options.dino_size}
        if (scale := codecs[0].scale).size < scale.largest:
            self.notes.append(f"Pictures are scored at the model's size, {scale.size} pixels.")
        self.notes.append(f"Scores are of the middle {_SCORED_SIDE} pixels, and of a stack's middle slice.")
        if offered > options.samples:
            self.notes.append(f"The pairs were spread over {offered:,}. Raise --samples to score more.")
        self.metrics = [metric for direction in Direction for metric in self._metrics(direction)]
        self.questions = [question for direction in Direction for question in self._questions(direction)]

    def score_samples(self, result: Result, sampling: Sampling) -> None:
        for direction in Direction:
            with unless_impossible(result, [metric.key for metric in self._metrics(direction)]):
                sampling.model.require(direction)
                self._score(result, direction, partial(_answers, sampling, direction))
                if isinstance(self._contents(direction)[1], Tones):
                    Intervals.of(sampling.model, direction)  # Its refusal says why there is no coverage.

    def score_baselines(self) -> list[Result]:
        results = {name: Result(name, {"method": words}) for name, words in _BASELINES.items()}
        training = list(self._pairs("train", _PAIRS_FOR_BASELINES, _SIDE_FOR_BASELINES))
        for direction in Direction if training else ():
            (source, target), pairs = self._contents(direction), [direction.order(*pair) for pair in training]
            blur, results["blur"].facts[f"{direction}_pixels"] = baselines.blur(source, target, pairs)
            mean, ridge = baselines.mean_picture(target, pairs), baselines.ridge(source, target, pairs)
            guesses, codec = {"mean": mean, "ridge": ridge, "blur": blur}, direction.order(*self._codecs)[1]
            if isinstance(source, Tones) and isinstance(target, Tones):
                guesses["identity"] = baselines.unchanged(source, target)
            for name, guess in guesses.items():
                self._score(results[name], direction, partial(_guessed, guess, codec))
        return [result for result in results.values() if result.scores]

    def describe(self, models: Sequence[Result], results: Sequence[Result]) -> dict[str, Any]:
        about: dict[str, Any] = {"kind": "pictures", "resampled": "pairs"} | super().describe(models, results)
        blur = next((result.scores for result in results[len(models) :] if result.name == "blur"), {})
        for direction in Direction:
            metric = self._metrics(direction)[0]
            own = [model.scores[metric.key].value for model in models if metric.key in model.scores]
            if own and metric.key in blur and blur[metric.key].value >= max(own):
                about["warnings"].append(
                    f"From {self._title(direction)}, a blur of the source does as well as the model "
                    f"({metric.label}: {blur[metric.key].value:.3g} against {max(own):.3g}). Train longer, and check "
                    "that the two sides are aligned."
                )
        if self.split == "validation":
            about["notes"].append("Intervals are calibrated on these pairs, so their coverage proves little.")
        return about

    def figures(self, report: Report, results: Sequence[Result]) -> Figures:
        galleries = {}
        for direction in Direction:
            source, target = self._contents(direction)
            pairs = [direction.order(*pair) for pair in islice(self._pairs(), _EXAMPLES)]
            galleries[f"Examples of {self._title(direction)}"] = rows = [
                ("given", [_to_uri(source, pair[0]) for pair in pairs]),
                ("true", [_to_uri(target, pair[1]) for pair in pairs]),
            ]
            for result in results:
                rows += [(result.name + kind, row) for kind, row in result.examples.get(str(direction), ())]
        return Figures(score_tables(report), {}, galleries=galleries)

    def _choose_split(self, is_training_data: bool) -> None:
        splits = self._data.splits
        if self.split == "test" and not is_training_data and not self._data.named.any():
            self.split = "all"
        elif self.split == "test" and "test" not in splits:
            self.split = "validation"
            self.notes.append("There is no test split, so the validation split is scored.")
        elif self.split in ("train", "all") and is_training_data:
            self.warnings.append("NOT HELD OUT: this split has training pairs, so it measures memory.")
        if self.split != "all" and self.split not in splits:
            raise BibridgeError(
                f"{self.data_name} has no {self.split} split. Mark one with a column or a folder of that name, or "
                "score every pair with --split all."
            )

    def _score(self, result: Result, direction: Direction, method: Method) -> None:
        codec, rows = direction.order(*self._codecs)[1], defaultdict(list)
        content, known = codec.content, direction in self._true_features
        judge = self._panel.present("dino").get("dino") if isinstance(content, Tones) else None
        examples: list[list[tuple[str, str]]] = []
        for first, sources, targets in self._batches(direction):
            answers, truths = method(sources, first), list(map(codec.own_pixels, targets))
            for true, answer in zip(truths, answers, strict=True):
                for name, value in _measures(content, true, answer).items():
                    rows[name].append(value)
            examples += [_examples(content, answer) for answer in answers[: max(0, _EXAMPLES - first)]]
            if judge:
                made = list(np.where(np.isnan(truths), np.nan, [answer.draws[0] for answer in answers]))
                for name, pixels in {"made": made, **({} if known else {"true": truths})}.items():
                    rows[name] += list(judge.images(np.stack([content.colours(each) for each in pixels])))
        if not rows:
            raise BibridgeError(f"None of the {self.split} pairs could be read. `bibridge inspect` says why.")
        by_kind = zip(*examples, strict=True)
        result.examples[str(direction)] = [(row[0][0], [uri for _, uri in row]) for row in by_kind]
        for name in rows.keys() - {"made", "true"}:
            of_means = mean_iou if name == "iou" else _ratio if np.ndim(rows[name]) == 2 else np.asarray
            result.scores[f"{direction}_{name}"] = bootstrap(np.array(rows[name]), of_means)
        if judge:
            true = self._true_features.setdefault(direction, np.array(rows["true"]))
            self._judge(result, direction, np.array(rows["made"]), true)
        elif isinstance(content, Tones):
            why = self._panel.absent["dino"]
            result.missing |= {f"{direction}_dino": why, f"{direction}_frechet": why}

    def _judge(self, result: Result, direction: Direction, made: np.ndarray, true: np.ndarray) -> None:
        cosines = torch.cosine_similarity(torch.from_numpy(made), torch.from_numpy(true)).numpy()
        result.scores[f"{direction}_dino"] = bootstrap(1 - cosines)
        if len(made) > 1:
            result.scores[f"{direction}_frechet"] = frechet_distance(*map(FittedGaussian, (made, true)))

    def _pairs(
        self, split: str | None = None, count: int | None = None, side: int = _SCORED_SIDE
    ) -> Iterator[list[np.ndarray]]:
        entries = self._data.some(split or self.split, count or self._samples)
        unit = math.prod(codec.scale.factor for codec in self._codecs)
        pairs = (middles(pair, side, unit) for pair in pixels_of(entries, self._codecs))
        return (pair for pair in pairs if not any(np.isnan(pixels).all() for pixels in pair))

    def _batches(self, direction: Direction) -> Iterator[tuple[int, np.ndarray, np.ndarray]]:
        """The number of the first pair, and the sources and targets of some neighbours of one size."""
        done = 0
        for _, alike in groupby(track(self._pairs(), "Scoring"), lambda pair: pair[0].shape):
            while some := list(islice(alike, _PAIRS_PER_PASS)):
                yield done, *direction.order(*map(np.stack, zip(*some, strict=True)))
                done += len(some)

    def _contents(self, direction: Direction) -> tuple[Content, Content]:
        return direction.order(*(codec.content for codec in self._codecs))

    def _title(self, direction: Direction) -> str:
        return "{} to {}".format(*direction.order(*self._data.pairs.sides))

    def _metrics(self, direction: Direction) -> list[Metric]:
        """The first is the one that a blur is held against."""
        own = _OF_LABELS if isinstance(self._contents(direction)[1], Labels) else _OF_TONES
        group = f"{str(direction).capitalize()}: {self._title(direction)}"
        return [
            replace(metric, key=f"{direction}_{metric.key}", group=group, meaning=_MEANINGS[metric.key])
            for metric in (*own, _DIVERSITY)
        ]

    def _questions(self, direction: Direction) -> list[Question]:
        title = self._title(direction)
        right, holds = f"Does it get {title} right?", f"Does the {USUAL_LEVEL:.0%} interval of {title} hold?"
        classed = "One step gives {} of the pixels their class"
        return [
            Question(right, f"{direction}_expected_accuracy", "pairs", classed),
            Question(right, f"{direction}_expected_psnr", "pairs"),
            Question(f"Does {title} look real?", f"{direction}_frechet", "pairs"),
            Question(holds, f"{direction}_coverage", "pairs", "It covers {} of the true pixels"),
        ]


def _measures(content: Content, true: np.ndarray, answer: Answer) -> dict[str, Any]:
    """A pair of numbers is a share, which is taken over all pixels."""
    (first, *_, last), known = (answer.draws[0], *answer.draws), ~np.isnan(true)
    if isinstance(content, Labels):
        guesses = {"accuracy": first, "expected_accuracy": answer.expected}
        hits = {name: (guess == true).sum() for name, guess in guesses.items() if guess is not None}
        return {name: [count, known.sum()] for name, count in hits.items()} | {
            "iou": overlaps(first[known].astype(int), true[known].astype(int), len(content.classes)),
            "diversity": (first != last).mean(),
        }
    assert isinstance(content, Tones)
    real, first, last = (content.features(content.clipped(each)) for each in (true, first, last))
    diversity = np.abs(first - last).mean()
    found: dict[str, Any] = {"psnr": psnr(first, real), "ssim": ssim(first, real), "diversity": diversity}
    if answer.expected is not None:
        expected = content.features(content.clipped(answer.expected))
        found |= {"expected_psnr": psnr(expected, real), "expected_r": correlation(expected, real)}
    if answer.bounds:
        low, high = answer.bounds
        found["coverage"] = [((low <= true) & (true <= high)).sum(), known.sum()]
        found["width"] = [((high - low) / content.span)[known].sum(), known.sum()]
    return found


def _ratio(means: np.ndarray) -> np.ndarray:
    return means[..., 0] / np.maximum(means[..., 1], 1e-9)


def _answers(sampling: Sampling, direction: Direction, sources: np.ndarray, first: int) -> list[Answer]:
    model, size = sampling.model, rows_per_batch(sampling, math.prod(sources.shape[1:3]))
    target: Any = direction.order(*picture_codecs(model.codecs))[1]
    intervals = None if refusal(lambda: Intervals.of(model, direction)) else Intervals.of(model, direction)
    repeated, draws, steps = sources.repeat(_DRAWS, 0), list[np.ndarray](), list[Any]()
    for start in range(0, len(repeated), size):
        some = repeated[start : start + size]
        noise = sampling.noise(_DRAWS * first + start, len(some))
        draws += map(target.own_pixels, crossed(sampling, direction, some, noise))
    for start in range(0, len(sources), size) if model.config.network.output == "endpoint" else ():
        steps += map(target.own_pixels, first_step(model, sources[start : start + size], direction))
    return [
        Answer(
            draws[_DRAWS * row : _DRAWS * (row + 1)],
            steps[row][..., : target.content.channels] if steps else None,
            intervals.bounds(target, steps[row], USUAL_LEVEL)[1:] if intervals else None,
        )
        for row in range(len(sources))
    ]


def _guessed(guess: baselines.Guess, target: PictureCodec, sources: np.ndarray, first: int) -> list[Answer]:
    return [Answer([made], made) for made in map(target.own_pixels, map(guess, sources))]


def _examples(content: Content, answer: Answer) -> list[tuple[str, str]]:
    """Each with what its row's name ends in."""
    has_own = answer.expected is not None and answer.expected is not answer.draws[0]
    shown = [("", draw) for draw in answer.draws] + [(", expected", answer.expected)] * has_own
    return [(kind, _to_uri(content, pixels)) for kind, pixels in shown if pixels is not None]


def _to_uri(content: Content, pixels: np.ndarray) -> str:
    tile(content.colours(pixels)).save(file := io.BytesIO(), "PNG")
    return data_uri(file.getvalue())

"""Scoring models, or outside samples, on one selection of rows with one panel of judges."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import asdict
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from bibridge.core.direction import Direction
from bibridge.evaluation.results import Metric, Report, Result
from bibridge.evaluation.scorer import Figures, Scorer, unless_impossible
from bibridge.modalities.picture.inline import picture_uri
from bibridge.modalities.picture.square import ImageCodec
from bibridge.runtime.console import say
from bibridge.runtime.errors import BibridgeError, some_of
from bibridge.runtime.processes import Processes
from bibridge.sampling.sampling import Sampling
from bibridge.tasks.captions.entries import Entry
from bibridge.tasks.captions.scoring import metrics
from bibridge.tasks.captions.scoring.figures import caption_figures
from bibridge.tasks.captions.scoring.options import CaptionScoreOptions
from bibridge.tasks.captions.scoring.outside import OutsideSamples, export_rows
from bibridge.tasks.captions.scoring.panel import Panel
from bibridge.tasks.captions.scoring.references import EXAMPLES, References
from bibridge.tasks.captions.scoring.round_trips import Side, score_round_trips
from bibridge.tasks.captions.scoring.rows import Selection
from bibridge.tasks.captions.scoring.translations import IMAGE_JUDGES, score_captions, score_images
from bibridge.tasks.captions.sides import text_and_image
from bibridge.tasks.verbs import verbs_of

_ROUND_TRIP_JUDGES = {"image": "dino", "text": "text"}


class CaptionScorer(Scorer):
    shares_work, sole_model_name = True, None

    def __init__(
        self,
        selection: Selection,
        options: CaptionScoreOptions,
        codec: ImageCodec | None,
        processes: Processes,
    ) -> None:
        """`codec` is that of the models to be scored, and None where there are only outside samples."""
        super().__init__(selection.source.name, selection.split)
        self.selection, self.options, self.codec, self.processes = selection, options, codec, processes
        self.size = options.outside.size_beside(codec)
        self.panel = Panel(options.judges, options.dino_size, processes)
        self.metrics = metrics.all_metrics(options.strengths, options.judges["clip"] is not None)
        self.notes, self.warnings = list(selection.notes), list(selection.warnings)
        self.settings = {
            key: value for key, value in asdict(options).items() if key not in ("judges", "outside")
        }
        self.settings["strengths"] = list(options.strengths)

    @cached_property
    def _references(self) -> References:
        codec = self.codec and self.codec.to(self.processes.device)
        return self._read(self.selection.entries(), codec, IMAGE_JUDGES)

    @property
    def extent(self) -> str:  # type: ignore[override]
        return f"{len(self._references):,} rows"

    def export(self) -> Report | None:
        if (folder := self.options.outside.export) is None:
            return None
        rows = self.processes.on_main(
            lambda: export_rows(self.selection, self.options.samples, self.size, folder)
        )
        say(" ".join([*self.notes, f"Wrote the prompts and images of {rows:,} rows."]))
        return {"export": str(folder), "split": self.split, "rows": rows}

    def deciding(self, data_fingerprint: str) -> dict[str, Any]:
        options = self.options
        roles = [role for role in options.judges if role != "text" or options.sources]
        # A judge that can be loaded now and could not before, or that has new weights, changes the scores too.
        return self.settings | {
            "split": options.split,
            "judges": options.judges,
            "data": self.selection.source.fingerprint(),
            "judges_present": self.panel.versions(*roles),
        }

    def score_samples(self, result: Result, sampling: Sampling) -> None:
        model, data = sampling.model, self._references
        text, image = text_and_image(model.codecs)
        _describe_rows(result, data)
        prompts = data.prompts
        if text.words is not None and "origin" in model.history:
            # Fine-tuning read its captions so, and never learned the tokens of their own letter case.
            prompts = [text.words.recase(prompt) for prompt in prompts]

        def texts(rows: slice) -> Tensor:
            return text.encode(prompts[rows])

        def images(rows: slice) -> Tensor:
            return image.endpoint(torch.from_numpy(data.columns["stored"][rows]).to(model.device))

        def cross(sources: Tensor, direction: Direction, first_row: int) -> Iterator[Tensor]:
            encoded = data.columns.get("encoded") if direction is Direction.REVERSE else None
            for b in sampling.batches(len(sources)):
                features = None if encoded is None else torch.from_numpy(encoded[first_row:][b]).to(sources)
                yield sampling.cross(sources[b], direction, first_row + b.start, features=features)

        def draw(rows: slice) -> np.ndarray:
            return np.concatenate(
                [*map(image.decode_squares, cross(texts(rows), Direction.FORWARD, rows.start))]
            )

        def write(rows: slice) -> list[str]:
            return [
                c for ends in cross(images(rows), Direction.REVERSE, rows.start) for c in text.decode(ends)
            ]

        first = slice(0, 1)
        if _applies(result, [m for m in self.metrics if m.group == metrics.TO_IMAGE], lambda: draw(first)):
            score_images(result, draw, data, self.panel)
        if _applies(result, metrics.CAPTION_METRICS, lambda: write(first)):
            score_captions(result, write, data, self.panel)
        self._round_trips(result, "image", images, sampling, data)
        self._round_trips(result, "text", texts, sampling, data)

    def score_baselines(self) -> list[Result]:
        """Another model's samples, if any were given."""
        if not (paths := self.options.outside.paths):
            return []
        samples, size = (
            OutsideSamples(paths.get("images"), paths.get("captions"), self.options.outside.encoding),
            self.size,
        )
        roles = IMAGE_JUDGES if samples.images is not None else ("clip",)
        data = self._read(samples.matched(self.selection), None, roles, samples.unmatched)
        result = Result("outside", {kind: str(path) for kind, path in paths.items()})
        _describe_rows(result, data)
        result.facts["rows_without_samples"] = len(samples.unmatched)
        if samples.images is not None:
            score_images(result, lambda rows: samples.squares(data.names[rows], size), data, self.panel)
        if samples.captions is not None:
            score_captions(result, lambda rows: samples.texts(data.names[rows]), data, self.panel)
        for metric in self.metrics:
            if metric.key not in result.scores:
                result.missing.setdefault(metric.key, "not applicable to the samples that were given")
        return [result]

    def describe(self, models: Sequence[Result], results: Sequence[Result]) -> dict[str, Any]:
        options, facts, notes = self.options, results[0].facts, list(self.notes)
        self.questions = metrics.questions(facts["rows"], results[0])
        if lost := facts["unreadable_rows"]:
            notes.append(f"Rows left out because their image cannot be read: {lost:,}.")
        if lost := facts.get("rows_without_samples"):
            notes.append(f"Rows left out because no sample has their name: {lost:,}.")
        if sources := max(result.facts.get("round_trip_sources", 0) for result in results):
            notes.append(
                f"Round trips make {options.variations} variations of each of the first {sources:,} rows."
            )
        return {
            "data": self.data_name,
            "split": self.split,
            "summary": f"{facts['rows']:,} rows of {self.data_name} (split: {self.split}), "
            f"against the {options.reference} at {facts['image_size']} pixels.",
            "warnings": list(self.warnings),
            "notes": notes,
            "settings": self.settings,
            "judges": self.panel.describe(),
        }

    def figures(self, report: Report, results: Sequence[Result]) -> Figures:
        return caption_figures(report)

    def _read(
        self,
        entries: Iterator[Entry],
        codec: ImageCodec | None,
        roles: Sequence[str],
        unmatched: Sequence[str] = (),
    ) -> References:
        data = References(self.selection.source, self.options, self.size, codec)
        data.read(entries, self.panel.present(*roles), self.processes)
        rows = f"the {self.selection.split} split of {self.selection.source.name}"
        if not data and unmatched:
            raise BibridgeError(
                f"No sample is named after a row of {rows}, such as {some_of(unmatched, 3)}. "
                "--export FOLDER lists the names."
            )
        if not data:
            raise BibridgeError(f"No image of {rows} can be read. `bibridge inspect` says why.")
        return data

    def _round_trips(
        self,
        result: Result,
        name: str,
        endpoints: Callable[[slice], Tensor],
        crossing: Sampling,
        data: References,
    ) -> None:
        model, settings, role = crossing.model, self.options, _ROUND_TRIP_JUDGES[name]
        text, image = text_and_image(model.codecs)
        wanted = metrics.round_trip_metrics(name, settings.strengths)
        if not (sources := min(settings.sources, len(data))):
            return _leave_out(result, wanted, "not measured, since --sources is 0")
        sampler = crossing.sampler if crossing.sampler in ("euler", "bridge") else None
        sampling = verbs_of(model).sampling.along_path(
            model, crossing.seed, sampler, settings.path_steps, crossing.guidance
        )
        away = Direction.REVERSE if name == "image" else Direction.FORWARD
        decode = image.decode_squares if name == "image" else text.decode
        if not _applies(result, wanted, lambda: decode(sampling.round_trip(endpoints(slice(0, 1)), away, 0))):
            return
        if not (judge := self.panel.present(role).get(role)):
            return _leave_out(result, wanted, f"not measured, since {self.panel.absent[role]}")
        if name == "image":
            side = Side(
                name, away, endpoints, decode, judge.images, picture_uri, data.columns[role][:sources]
            )
        else:
            side = Side(name, away, endpoints, decode, judge.texts, str, judge.texts(data.prompts[:sources]))
        result.facts |= {
            "round_trip_sources": sources,
            "round_trip_sampler": sampling.sampler,
            "round_trip_steps": sampling.steps,
        }
        score_round_trips(result, side, sampling, settings, self.processes)


def _describe_rows(result: Result, data: References) -> None:
    result.facts = {
        "rows": len(data),
        "unreadable_rows": data.unreadable,
        "image_size": data.size,
    } | result.facts
    result.examples["data"] = {"images": data.pictures, "captions": data.prompts[:EXAMPLES]}


def _applies(result: Result, wanted: Iterable[Metric], attempt: Callable[[], object]) -> bool:
    """The model knows best what it cannot do, and says why when it is tried on one row."""
    with unless_impossible(result, [metric.key for metric in wanted]):
        attempt()
        return True
    return False


def _leave_out(result: Result, wanted: Iterable[Metric], reason: str) -> None:
    result.missing |= {metric.key: reason for metric in wanted}

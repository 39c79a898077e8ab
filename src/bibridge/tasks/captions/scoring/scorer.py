"""Scoring models, or outside samples, on one selection of rows with one panel of judges."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from bibridge.core.direction import Direction
from bibridge.evaluation.results import Report, Result
from bibridge.evaluation.score_tables import score_tables
from bibridge.evaluation.scorer import ROUND_TRIPS, Figures, Scorer, unless_impossible
from bibridge.modalities.picture.square import ImageCodec
from bibridge.runtime.console import say
from bibridge.runtime.errors import BibridgeError, some_of
from bibridge.runtime.processes import Processes
from bibridge.sampling.sampling import Sampling
from bibridge.tasks.captions.entries import Entry
from bibridge.tasks.captions.scoring import metrics
from bibridge.tasks.captions.scoring.options import CaptionScoreOptions
from bibridge.tasks.captions.scoring.outside import OutsideSamples, export_rows
from bibridge.tasks.captions.scoring.panel import Panel
from bibridge.tasks.captions.scoring.references import EXAMPLES, References
from bibridge.tasks.captions.scoring.round_trips import round_trip_curves, score_round_trips
from bibridge.tasks.captions.scoring.rows import Selection
from bibridge.tasks.captions.scoring.translations import IMAGE_JUDGES, score_captions, score_images
from bibridge.tasks.captions.sides import text_and_image
from bibridge.tasks.verbs import verbs_of


class CaptionScorer(Scorer):
    shares_work, sole_model_name = True, None

    def __init__(
        self,
        selection: Selection,
        options: CaptionScoreOptions,
        codec: ImageCodec | None,
        processes: Processes,
        encoding: str | None,
    ) -> None:
        """`codec` is that of the models, if any are scored. `encoding` is that of a table of outside captions."""
        super().__init__(selection.source.name, selection.split)
        self.selection, self.options, self.codec, self.processes = selection, options, codec, processes
        self.size, self.settings, self.encoding = options.size_beside(codec), options.recorded(), encoding
        self.panel = Panel(options.judges, options.dino_size, processes)
        self.metrics = metrics.all_metrics(options.strengths, options.judges["clip"] is not None)
        self.notes, self.warnings = list(selection.notes), list(selection.warnings)

    @cached_property
    def _references(self) -> References:
        codec = self.codec and self.codec.to(self.processes.device)
        return self._read(self.selection.entries(), codec, IMAGE_JUDGES)

    def score_model(self, name: str, sampling: Sampling) -> Result:
        self.extent = f"{len(self._references):,} rows"
        return super().score_model(name, sampling)

    def export(self) -> Report | None:
        if self.options.export is None:
            return None
        folder = Path(self.options.export).expanduser()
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

        # The model knows best what it cannot do, and says why when it is tried on one row.
        if _applies(result, self._keys(metrics.TO_IMAGE), lambda: draw(slice(0, 1))):
            score_images(result, draw, data, self.panel)
        if _applies(result, self._keys(metrics.TO_TEXT), lambda: write(slice(0, 1))):
            score_captions(result, write, data, self.panel)
        for side, endpoints in zip(metrics.SIDES, (images, texts), strict=True):
            keys = self._keys(metrics.ROUND_TRIP_FROM.format(side))
            if not self.options.sources:
                result.missing |= dict.fromkeys(keys, "not measured, since --sources is 0")
                continue
            sampler = sampling.sampler if sampling.sampler in ("euler", "bridge") else None
            varying = verbs_of(model).sampling.varying(
                model, sampling.seed, sampler, self.options.path_steps, sampling.guidance
            )
            with unless_impossible(result, keys):
                score_round_trips(result, side, endpoints, varying, data, self.panel)

    def score_baselines(self) -> list[Result]:
        """Another model's samples, if any were given."""
        given = {"images": self.options.images, "captions": self.options.captions}
        if not (paths := {kind: Path(path).expanduser() for kind, path in given.items() if path is not None}):
            return []
        samples, size = OutsideSamples(paths.get("images"), paths.get("captions"), self.encoding), self.size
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
        self.extent = f"{facts['rows']:,} rows"
        self.questions = metrics.questions(facts["rows"], results[0])
        if lost := facts["unreadable_rows"]:
            notes.append(f"Rows left out because their image cannot be read: {lost:,}.")
        if lost := facts.get("rows_without_samples"):
            notes.append(f"Rows left out because no sample has their name: {lost:,}.")
        if sources := max(result.facts.get("round_trip_sources", 0) for result in results):
            notes.append(
                f"Round trips make {options.variations} variations of each of the first {sources:,} rows."
            )
        about = super().describe(models, results)
        about["summary"] = f"{about['summary'][:-1]}, against the {options.reference} at {self.size} pixels."
        return about | {"notes": notes, "judges": self.panel.describe()}

    def figures(self, report: Report, results: Sequence[Result]) -> Figures:
        tables, curves = score_tables(report), round_trip_curves(report)
        main = [table for table in tables if table.title in (metrics.TO_IMAGE, metrics.TO_TEXT)]
        folded = [table for table in tables if table not in main]
        return Figures(main, {ROUND_TRIPS: curves} if curves else {}, folded, "caption_scores.html")

    def _keys(self, group: str) -> list[str]:
        return [metric.key for metric in self.metrics if metric.group == group]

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


def _describe_rows(result: Result, data: References) -> None:
    facts = {"rows": len(data), "unreadable_rows": sum(data.unreadable), "image_size": data.size}
    result.facts = facts | result.facts
    result.examples["data"] = {"images": data.pictures, "captions": data.prompts[:EXAMPLES]}


def _applies(result: Result, keys: Iterable[str], attempt: Callable[[], object]) -> bool:
    with unless_impossible(result, keys):
        attempt()
        return True
    return False

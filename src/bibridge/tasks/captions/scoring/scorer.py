"""Scoring models, or outside samples, on one selection of rows with one panel of judges."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import asdict
from typing import Any

import numpy as np
import torch
from torch import Tensor

from bibridge.core.direction import Direction
from bibridge.evaluation.results import Metric, Report, Result, build_report
from bibridge.modalities.image.codec import ImageCodec
from bibridge.runtime.console import say
from bibridge.runtime.errors import BibridgeError, some_of, warn
from bibridge.runtime.processes import Processes
from bibridge.sampling.sampling import Sampling
from bibridge.tasks.captions.entries import Entry
from bibridge.tasks.captions.scoring import metrics
from bibridge.tasks.captions.scoring.outside import OutsideSamples
from bibridge.tasks.captions.scoring.panel import Panel
from bibridge.tasks.captions.scoring.references import EXAMPLES, References
from bibridge.tasks.captions.scoring.round_trips import Side, score_round_trips
from bibridge.tasks.captions.scoring.rows import Selection
from bibridge.tasks.captions.scoring.settings import ScoreSettings
from bibridge.tasks.captions.scoring.translations import IMAGE_JUDGES, score_captions, score_images
from bibridge.workflows.pages import picture_uri

_ROUND_TRIP_JUDGES = {"image": "dino", "text": "text"}


class Scorer:
    def __init__(self, selection: Selection, settings: ScoreSettings, processes: Processes) -> None:
        self.selection, self.settings, self.processes = selection, settings, processes
        self.panel = Panel(settings.judges, settings.dino_size, processes)
        self._references: dict[str, References] = {}
        for warning in selection.warnings:
            warn(warning)

    def score_model(self, name: str, sampling: Sampling) -> Result:
        model = sampling.model
        text, image = model.text_and_image("Scoring")
        if (codec := image.fingerprint()) not in self._references:
            self._references[codec] = self._read(self.selection.entries(), image.size, image, IMAGE_JUDGES)
        data = self._references[codec]
        say(f"Scoring {name} on {len(data):,} rows.")
        result = _new_result(name, data)
        result.facts |= {key: getattr(sampling, key) for key in ("sampler", "steps", "guidance", "seed")}

        prompts = data.prompts
        if text.words is not None and "origin" in model.history:
            # Fine-tuning read its captions so, and never learned the tokens of their own letter case.
            prompts = [text.words.recase(prompt) for prompt in prompts]

        def texts(rows: slice) -> Tensor:
            return text.encode(prompts[rows])

        def images(rows: slice) -> Tensor:
            return image.endpoint(torch.from_numpy(data.columns["stored"][rows]).to(model.device))

        def cross(sources: Tensor, direction: Direction, first_row: int) -> Iterator[Tensor]:
            return (
                sampling.cross(sources[b], direction, first_row + b.start)
                for b in sampling.batches(len(sources))
            )

        def draw(rows: slice) -> np.ndarray:
            return np.concatenate(
                [*map(image.decode_squares, cross(texts(rows), Direction.FORWARD, rows.start))]
            )

        def write(rows: slice) -> list[str]:
            return [
                c for ends in cross(images(rows), Direction.REVERSE, rows.start) for c in text.decode(ends)
            ]

        first = slice(0, 1)
        if _applies(result, metrics.IMAGE_METRICS, lambda: draw(first)):
            score_images(result, draw, data, self.panel)
        if _applies(result, metrics.CAPTION_METRICS, lambda: write(first)):
            score_captions(result, write, data, self.panel)
        self._round_trips(result, "image", images, sampling, data)
        self._round_trips(result, "text", texts, sampling, data)
        return result

    def score_outside(self, name: str, samples: OutsideSamples, size: int) -> Result:
        roles = IMAGE_JUDGES if samples.images is not None else ("clip",)
        data = self._read(samples.matched(self.selection), size, None, roles, samples.unmatched)
        result = _new_result(name, data)
        result.facts["rows_without_samples"] = len(samples.unmatched)
        if samples.images is not None:
            score_images(result, lambda rows: samples.squares(data.names[rows], size), data, self.panel)
        if samples.captions is not None:
            score_captions(result, lambda rows: samples.texts(data.names[rows]), data, self.panel)
        for metric in metrics.all_metrics(self.settings.strengths):
            if metric.key not in result.scores:
                result.missing.setdefault(metric.key, "not applicable to the samples that were given")
        return result

    def report(self, results: Sequence[Result], baseline: str | None, **about: Any) -> Report:
        selection, settings, facts = self.selection, self.settings, results[0].facts
        summary = (
            f"{facts['rows']:,} rows of {selection.source.name} (split: {selection.split}), "
            f"against the {settings.reference} at {facts['image_size']} pixels."
        )
        notes = list(selection.notes)
        if lost := facts["unreadable_rows"]:
            notes.append(f"Rows left out because their image cannot be read: {lost:,}.")
        if lost := facts.get("rows_without_samples"):
            notes.append(f"Rows left out because no sample has their name: {lost:,}.")
        if sources := max(result.facts.get("round_trip_sources", 0) for result in results):
            notes.append(
                f"Round trips make {settings.variations} variations of each of the first {sources:,} rows."
            )
        chosen = {key: value for key, value in asdict(settings).items() if key != "judges"}
        about |= {
            "data": selection.source.name,
            "split": selection.split,
            "summary": summary,
            "warnings": list(selection.warnings),
            "notes": notes,
            "settings": chosen | {"strengths": list(settings.strengths)},
            "judges": self.panel.describe(),
        }
        return build_report(about, metrics.all_metrics(settings.strengths), results, baseline)

    def _read(
        self,
        entries: Iterator[Entry],
        size: int,
        codec: ImageCodec | None,
        roles: Sequence[str],
        unmatched: Sequence[str] = (),
    ) -> References:
        data = References(self.selection.source, self.settings, size, codec)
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
        model, settings, role = crossing.model, self.settings, _ROUND_TRIP_JUDGES[name]
        text, image = model.text_and_image("Scoring")
        wanted = metrics.round_trip_metrics(name, settings.strengths)
        if not (sources := min(settings.sources, len(data))):
            return _leave_out(result, wanted, "not measured, since --sources is 0")
        sampler = crossing.sampler if crossing.sampler in ("euler", "bridge") else None
        sampling = Sampling.along_path(model, crossing.seed, sampler, settings.path_steps, crossing.guidance)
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


def _new_result(name: str, data: References) -> Result:
    facts = {"rows": len(data), "unreadable_rows": data.unreadable, "image_size": data.size}
    return Result(
        name, facts, examples={"data": {"images": data.pictures, "captions": data.prompts[:EXAMPLES]}}
    )


def _applies(result: Result, wanted: Iterable[Metric], attempt: Callable[[], object]) -> bool:
    """The model knows best what it cannot do, and says why when it is tried on one row."""
    try:
        attempt()
    except BibridgeError as error:
        _leave_out(result, wanted, f"not applicable. {error}".rstrip("."))
        return False
    return True


def _leave_out(result: Result, wanted: Iterable[Metric], reason: str) -> None:
    result.missing |= {metric.key: reason for metric in wanted}

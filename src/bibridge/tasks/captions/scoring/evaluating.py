"""Evaluating a text-image model, or another model's samples."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from bibridge.data.store import is_store
from bibridge.evaluation.results import Report
from bibridge.model.bridge_model import BridgeModel
from bibridge.runtime.console import say
from bibridge.runtime.errors import BibridgeError
from bibridge.sampling.sampling import require_count
from bibridge.tasks.captions.readers import open_source
from bibridge.tasks.captions.scoring import defaults
from bibridge.tasks.captions.scoring.outside import OutsideSamples, export_rows
from bibridge.tasks.captions.scoring.page import ImageTextFiles
from bibridge.tasks.captions.scoring.panel import JudgeChoices, judge_names
from bibridge.tasks.captions.scoring.rows import select_rows
from bibridge.tasks.captions.scoring.scorer import Scorer
from bibridge.tasks.captions.scoring.settings import ScoreSettings, strength_ladder
from bibridge.workflows.jobs import Evaluation

_PAPER_IMAGE_SIZE = 256


def evaluate_images(
    job: Evaluation,
    *,
    samples: int = defaults.SAMPLES,
    gallery: int = defaults.GALLERY,
    reference: str = "originals",
    judge: JudgeChoices = (),
    dino_size: int = defaults.DINO_SIZE,
    sources: int = defaults.SOURCES,
    variations: int = defaults.VARIATIONS,
    strength: float | Iterable[float] = (),
    path_steps: int | None = None,
    images: str | Path | None = None,
    captions: str | Path | None = None,
    image_size: int | None = None,
    export: str | Path | None = None,
    image_column: str | None = None,
    text_column: str | None = None,
    image_root: str | Path | None = None,
) -> Report:
    settings = ScoreSettings(
        split=job.split,
        samples=samples,
        gallery=gallery,
        reference=reference,
        judges=judge_names(judge),
        dino_size=dino_size,
        sources=sources,
        variations=variations,
        strengths=strength_ladder(strength),
        path_steps=path_steps,
    )
    data, bridge, processes = job.data, job.model, job.processes
    outside = images is not None or captions is not None
    if outside and (bridge is not None or export is not None or job.guidances):
        raise BibridgeError(
            "--images and --captions are scored alone. Leave out --model, --guidance and --export."
        )
    if data is None:
        raise BibridgeError("Give DATA: the captioned images to score on.")
    files = None if job.out is None else ImageTextFiles(job.out, "evaluation")
    refuse_store(data)
    source = open_source(data, image_column=image_column, text_column=text_column, image_root=image_root)
    size = _image_size(bridge, image_size, export is not None)
    selection = select_rows(
        source, job.split, None if bridge is None else bridge.history.get("validation_share", 0)
    )

    if export is not None:
        folder = Path(export).expanduser()
        rows = processes.on_main(lambda: export_rows(selection, samples, size, folder))
        say(" ".join([*selection.notes, f"Wrote the prompts and images of {rows:,} rows."]))
        return {"export": str(folder), "split": selection.split, "rows": rows}

    scorer = Scorer(selection, settings, processes)
    if bridge is None:
        paths = [None if path is None else Path(path).expanduser() for path in (images, captions)]
        results = [scorer.score_outside("outside", OutsideSamples(*paths), size)]
        results[0].facts |= {
            kind: str(path) for kind, path in zip(("images", "captions"), paths, strict=True) if path
        }
    else:
        results = [scorer.score_model(f"guidance {each.guidance:g}", each) for each in job.samplings()]
        for result in results:
            result.facts["model"] = job.model_name
    report = scorer.report(results, results[0].name)
    if files:
        processes.on_main(lambda: files.write(report, results))
        say(f"Wrote {files.page}.")
    return report


def refuse_store(data: Any) -> None:
    if is_store(data):
        raise BibridgeError(
            f"{data} is an encoded store, and scores need the original images. Give the data itself."
        )


def _image_size(model: BridgeModel | None, asked: int | None, exporting: bool) -> int:
    own = None if model is None else model.text_and_image("Scoring")[1].size
    if asked is None:
        return own or _PAPER_IMAGE_SIZE
    require_count("image_size", asked)
    if own and own != asked and not exporting:
        raise BibridgeError(f"A model is scored at its own size, {own} pixels. Leave out --image-size.")
    return asked

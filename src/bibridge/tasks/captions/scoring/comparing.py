"""Comparing BIT with its baselines on captioned images."""

from collections.abc import Iterable, Sequence
from dataclasses import asdict
from functools import partial
from pathlib import Path

from bibridge.config.presets import changed
from bibridge.config.recipe import Recipe
from bibridge.data.sources import PairSource
from bibridge.data.store import Store, is_store
from bibridge.data.store_writer import prepare_store
from bibridge.evaluation.results import Report, Result
from bibridge.runtime.console import say
from bibridge.runtime.files import discard
from bibridge.tasks.captions.dataset import open_pairs
from bibridge.tasks.captions.scoring import defaults
from bibridge.tasks.captions.scoring.evaluating import refuse_store
from bibridge.tasks.captions.scoring.page import ImageTextFiles
from bibridge.tasks.captions.scoring.panel import JudgeChoices, judge_names
from bibridge.tasks.captions.scoring.rows import select_rows
from bibridge.tasks.captions.scoring.scorer import Scorer
from bibridge.tasks.captions.scoring.settings import ScoreSettings, strength_ladder
from bibridge.tasks.methods import BIT, DEFAULT_METHODS, Method, choose_methods, image_text_methods
from bibridge.workflows.comparison_folder import ComparisonFolder
from bibridge.workflows.jobs import Comparison
from bibridge.workflows.train import train


def compare_images(
    job: Comparison,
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
) -> Report | None:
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
    folder, base = job.folder, job.recipe()
    files = ImageTextFiles(folder.root, "comparison")
    methods = choose_methods(image_text_methods(base), job.methods or DEFAULT_METHODS)
    # Every choice is checked before the first hour is spent.
    recipes = {each.name: job.recipe(each.overrides) for each in methods}
    refuse_store(job.data)
    source = open_pairs(job.data, base)

    with folder.writing({"preset": job.preset}):
        stores = _prepare_stores(source, recipes, folder)
        validation_share = Store(stores[methods[0].name]).header["validation_share"]
        selection = None if job.train_only else select_rows(source, job.split, validation_share)

        def train_method(each: Method, model: Path) -> None:
            overrides = job.overrides | each.overrides
            train(stores[each.name], model, recipe=job.recipe_name, set=overrides, device=job.device)

        folder.train_each(methods, train_method)
        if selection is None:
            return None
        scorer = Scorer(selection, settings, folder.processes)
        results = _score_methods(methods, job, scorer)
        report = scorer.report(results, BIT, recipe=base.model_dump(mode="json"))
        folder.processes.on_main(lambda: files.write(report, results))
    say(f"Wrote {files.page}.")
    return report


def _score_methods(methods: Sequence[Method], job: Comparison, scorer: Scorer) -> list[Result]:
    settings = scorer.settings
    roles = [role for role in settings.judges if role != "text" or settings.sources]
    # A judge that can be loaded now, and could not before, changes the scores too.
    deciding = asdict(settings) | {
        "data": scorer.selection.source.fingerprint(),
        "judges_present": list(scorer.panel.present(*roles)),
    }
    return job.score_each(methods, deciding, scorer.score_model)


def _prepare_stores(
    source: PairSource, recipes: dict[str, Recipe], folder: ComparisonFolder
) -> dict[str, Path]:
    """Each method's store. One with REPA features serves all, unless a plain one came first."""
    plain, with_features = folder.shared / "store", folder.shared / "store-with-repa"
    had_plain, had_features = folder.processes.on_main(lambda: (is_store(plain), is_store(with_features)))
    features = had_features or any(recipe.repa.weight for recipe in recipes.values())
    stores = {
        name: with_features if recipe.repa.weight or (features and not had_plain) else plain
        for name, recipe in recipes.items()
    }
    for store in dict.fromkeys(stores.values()):
        users = [recipes[name] for name in stores if stores[name] == store]
        recipe = max(users, key=lambda recipe: recipe.repa.weight)
        if store == with_features and not recipe.repa.weight:
            # An unfinished store must be finished with the features that it was begun with.
            recipe = changed(recipe, {"repa.weight": 1.0})
        folder.processes.on_main(partial(_drop_stale_store, store, source, recipe, folder))
        prepare_store(source, store, recipe, folder.processes)
    return stores


def _drop_stale_store(store: Path, source: PairSource, recipe: Recipe, folder: ComparisonFolder) -> None:
    """Until something has been learned, mended data or settings simply replace the first attempt."""
    if is_store(store) and not folder.begun_runs and Store(store).mismatch(source.fingerprint(), recipe):
        discard(store)

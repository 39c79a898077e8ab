"""The whole job of comparing: BIT and its baselines, trained alike and scored alike."""

from collections.abc import Iterable, Sequence
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

from bibridge.console import say
from bibridge.data.entries import PairSource
from bibridge.data.prepare import prepare_store
from bibridge.data.store import Store, is_store
from bibridge.evaluation.panel import JudgeChoices, judge_names
from bibridge.files import discard
from bibridge.model.bridge_model import BridgeModel
from bibridge.pipeline.sampling import Sampling
from bibridge.presets import Overrides, changed, load_recipe
from bibridge.processes import Processes
from bibridge.recipe import Recipe
from bibridge.workflows.comparison_folder import ComparisonFolder
from bibridge.workflows.data_kinds import default_preset
from bibridge.workflows.evaluate import refuse_store
from bibridge.workflows.image_text import open_pairs
from bibridge.workflows.image_text_scores import defaults
from bibridge.workflows.image_text_scores.page import ReportFiles
from bibridge.workflows.image_text_scores.rows import select_rows
from bibridge.workflows.image_text_scores.scorer import Scorer
from bibridge.workflows.image_text_scores.settings import ScoreSettings, strength_ladder
from bibridge.workflows.methods import BIT, DEFAULT_METHODS, Method, choose_methods, image_text_methods
from bibridge.workflows.results import Report, Result
from bibridge.workflows.train import train, with_flags


def compare(
    data: Any,
    out: str | Path,
    *,
    recipe: str | Path | None = None,
    steps: int | None = None,
    minutes: float | None = None,
    seed: int | None = None,
    set: Overrides = (),
    method: str | Sequence[str] = (),
    train_only: bool = False,
    split: str = "test",
    samples: int = defaults.SAMPLES,
    gallery: int = defaults.GALLERY,
    reference: str = "originals",
    judge: JudgeChoices = (),
    dino_size: int = defaults.DINO_SIZE,
    sources: int = defaults.SOURCES,
    variations: int = defaults.VARIATIONS,
    strength: float | Iterable[float] = (),
    path_steps: int | None = None,
    sampler: str | None = None,
    sampling_steps: int | None = None,
    guidance: float | None = None,
    device: str | None = None,
    image_column: str | None = None,
    text_column: str | None = None,
    image_root: str | Path | None = None,
) -> Report | None:
    """Train each method into `out`/<method> on the same budget, score them, and write and return the report.

    The same call again resumes. `train_only` stops before scoring, and returns None. `sampler` and `guidance`
    apply to the two bridges, since the other methods have no choice. See docs/evaluation.md.
    """
    settings = ScoreSettings(
        split=split,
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
    overrides = with_flags(
        set,
        train={"steps": steps, "minutes": minutes, "seed": seed},
        data={"image_column": image_column, "text_column": text_column, "image_root": image_root},
    )
    processes = Processes(device)
    folder = ComparisonFolder(Path(out).expanduser(), processes)
    files = ReportFiles(folder.root, "comparison")
    preset = folder.header().get("preset") or default_preset("images", processes.device)
    base = load_recipe(recipe or preset, overrides)
    methods = choose_methods(image_text_methods(base), method or DEFAULT_METHODS)
    # Every choice is checked before the first hour is spent.
    recipes = {each.name: load_recipe(recipe or preset, overrides | each.overrides) for each in methods}
    choices = {"sampler": sampler, "steps": sampling_steps, "guidance": guidance}
    changed(base, with_flags({"transport.kind": "bridge"}, sampling=choices))
    refuse_store(data)
    source = open_pairs(data, base)

    with folder.writing({"preset": preset}):
        stores = _prepare_stores(source, recipes, folder)
        validation_share = Store(stores[methods[0].name]).header["validation_share"]
        selection = None if train_only else select_rows(source, split, validation_share)

        def train_method(each: Method, model: Path) -> None:
            train(
                stores[each.name],
                model,
                recipe=recipe or preset,
                set=overrides | each.overrides,
                device=device,
            )

        folder.train_each(methods, train_method)
        if selection is None:
            return None
        scorer = Scorer(selection, settings, processes)
        results = _score_methods(methods, folder, scorer, choices | {"seed": base.train.seed})
        report = scorer.report(results, BIT, recipe=base.model_dump(mode="json"))
        processes.on_main(lambda: files.write(report, results))
    say(f"Wrote {files.page}.")
    return report


def _score_methods(
    methods: Sequence[Method], folder: ComparisonFolder, scorer: Scorer, choices: dict[str, Any]
) -> list[Result]:
    def score(name: str, model: BridgeModel) -> Result:
        own = choices if model.config.transport.is_bridge else choices | {"sampler": None, "guidance": None}
        return scorer.score_model(name, Sampling.of(model, **own))

    settings = scorer.settings
    roles = [role for role in settings.judges if role != "text" or settings.sources]
    # A judge that can be loaded now, and could not before, changes the scores too.
    deciding = asdict(settings) | {
        "sampling": choices,
        "data": scorer.selection.source.fingerprint(),
        "judges_present": list(scorer.panel.present(*roles)),
    }
    return [folder.score(each, deciding, partial(score, each.name)) for each in methods]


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
    if is_store(store) and not folder.has_learned and Store(store).mismatch(source.fingerprint(), recipe):
        discard(store)

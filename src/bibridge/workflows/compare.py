"""The whole job of comparing: BIT and its baselines, trained alike and scored alike."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

from bibridge.data.entries import PairSource
from bibridge.data.prepare import prepare_store
from bibridge.data.store import Store, is_store
from bibridge.files import discard
from bibridge.presets import Overrides, changed, load_recipe
from bibridge.processes import Processes
from bibridge.recipe import Recipe
from bibridge.workflows.comparison_folder import ComparisonFolder
from bibridge.workflows.image_text import default_preset, open_pairs
from bibridge.workflows.methods import DEFAULT_METHODS, Method, choose_methods, image_text_methods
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
    method: Sequence[str] = (),
    train_only: bool = False,
    device: str | None = None,
    image_column: str | None = None,
    text_column: str | None = None,
    image_root: str | Path | None = None,
) -> None:
    """Train each method into `out`/<method> on the same budget. The same call again resumes."""
    overrides = with_flags(
        set,
        train={"steps": steps, "minutes": minutes, "seed": seed},
        data={"image_column": image_column, "text_column": text_column, "image_root": image_root},
    )
    processes = Processes(device)
    folder = ComparisonFolder(Path(out).expanduser(), processes)
    preset = folder.header().get("preset") or default_preset(processes.device)
    base = load_recipe(recipe or preset, overrides)
    methods = choose_methods(image_text_methods(base), method or DEFAULT_METHODS)
    # Every recipe is checked before the first hour is spent.
    recipes = {each.name: load_recipe(recipe or preset, overrides | each.overrides) for each in methods}
    source = open_pairs(data, base)

    with folder.writing({"preset": preset}):
        stores = _prepare_stores(source, recipes, folder)

        def train_method(each: Method, model: Path) -> None:
            settings = overrides | each.overrides
            train(stores[each.name], model, recipe=recipe or preset, set=settings, device=device)

        folder.train_each(methods, train_method)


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

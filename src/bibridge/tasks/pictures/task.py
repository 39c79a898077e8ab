"""The task of two pictures that show the same thing."""

import math
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from types import MappingProxyType
from typing import Any

import numpy as np
from PIL import Image

from bibridge.config.presets import changed
from bibridge.config.recipe import Recipe
from bibridge.data.batches import PairStream, TrainingData
from bibridge.data.matrices import digest
from bibridge.data.sources import SPLITS
from bibridge.data.store import StoredItems
from bibridge.data.store_writer import prepare_store
from bibridge.evaluation.scorer import Scorer
from bibridge.layouts.live import LiveStream, in_its_mode
from bibridge.layouts.objects import TwoLists
from bibridge.layouts.sides import is_path
from bibridge.layouts.splits import SplitPairs, require_unseen
from bibridge.modalities.picture.codec import PictureCodec, picture_codecs
from bibridge.modalities.picture.sheets import captioned_sheet, tile
from bibridge.model.bridge_model import BridgeModel
from bibridge.networks.plugged_in import PluggedInNetwork
from bibridge.runtime.errors import BibridgeError, refusal
from bibridge.runtime.registry import NETWORKS
from bibridge.tasks.methods import OWN_BRIDGE, REGRESSION, Method, Methods, without_noise_level
from bibridge.tasks.pictures.crops import batch_of, middles
from bibridge.tasks.pictures.fitting import Survey, pixels_of
from bibridge.tasks.pictures.intervals import calibrated
from bibridge.tasks.pictures.reading import (
    has_two_picture_columns,
    is_folder_in,
    names_pictures,
    open_pictures,
    split_pictures,
)
from bibridge.tasks.pictures.scorer import PictureScoreOptions, PictureScorer
from bibridge.tasks.pictures.settings import PictureSettings
from bibridge.tasks.pictures.sheets import PREVIEW_PAIRS, sample_sheets
from bibridge.tasks.pictures.stores import PictureEncoding, StoredCrops, live_crop
from bibridge.tasks.pictures.verbs import PictureVerbs
from bibridge.tasks.task import Claim, Dataset, Inspection, Request, Task, Workspace
from bibridge.training.trainer import Preview

_PAIRS_ON_SHEET, _LARGEST_SHOWN = 24, 2048
_CALIBRATION_SIDE = 256
_READING = ("source", "target", "side_by_side")


class PairedPictures(Dataset):
    def __init__(self, request: Request, recipe: Recipe) -> None:
        if request.scored:
            recipe = changed(recipe, _as_in_training(request))
        self.request, self.recipe, settings = request, recipe, recipe[PictureSettings]
        pairs = open_pictures(request.data, settings)
        self.data = split_pictures(pairs if request.scored else in_its_mode(pairs, recipe.train), settings)
        self._codecs = request.trained_codecs

    def pairs(self, recipe: Recipe, workspace: Workspace) -> TrainingData:
        pairs, origin, settings = self.data.pairs, self.request.origin, self.recipe[PictureSettings]
        content = self.request.processes.on_main(pairs.fingerprint)
        identity = digest([content, origin and origin.identity["fingerprint"]])
        source = self.data.source(identity)
        encoding = PictureEncoding(self.data, settings, self.request.trained_codecs)
        store = prepare_store(
            source, workspace.folder / "store", encoding, self.request.processes, workspace.is_fresh
        )
        self._codecs, (first, second) = store.codecs, picture_codecs(store.codecs)

        crop, stored = first.shape[1], StoredItems(store.rows("train"), recipe.train.seed)
        flips = first.flips if settings.flip == "auto" else (1,) * settings.flip
        crops = StoredCrops(stored, crop, flips)
        self._validation = validation = StoredCrops(StoredItems(store.rows("validation"), 0), crop, ())
        self._shown = validation or crops
        train: PairStream = crops
        if recipe.train.live:
            training = (entry for entry in source.entries() if entry.split == "train")
            prepare = partial(live_crop, (first, second), flips)
            train = LiveStream(source, training, store, recipe.train, prepare, batch_of)
        facts = {
            "data": Path(pairs.name).name,
            "training_pairs": len(train),
            **_facts_of(first, second),
            "sides": dict(zip(("source", "target"), pairs.sides, strict=True)),
            "pairs_digest": content,
        } | {key: store.header[key] for key in store.header.keys() & {"hashes"}}
        # As they were saved, since a migration changes how a codec describes itself.
        saved = (codec["fingerprint"] for codec in store.header["codecs"].values())
        fingerprint = digest([identity, *saved])
        return TrainingData(store.codecs, train, validation or None, fingerprint, facts)

    def preview(self, pairs: TrainingData, folder: Path) -> Preview:
        some = self._shown.whole(np.arange(min(PREVIEW_PAIRS, len(self._shown))))
        return sample_sheets(list(some), self.data.pairs.sides, folder)

    def calibration(self, model: BridgeModel) -> dict[str, Any]:
        unit = math.prod(codec.scale.factor for codec in picture_codecs(model.codecs))
        windows = self._validation.windows(_CALIBRATION_SIDE, unit) if self._validation else ()
        return calibrated(model, windows)

    def scorer(self, options: PictureScoreOptions, seed: int) -> Scorer:
        assert self._codecs is not None
        model = self.request.scored
        is_own = model is None or model.history.get("pairs_digest") == self.data.pairs.fingerprint()
        if model and not is_own:
            require_unseen(model.history, self.data.contents, self.data.named, options.split)
        scorer = PictureScorer(
            self.data, picture_codecs(self._codecs), options, is_own, self.request.processes
        )
        if model and not is_own and ("hashes" not in model.history or options.split in ("train", "all")):
            scorer.warnings.append(
                "These are not the pairs that the model was trained with. "
                "If they include its training pairs, the scores are too good."
            )
        return scorer


class PictureTask(Task):
    name, noun, description = "pictures", "paired pictures", "paired pictures"
    verbs, rank, knows_its_data = PictureVerbs, 3, True
    usage = (
        'targets = pipe.translate(["source.png"])',
        'sources = pipe.translate(["target.png"], reverse=True)',
    )
    preset, cuda_preset = "pictures", "pictures-gpu"
    flags = MappingProxyType({key: f"pictures.{key}" for key in (*_READING, "encoding", "pages")})
    own_settings = ("pictures", "finish", "train.live", "train.workers")
    yields_to = ("text_column",)
    own_presets = ("pictures", "pictures-gpu")
    score_options = PictureScoreOptions

    def claim(self, data: Any, flagged: bool) -> Claim:
        return Claim.CERTAIN if has_two_picture_columns(data) else Claim.NONE

    def is_named_by(self, data: Any, flags: Mapping[str, Any]) -> bool:
        return bool(flags.get("side_by_side") or flags.get("pages")) or names_pictures(data, flags)

    def settings_for(self, data: Any, flags: Mapping[str, Any]) -> tuple[Any, dict[str, Any]]:
        """Names are settings, and pictures in Python are data."""
        sides = [flags[name] for name in ("source", "target") if name in flags]
        if all(map(is_path, sides)):
            return super().settings_for(data, flags)
        others = {name: value for name, value in flags.items() if name == "pages"}
        if data is not None or len(flags) - len(others) != 2 or len(sides) != 2 or any(map(is_path, sides)):
            raise BibridgeError(
                "Give source and target as two lists of pictures with no data, or as two names."
            )
        return super().settings_for(TwoLists(*sides), others)

    def open(self, request: Request, recipe: Recipe) -> Dataset:
        kind = recipe.network.kind
        is_local = kind == "picture-unet" or (kind == "unet" and not recipe.network.source_mlp)
        if not is_local and not issubclass(NETWORKS[kind], PluggedInNetwork):
            raise BibridgeError(
                f"The recipe's network, {kind}, is for one size. Pictures of any size need a unet with "
                "network.source_mlp = 0, or a plug-in. Leave out --recipe, or choose pictures or pictures-gpu."
            )
        return PairedPictures(request, recipe)

    def open_for_scoring(self, request: Request, recipe: Recipe) -> Dataset:
        return PairedPictures(request, recipe) if request.scored else self.open(request, recipe)

    def inspect(self, data: Any, recipe: Recipe) -> Inspection:
        settings = recipe[PictureSettings]
        survey = Survey(split_pictures(open_pictures(data, settings), settings), settings)
        found = partial(Inspection, survey.data.pairs.format, survey.counts.total(), skips=survey.skips)
        facts: dict[str, Any] = {"splits": {split: survey.counts[split] for split in SPLITS}}
        if problem := refusal(survey.contents):
            return found(facts, problem=problem)
        codecs, sides = survey.codecs(), survey.shorter_sides
        facts |= _facts_of(*codecs) | {"shorter_side": {"least": min(sides), "most": max(sides)}}
        return found(facts, sheet=partial(_contact_sheet, survey.data, codecs))

    def methods(self, recipe: Recipe) -> Methods:
        regression = without_noise_level(recipe) | {"transport.kind": "regression", "sampling.steps": 1}
        from_noise = "Diffusion from noise, with the source as its condition"
        return Methods(
            [
                OWN_BRIDGE,
                Method("noise-to-data", from_noise, {"transport.kind": "noise-to-data"}),
                Method("regression", REGRESSION, regression),
            ]
        )


PICTURES = PictureTask()


def _as_in_training(request: Request) -> dict[str, Any]:
    """The model's splits and, unless the user says otherwise, its way to read the data."""
    assert request.scored is not None
    own = request.scored.history.get("recipe", {}).get("pictures", {})
    reads_alike = not any(f"pictures.{key}" in request.overrides for key in _READING)
    reads_alike = reads_alike and not isinstance(request.data, TwoLists)
    named = [own[side] for side in ("source", "target") if own.get(side)]
    # Folders that were named by their whole paths would be read in place of the data that is given now.
    if is_path(request.data) and not all(is_folder_in(request.data, name) for name in named):
        own = own | request.scored.history.get("sides", {})
    kept = {f"pictures.{key}": value for key, value in own.items() if reads_alike or key not in _READING}
    return kept | {key: value for key, value in request.overrides.items() if key == "pictures.encoding"}


def _facts_of(source: PictureCodec, target: PictureCodec) -> dict[str, Any]:
    return {
        "source": source.content.words,
        "target": target.content.words,
        "working_size": source.scale.size,
        "crop": source.shape[1],
        "flips": " and ".join(("up and down", "left and right")[axis] for axis in source.flips) or "none",
    }


def _contact_sheet(data: SplitPairs, codecs: tuple[PictureCodec, PictureCodec]) -> Image.Image | None:
    tiles = [
        tile(codec.content.colours(pixels))
        for pair in pixels_of(data.some("all", _PAIRS_ON_SHEET), codecs)
        for codec, pixels in zip(codecs, middles(pair, _LARGEST_SHOWN), strict=True)
    ]
    return captioned_sheet(tiles, data.pairs.sides * (len(tiles) // 2)) if tiles else None

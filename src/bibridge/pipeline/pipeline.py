"""The public face of a trained model."""

from collections.abc import Iterable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Self, Unpack

import torch
from PIL import Image

from bibridge.core.direction import Direction
from bibridge.evaluation.defaults import COUNT
from bibridge.keywords import (
    CrossingKeywords,
    EditKeywords,
    SamplingKeywords,
    TraceKeywords,
    TranslateKeywords,
    VaryKeywords,
)
from bibridge.modalities.picture.inputs import ImageInput
from bibridge.model.bridge_model import BridgeModel
from bibridge.model.card import read_card
from bibridge.model.folder import load_model, save_model
from bibridge.model.hub import locate_model, upload_model
from bibridge.runtime.devices import choose_device
from bibridge.runtime.errors import BibridgeError
from bibridge.runtime.files import filling
from bibridge.runtime.limits import Limit, require_amount
from bibridge.runtime.shortages import memory_explained
from bibridge.runtime.signatures import entry_point
from bibridge.tasks.captions.editing import Edit
from bibridge.tasks.states import CellState, State
from bibridge.tasks.verbs import run_verb, verbs_of


class Pipeline:
    """A trained bridge. Get one from `bibridge.train` or `Pipeline.from_pretrained`.

    Every sampling method takes `seed`, `sampler`, `steps` and `guidance`, which default to the model's own.
    Result i draws its noise from (seed, i), so it does not depend on what else is in the call.
    """

    def __init__(self, model: BridgeModel, folder: Path | None = None) -> None:
        self._model = model
        # Its author may add a licence or limits to the card, now or later, and they must travel with every copy.
        self._folder = folder.resolve() if folder else None
        self._card = read_card(folder) if folder else None

    @classmethod
    @memory_explained()
    def from_pretrained(
        cls,
        model: str | Path,
        *,
        device: str | torch.device | None = None,
        revision: str | None = None,
        cache_dir: str | Path | None = None,
        token: str | bool | None = None,
        local_files_only: bool = False,
        force_download: bool = False,
    ) -> Self:
        """Open "emoji", a model folder or a hub id, on the best device unless one is named.

        The other keywords are the hub's own. See docs/running.md.
        """
        folder = locate_model(
            model,
            revision=revision,
            cache_dir=cache_dir,
            token=token,
            local_files_only=local_files_only,
            force_download=force_download,
        )
        return cls(load_model(folder), folder).to(choose_device(device))

    def save_pretrained(self, folder: str | Path) -> None:
        """Write a self-contained model folder, which must be new or empty."""
        card = (self._folder and read_card(self._folder)) or self._card
        with filling(Path(folder).expanduser()) as scratch:
            save_model(self._model, scratch, card=card)

    def push_to_hub(
        self,
        repo_id: str,
        *,
        private: bool | None = True,
        token: str | bool | None = None,
        revision: str | None = None,
        commit_message: str = "Upload a bibridge model",
    ) -> str:
        """Commit what `save_pretrained` writes to the hub, on the branch `revision`. Returns the commit's URL.

        The repository must be private, and a new one is made so, unless `private` is False.
        """
        with TemporaryDirectory() as scratch:
            folder = Path(scratch, "model")
            self.save_pretrained(folder)
            return upload_model(
                folder,
                repo_id,
                private=private is None or private,
                token=token,
                revision=revision,
                commit_message=commit_message,
            )

    @memory_explained()
    def to(self, device: str | torch.device) -> Self:
        self._model.to(choose_device(device))
        return self

    @entry_point
    def imagine(
        self, prompts: str | Iterable[str], *, count: int = 1, **keywords: Unpack[SamplingKeywords]
    ) -> list[Image.Image]:
        """`count` images for each prompt, one prompt after the other."""
        return list(run_verb(self._model, "imagine", prompts, count, **keywords))

    @entry_point
    def caption(
        self, images: ImageInput | Iterable[ImageInput], **keywords: Unpack[SamplingKeywords]
    ) -> list[str]:
        """A caption for each image, which may be a PIL image, a path, an array or a tensor."""
        return run_verb(self._model, "caption", images, **keywords)

    @entry_point
    def vary(
        self,
        source: Any,
        *,
        strength: float = 0.5,
        count: int = 4,
        as_text: bool = False,
        **keywords: Unpack[VaryKeywords],
    ) -> list[Any]:
        """Variations of an image or a text: `strength` of the way toward the other side, and back.

        A string that ends like the name of an image file is a path, unless `as_text` is set.
        A model of pictures or of `Pairs` varies an item of its target side, or with `reverse` of its source side.
        A model of tables or cells does so for all the rows given, and each variation is an array (rows, columns).
        `mask` is a picture of the image's size: what is white may change, and what is black is kept exactly.
        `scale` is as in `translate`.
        `steps` would cross the whole bridge, and each of the two legs takes its share of them.
        """
        return list(run_verb(self._model, "vary", source, strength, count, as_text=as_text, **keywords))

    @entry_point
    def edit(self, image: ImageInput, *, frames: int = 5, **keywords: Unpack[EditKeywords]) -> Edit:
        """Infer the image's caption, change it, and draw `frames` images from the source to the change.

        The change is one of: `to`, a new caption; `replace`, as {"cat": "dog"}; `auto`, a number of words
        for the instruction model `rewriter` to change. `caption` stands in for the inferred one.
        `align=False` pairs tokens by position, as the paper does. `mask` is as in `vary`.

        For paired pictures, `image` is of the target side, or with `reverse` of the source side. `to` is its
        partner as it should be, and `caption` may give its partner as it is.
        """
        require_amount(Limit.FRAMES, "frames", frames)
        return run_verb(self._model, "edit", image, frames, **keywords)

    @entry_point
    def trace(
        self, source: Any, *, as_text: bool = False, **keywords: Unpack[TraceKeywords]
    ) -> list[State] | list[CellState]:
        """Every state of one crossing from a text or an image, with its `.time`, `.image` and `.text`.

        `source` is read as in `vary`. For paired pictures it is read as in `translate`, and `.text` is empty.
        For cells, `steps` + 1 states lie evenly from `from_time` to `to_time`, each with its biological `.time`
        and its `.cells` (cells, columns). `to` and `smooth` are as in `translate`.
        """
        return run_verb(self._model, "trace", source, as_text=as_text, **keywords)

    @entry_point
    def translate(self, data: Any, *, count: int = 1, **keywords: Unpack[TranslateKeywords]) -> Any:
        """(rows, count, columns): samples of the other side, in the user's units. `columns` names them.

        `data` is an array, a DataFrame, an AnnData or a file. A cell model takes the cells of `from_time` to
        `to_time`, which default to its first and last time, and may lie between observed ones or in either order.
        A model of a screen takes its controls to the condition `to`, given by its name or its features, or with
        `reverse` that condition's cells to the control. Genes come log-normalised, with a measured cell's noise.
        `counts` gives them as counts, and `smooth` gives their mean without that noise.
        A model of `Pairs` takes a list of items, and gives a flat list of `count` items for each.
        So does a model of paired pictures, which takes PIL images, paths, arrays or tensors, and keeps their sizes.
        What Pillow cannot hold comes back as an array. `scale` resizes a picture to the model's scale for drawing.
        """
        return run_verb(self._model, "translate", data, count, **keywords)

    @entry_point
    def estimate(
        self, pictures: Any, *, level: float = 0.9, reverse: bool = False, scale: float | None = None
    ) -> list[Any]:
        """For each picture, the `.mean` of its other side, and each pixel's interval from `.low` to `.high`.

        They are arrays in the target's units. The interval held the share `level` of the validation pairs' pixels.
        """
        return run_verb(self._model, "estimate", pictures, interval=level, reverse=reverse, scale=scale)

    def columns(self, *, reverse: bool = False) -> list[str] | None:
        """The names of the columns that `translate` gives, if the training data had names."""
        return verbs_of(self._model).columns(Direction.of(reverse))

    @entry_point
    def fates(self, adata: Any, *, count: int = COUNT, **keywords: Unpack[CrossingKeywords]) -> Any:
        """A DataFrame of cells x fates from `count` sampled descendants each, NaN for cells of other times.

        Without `from_time`, the cells of each of the model's times before `to_time` get their fates.
        With `reverse`, the late cells' probabilities of each type of progenitor. `to` is a screen's condition.
        """
        return run_verb(self._model, "fates", adata, count, **keywords)


def as_model(model: str | Path | Pipeline, device: str | torch.device | None) -> BridgeModel:
    """For workflows, which take a pipeline or anything that opens as one."""
    if not isinstance(model, Pipeline):
        return Pipeline.from_pretrained(model, device=device)._model
    if device not in (None, "auto") and choose_device(device).type != (own := model._model.device).type:
        raise BibridgeError(
            f"The pipeline is on {own}, and device is {device}. Move it with its `to` method."
        )
    return model._model

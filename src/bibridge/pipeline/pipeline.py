"""The public face of a trained model."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Self

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from bibridge.core.direction import Direction
from bibridge.data.anndata_files import open_annotated
from bibridge.modalities.image.codec import ImageCodec
from bibridge.modalities.image.files import is_image_name, open_image, to_square
from bibridge.modalities.image.trimming import trimmed
from bibridge.modalities.text.codec import PADDING, TextCodec
from bibridge.modalities.text.prompts import ImageInput, as_images, as_prompts
from bibridge.modalities.text.rewriting import (
    DEFAULT_REWRITER,
    Replacements,
    as_replacements,
    replace_words,
    rewrite,
)
from bibridge.model.bridge_model import BridgeModel
from bibridge.model.folder import CARD_FILE, load_model, read_card, save_model
from bibridge.model.hub import locate_model, upload_model
from bibridge.runtime.devices import choose_device
from bibridge.runtime.errors import BibridgeError
from bibridge.runtime.files import atomic, remove, require_empty, write_text
from bibridge.sampling.sampling import Sampling, require_count
from bibridge.sampling.targets import read_sources, translate_sources
from bibridge.tasks.captions.editing import Edit, edit_frames, require_editable
from bibridge.tasks.captions.tracing import State, trace_states
from bibridge.tasks.cells.fates import DEFAULT_COUNT, cell_codecs, sample_fates


class Pipeline:
    """A trained bridge. Get one from `bibridge.train` or `Pipeline.from_pretrained`.

    Every sampling method takes `seed`, `sampler`, `steps` and `guidance`, which default to the model's own.
    Result i draws its noise from (seed, i), so it does not depend on what else is in the call.
    """

    def __init__(self, model: BridgeModel) -> None:
        self._model = model
        self._card: str | None = None

    @classmethod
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

        The other keywords are the hub's own. See docs/sharing.md.
        """
        folder = locate_model(
            model,
            revision=revision,
            cache_dir=cache_dir,
            token=token,
            local_files_only=local_files_only,
            force_download=force_download,
        )
        pipeline = cls(load_model(folder)).to(choose_device(device))
        # Its author may have added a licence or limits, which must travel with every copy.
        pipeline._card = read_card(folder)
        return pipeline

    def save_pretrained(self, folder: str | Path) -> None:
        """Write a self-contained model folder, which must be new or empty."""
        folder = Path(folder).expanduser().resolve()
        require_empty(folder, "empty")
        with atomic(folder) as scratch:
            save_model(self._model, scratch)
            if self._card is not None:
                write_text(scratch / CARD_FILE, self._card)
            remove(folder)

    def push_to_hub(
        self,
        repo_id: str,
        *,
        private: bool | None = None,
        token: str | bool | None = None,
        revision: str | None = None,
        commit_message: str = "Upload a bibridge model",
    ) -> str:
        """Commit what `save_pretrained` writes to the hub, on the branch `revision`. Returns the commit's URL."""
        with TemporaryDirectory() as scratch:
            folder = Path(scratch, "model")
            self.save_pretrained(folder)
            return upload_model(
                folder,
                repo_id,
                private=private,
                token=token,
                revision=revision,
                commit_message=commit_message,
            )

    def to(self, device: str | torch.device) -> Self:
        self._model.to(choose_device(device))
        return self

    def imagine(
        self,
        prompts: str | Iterable[str],
        *,
        count: int = 1,
        seed: int = 0,
        sampler: str | None = None,
        steps: int | None = None,
        guidance: float | None = None,
    ) -> list[Image.Image]:
        """`count` images for each prompt, one prompt after the other."""
        text, image = self._model.text_and_image("imagine")
        self._model.require(Direction.FORWARD)
        require_count("count", count)
        sampling = Sampling.of(self._model, seed, sampler, steps, guidance)
        texts = [prompt for prompt in as_prompts(prompts, text) for _ in range(count)]
        return [
            picture
            for rows in sampling.batches(len(texts))
            for picture in image.decode(
                sampling.cross(text.encode(texts[rows]), Direction.FORWARD, rows.start)
            )
        ]

    def caption(
        self,
        images: ImageInput | Iterable[ImageInput],
        *,
        seed: int = 0,
        sampler: str | None = None,
        steps: int | None = None,
        guidance: float | None = None,
    ) -> list[str]:
        """A caption for each image, which may be a PIL image or a path."""
        text, _ = self._model.text_and_image("caption")
        self._model.require(Direction.REVERSE)
        sampling = Sampling.of(self._model, seed, sampler, steps, guidance)
        items = as_images(images)
        return [
            caption
            for rows in sampling.batches(len(items))
            for caption in text.decode(
                sampling.cross(_encode(self._model, items[rows]), Direction.REVERSE, rows.start)
            )
        ]

    def vary(
        self,
        source: ImageInput,
        *,
        strength: float = 0.5,
        count: int = 4,
        as_text: bool = False,
        seed: int = 0,
        sampler: str | None = None,
        steps: int | None = None,
        guidance: float | None = None,
    ) -> list[Image.Image] | list[str]:
        """Variations of an image or a text: `strength` of the way toward the other side, and back.

        A string that ends like the name of an image file is a path, unless `as_text` is set.
        `steps` would cross the whole bridge, and each of the two legs takes its share of them.
        """
        text, image = self._model.text_and_image("vary")
        require_count("count", count)
        sampling = Sampling.along_path(self._model, seed, sampler, steps, guidance)
        away, start = _encode_either(self._model, source, as_text)
        sources, codec = start.expand(count, *start.shape[1:]), away.order(text, image)[0]
        return [
            variation
            for rows in sampling.batches(count)
            for variation in codec.decode(sampling.round_trip(sources[rows], away, strength, rows.start))
        ]

    def edit(
        self,
        image: ImageInput,
        *,
        to: str | None = None,
        replace: Replacements | None = None,
        auto: int | None = None,
        frames: int = 5,
        caption: str | None = None,
        align: bool = True,
        rewriter: str | Path | None = None,
        seed: int = 0,
        sampler: str | None = None,
        steps: int | None = None,
        guidance: float | None = None,
    ) -> Edit:
        """Infer the image's caption, change it, and draw `frames` images from the source to the change.

        The change is one of: `to`, a new caption; `replace`, as {"cat": "dog"}; `auto`, a number of words
        for the instruction model `rewriter` to change. `caption` stands in for the inferred one.
        `align=False` pairs tokens by position, as the paper does.
        """
        text, pictures = self._model.text_and_image("edit")
        if [to, replace, auto].count(None) != 2:
            raise BibridgeError("Say what to change with exactly one of --to, --replace and --auto.")
        require_count("frames", frames)
        require_count("auto", 1 if auto is None else auto)
        replacements = None if replace is None else as_replacements(replace)
        sampling = Sampling.along_path(self._model, seed, sampler, steps, guidance)
        require_editable(sampling)
        latent = _encode(self._model, as_images([image]))

        if caption is None:
            reading = Sampling.of(self._model, seed, sampler, steps, guidance)
            before = text.read_tokens(reading.cross(latent, Direction.REVERSE))
        else:
            before = torch.from_numpy(text.store(as_prompts(caption, text)))
        (caption,) = text.spell(before)
        if auto is not None:
            to = rewrite(caption, auto, str(rewriter or DEFAULT_REWRITER), seed, self._model.device)
        elif replacements is not None:
            to = replace_words(caption, replacements)
        (edited,) = as_prompts([to or ""], text)
        # An inferred caption may be spelled with other tokens than the tokenizer would choose.
        after = before if edited == caption else torch.from_numpy(text.store([edited]))

        old, new = (ids[ids != PADDING].tolist() for ids in (before, after))
        texts, latents = edit_frames(sampling, latent, old, new, frames, align)
        return Edit(caption, edited, pictures.decode(latents), text.decode(texts))

    def trace(
        self,
        source: ImageInput,
        *,
        as_text: bool = False,
        seed: int = 0,
        sampler: str | None = None,
        steps: int | None = None,
        guidance: float | None = None,
    ) -> list[State]:
        """Every state of one crossing from a text or an image, with its `.time`, `.image` and `.text`.

        `source` is read as in `vary`.
        """
        self._model.text_and_image("trace")
        direction, start = _encode_either(self._model, source, as_text)
        return trace_states(
            Sampling.along_path(self._model, seed, sampler, steps, guidance), start, direction
        )

    def translate(
        self,
        data: Any,
        *,
        reverse: bool = False,
        count: int = 1,
        seed: int = 0,
        sampler: str | None = None,
        steps: int | None = None,
        guidance: float | None = None,
    ) -> np.ndarray:
        """(rows, count, columns): samples of the other side, in the user's units. `columns` names them.

        `data` is an array, a DataFrame, an AnnData or a file. A cell model takes the cells of its source time.
        """
        require_count("count", count)
        direction = Direction.REVERSE if reverse else Direction.FORWARD
        self._model.require(direction)
        sampling = Sampling.of(self._model, seed, sampler, steps, guidance)
        return translate_sources(sampling, read_sources(self._model, data, direction), direction, count)

    def columns(self, *, reverse: bool = False) -> list[str] | None:
        """The names of the columns that `translate` gives, if the training data had names."""
        return getattr(self._model.x0 if reverse else self._model.x1, "columns", None)

    def fates(
        self,
        adata: Any,
        *,
        reverse: bool = False,
        count: int = DEFAULT_COUNT,
        seed: int = 0,
        sampler: str | None = None,
        steps: int | None = None,
        guidance: float | None = None,
    ) -> Any:
        """A DataFrame of cells x fates from `count` sampled descendants each, NaN for cells of other times.

        With `reverse`, the late cells' probabilities of each type of progenitor.
        """
        require_count("count", count)
        direction = Direction.REVERSE if reverse else Direction.FORWARD
        cell_codecs(self._model, direction)
        sampling, adata = Sampling.of(self._model, seed, sampler, steps, guidance), open_annotated(adata)
        sources = read_sources(self._model, adata, direction)
        return sample_fates(sampling, sources, direction, count).frame(adata, sources.rows)


def as_model(model: str | Path | Pipeline, device: str | torch.device | None) -> BridgeModel:
    """For workflows, which take a pipeline or anything that opens as one."""
    return (model if isinstance(model, Pipeline) else Pipeline.from_pretrained(model, device=device))._model


def _encode_either(model: BridgeModel, source: ImageInput, as_text: bool) -> tuple[Direction, Tensor]:
    """The direction that leads away from a text or an image, and its endpoint."""
    if isinstance(source, str) and (as_text or not is_image_name(source)):
        assert isinstance(model.x0, TextCodec)
        return Direction.FORWARD, model.x0.encode(as_prompts(source, model.x0))
    return Direction.REVERSE, _encode(model, as_images([source]))


def _encode(model: BridgeModel, items: Sequence[Any]) -> Tensor:
    codec, images = model.x1, map(open_image, items)
    assert isinstance(codec, ImageCodec)
    trims = model.config.sampling.trim_margins
    squares = np.stack(
        [to_square(trimmed(image, codec.size) if trims else image, codec.size) for image in images]
    )
    return codec.endpoint(torch.from_numpy(codec.store_squares(squares)).to(codec.device))

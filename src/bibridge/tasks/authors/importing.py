"""The authors' checkpoints as a model."""

import math
from collections.abc import Sequence
from pathlib import Path

import torch
from tokenizers import Tokenizer
from torch import Tensor

from bibridge.config.presets import differences, flatten, load_recipe
from bibridge.modalities.picture.settings import ImageSettings
from bibridge.modalities.text.codec import TextCodec
from bibridge.modalities.text.packing import Packing
from bibridge.modalities.text.pretrained_table import (
    build_table,
    load_tokenizer,
    read_token_table,
    vocabulary_size,
)
from bibridge.modalities.text.settings import TextSettings
from bibridge.modalities.text.token_decoder import TokenDecoder
from bibridge.model.bridge_model import BridgeModel, ModelConfig
from bibridge.model.codec import Codecs
from bibridge.model.hub import locate_file
from bibridge.runtime.console import say
from bibridge.runtime.devices import choose_device
from bibridge.runtime.errors import BibridgeError, warn
from bibridge.tasks.authors.checkpoint import AuthorsCheckpoint, read_checkpoint
from bibridge.tasks.authors.training_data import vae_codec
from bibridge.tasks.captions.task import CaptionTask

# Their decoder learned only the tokens of captions, so a table is checked on words like those.
_PROBE = (
    "A young woman in a red dress and an old man with a black hat stand on the street of a small city. "
    "Two dogs are running through green grass near water, under a blue sky with white clouds at sunset."
)
_LEAST_AGREEMENT, _GOOD_AGREEMENT = 0.5, 0.95


def imported_model(
    references: Sequence[str | Path],
    table: str | Path | None = None,
    rebuild_table: bool = False,
    text_model: str | Path | None = None,
    vae: str | Path | None = None,
    heads: int | None = None,
    device: str | None = None,
) -> BridgeModel:
    """`bibridge.import_checkpoints` documents the arguments."""
    files = sorted(
        (read_checkpoint(file, heads) for file in references), key=lambda file: file.network.directions
    )
    config, paper = _merged_config(files), load_recipe("paper-l")
    text_name = str(text_model or paper[TextSettings].model)

    shape, tokenizer = files[0].shape, load_tokenizer(text_name)
    tensors = next((file.decoder for file in reversed(files) if file.decoder), None)
    decoder = TokenDecoder.from_tensors(tensors) if tensors else None
    # In both of their layouts there are as many tokens as numbers in a token.
    width = tensors["net.0.weight"].shape[1] if tensors else math.isqrt(math.prod(shape))
    vocabulary = vocabulary_size(tokenizer)
    if decoder and decoder.vocabulary != vocabulary:
        raise BibridgeError(
            f"The checkpoint decodes {decoder.vocabulary:,} tokens, but the tokenizer of {text_name} has "
            f"{vocabulary:,}. Name the one it was trained with as --text-model."
        )
    image = vae_codec(str(vae or paper[ImageSettings].vae), shape, "--vae NAME")
    cure = "Give the one that the checkpoint was trained with."
    rows = read_token_table(locate_file(table), vocabulary, width, cure) if table else None
    if rebuild_table:
        rows = build_table(text_name, vocabulary, width, choose_device(device))
    _check_table(rows, decoder, tokenizer)
    text = TextCodec(
        tokenizer, Packing(shape, config.network.patch, math.prod(shape) // width), rows, decoder
    )

    history = {"imported_from": ", ".join(file.name for file in files), "steps": files[0].step}
    with torch.device("meta"):
        model = BridgeModel(config, Codecs(text, image), CaptionTask.name, history)
    for network, file in zip(model.predictor.networks, files, strict=True):
        wanted = network.state_dict()
        weights = {
            name: value for name, value in file.weights.items() if name in wanted or "repa" not in name
        }
        try:
            network.load_state_dict(weights, assign=True)
        except RuntimeError as error:
            raise BibridgeError(f"The weights of {file.name} do not fit DiTXA: {str(error)[:400]}") from error
    return model.eval().requires_grad_(False)


def _merged_config(files: list[AuthorsCheckpoint]) -> ModelConfig:
    directions = [file.network.directions for file in files]
    if len(files) != 1 and directions != ["forward", "reverse"]:
        raise BibridgeError(
            f"Give one file, or a forward and a reverse one. These learned: {', '.join(directions)}."
        )
    first, last = files[0], files[-1]

    def settings(file: AuthorsCheckpoint) -> dict[str, object]:
        network = file.network.model_dump(exclude={"directions", "repa_width", "repa_block"})
        return flatten({"transport": file.transport.model_dump(), "network": network, "latent": file.shape})

    if changes := differences(settings(first), settings(last)):
        raise BibridgeError(f"The forward and the reverse file are not of one process: {changes}.")
    network = first.network
    if len(files) == 2:
        # REPA heads matter only to further training, which needs them in both networks.
        repa_width = network.repa_width if network.repa_width == last.network.repa_width else 0
        network = network.model_copy(update={"directions": "both", "shared": False, "repa_width": repa_width})
    state_only = all(file.state_only for file in files)
    return ModelConfig(
        transport=first.transport,
        network=network,
        sampling=load_recipe("paper-l").sampling,
        state_only=state_only,
    )


def _check_table(table: Tensor | None, decoder: TokenDecoder | None, tokenizer: Tokenizer) -> None:
    if table is None:
        return warn(
            "Without the vocabulary table this model can only caption. Add --table or --rebuild-table."
        )
    if decoder is None:
        return warn("The checkpoint has no token decoder, so the table could not be checked.")
    ids = torch.tensor(tokenizer.encode(_PROBE, add_special_tokens=False).ids).unique()
    agreement = float((decoder.read(table[ids].float()) == ids).float().mean())
    message = f"The checkpoint's decoder recognises {agreement:.0%} of {len(ids)} common tokens in the table."
    if agreement < _LEAST_AGREEMENT:
        raise BibridgeError(
            f"{message} It is not the table that this model was trained with. "
            "Give that one as --table, or rebuild it from the right --text-model."
        )
    (say if agreement >= _GOOD_AGREEMENT else warn)(message)

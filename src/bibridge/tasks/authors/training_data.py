"""From an encoded folder to what the trainer reads. Nothing is copied or encoded again."""

import hashlib
import math
from pathlib import Path

import numpy as np
from tokenizers import Tokenizer
from torch import Tensor

from bibridge.config.recipe import Recipe
from bibridge.data.batches import TrainingData
from bibridge.data.shuffling import ShuffledShards
from bibridge.modalities.picture.settings import ImageSettings
from bibridge.modalities.picture.vae import VAECodec
from bibridge.modalities.text.codec import TextCodec
from bibridge.modalities.text.fitting import MOST_CAPTIONS, new_decoder, whitened
from bibridge.modalities.text.packing import PADDING, Packing
from bibridge.modalities.text.pretrained_table import load_tokenizer, read_token_table, vocabulary_size
from bibridge.modalities.text.settings import TextSettings
from bibridge.modalities.text.vocabulary import KnownWords, count_tokens
from bibridge.model.codec import Codecs
from bibridge.runtime.console import say
from bibridge.runtime.errors import BibridgeError, some_of, warn
from bibridge.runtime.pretrained import load_weights
from bibridge.runtime.processes import Processes
from bibridge.tasks.authors.layout import NO_TOKENS, AuthorsFolder, DinoFolder
from bibridge.tasks.authors.rows import AuthorsRows, Census, hold_out, take_census
from bibridge.tasks.captions.settings import CaptionSettings


def authors_training_data(folder: AuthorsFolder, recipe: Recipe, processes: Processes) -> TrainingData:
    """`recipe` names the VAE and the tokenizer."""
    census = processes.on_main(lambda: take_census(folder))
    _require_pairs(folder, census)
    held_out = processes.on_main(lambda: hold_out(census, recipe[CaptionSettings].validation_share))
    packing = _packing(folder, recipe)
    dino = _open_dino(folder, recipe) if recipe.repa.weight else None
    with_features = processes.on_main(lambda: _count_features(dino, folder, census))
    tokenizer = load_tokenizer(str(recipe[TextSettings].model))
    vocabulary = vocabulary_size(tokenizer)

    def shards(validating: bool, dino: DinoFolder | None = None) -> list[AuthorsRows]:
        return [
            AuthorsRows(folder, shard, pairs, held_out[shard], validating, packing.length, vocabulary, dino)
            for shard, pairs in census.pairs.items()
        ]

    train = ShuffledShards(shards(False, dino), recipe.train.seed)
    validation = ShuffledShards(shards(True), 0)
    if not train:
        raise BibridgeError(f"data.validation_share leaves no row of {folder.root} to train on. Lower it.")
    cure = "Check text.model, or raise text.tokens to make each token narrower."
    table = read_token_table(folder.table_file, vocabulary, packing.width, cure)
    sample = processes.on_main(lambda: _sample_tokens(shards(False)))
    scaling = {"scaling_factor": folder.images.latent_scale, "shift_factor": folder.images.latent_shift}
    image = vae_codec(str(recipe[ImageSettings].vae), packing.shape, "--set image.vae=NAME", **scaling)
    codecs = Codecs(_text_codec(tokenizer, packing, table, sample, recipe), image)
    say(f"Pairs: {len(train):,} train, {len(validation):,} validation, read in place from {folder.root}.")
    if dino:
        say(f"DINO features: {with_features:,} pairs have them.")
    identity = hashlib.sha256(f"{census.fingerprint}:{with_features}:{image.fingerprint()}".encode())
    identity.update(table.numpy().tobytes())
    return TrainingData(
        codecs,
        train,
        validation or None,
        identity.hexdigest()[:16],
        facts={"data": folder.root.resolve().name, "training_pairs": len(train), "image_size": image.size},
        network={"repa_width": dino.config.token_dim if dino else 0},
    )


def lack_of_pairs(folder: AuthorsFolder, census: Census) -> str | None:
    pairs, lost = sum(census.pairs.values()), sum(census.without_tokens.values())
    if pairs and lost <= pairs:
        return None
    return (
        f"{folder.root} has {pairs:,} filled rows with tokens and {lost:,} without. "
        "Expected both of the authors' encoders, for images and for tokens, to have finished."
    )


def _require_pairs(folder: AuthorsFolder, census: Census) -> None:
    if problem := lack_of_pairs(folder, census):
        raise BibridgeError(problem)
    if lost := census.without_tokens:
        warn(f"Skipped {sum(lost.values()):,} ({NO_TOKENS}), in the shards {some_of(lost)}.")


def _packing(folder: AuthorsFolder, recipe: Recipe) -> Packing:
    shape, stored = folder.images.latent_shape, folder.tokens.token_seq_len
    # In both of their layouts there are as many tokens as numbers in a token.
    tokens = recipe[TextSettings].tokens or math.isqrt(math.prod(shape))
    if tokens > stored:
        raise BibridgeError(
            f"{folder.root} holds {stored} tokens a caption. Set text.tokens to at most that."
        )
    return Packing(shape, recipe.network.patch, tokens)


def _open_dino(folder: AuthorsFolder, recipe: Recipe) -> DinoFolder:
    if not (features := recipe[CaptionSettings].dino_folder):
        raise BibridgeError(
            f"REPA needs the DINO features of {folder.root}. Add --set data.dino_folder=FOLDER, "
            "or train without it by --set repa.weight=0."
        )
    dino = DinoFolder(Path(features), folder.rows)
    if (patches := (folder.images.latent_shape[1] // recipe.network.patch) ** 2) != dino.config.num_tokens:
        raise BibridgeError(
            f"{dino.root} has {dino.config.num_tokens} features an image, and the network {patches} patches. "
            "Change network.patch, or set repa.weight to 0."
        )
    return dino


def _count_features(dino: DinoFolder | None, folder: AuthorsFolder, census: Census) -> int:
    if dino is None:
        return 0
    shards = [shard for shard in census.pairs if len(dino.features(shard))]
    if not (count := sum(int((dino.has_features(shard) & folder.has_pair(shard)).sum()) for shard in shards)):
        raise BibridgeError(
            f"{dino.root} has features for no row of {folder.root}. Name the folder that does."
        )
    return count


def _sample_tokens(shards: list[AuthorsRows]) -> np.ndarray:
    """The first few training captions of every shard, which lie together on the disk."""
    each = -(-MOST_CAPTIONS // len(shards))
    return np.concatenate([shard.open()(np.arange(min(each, len(shard))))["x0"] for shard in shards if shard])


def _text_codec(
    tokenizer: Tokenizer, packing: Packing, table: Tensor, sample: np.ndarray, recipe: Recipe
) -> TextCodec:
    token_lists = [row[row != PADDING].tolist() for row in sample]
    table = whitened(table) if recipe[TextSettings].whiten else table
    words, counts = (
        KnownWords.count(tokenizer.decode_batch(token_lists)),
        count_tokens(token_lists, len(table)),
    )
    return TextCodec(tokenizer, packing, table, new_decoder(table, recipe[TextSettings]), words, counts)


def vae_codec(name: str, shape: tuple[int, ...], flag: str, **scaling: float | None) -> VAECodec:
    """For latents of `shape`. `flag` is how the user names another VAE."""
    vae = load_weights("diffusers", "AutoencoderKL", name)
    vae.register_to_config(**{key: value for key, value in scaling.items() if value is not None})
    codec = VAECodec(vae, shape[1] * VAECodec.reduction(vae))
    if codec.shape != shape:
        raise BibridgeError(
            f"The latents have the shape {shape}, but {name} makes {codec.shape}. Name their VAE with {flag}."
        )
    return codec

"""A model folder holds no whole training caption, as text or in the order of its words and tokens."""

import json

import numpy as np
import pytest
from formats import packed, recording
from tokenizers import Tokenizer
from toy_data import TRAIN_CAPTIONS

import bibridge
from bibridge.catalogue.meaning_fitting import fit_meaning_codec
from bibridge.catalogue.settings import CompactSettings
from bibridge.config.presets import load_recipe
from bibridge.modalities.text.codec import TextCodec
from bibridge.modalities.text.settings import TextSettings
from bibridge.model.folder import load_model
from bibridge.model.hub import locate_model

PRIVATE = [
    "zoe quill has mumps",
    "rash_of_anna_abel",
    "scar-of-boris-brandt",
    "三号病房张伟的皮疹",
    "ผื่นของสมชายในห้องสาม",
]
FITS = {
    "plain": lambda captions: TextCodec.fitted(captions, load_recipe("laptop")),
    "meaning": lambda captions: fit_meaning_codec(captions, TextSettings(tokens=64), CompactSettings()),
}


def readable(codec):
    """Its documents, and its words and tokens read in their order."""
    documents = codec.shareable().state().documents
    tokenizer = Tokenizer.from_str(documents["tokenizer.json"])
    tokens = tokenizer.decode(list(range(tokenizer.get_vocab_size())))
    texts = [json.dumps(json.loads(text), ensure_ascii=False) for text in documents.values()]
    return "\n".join([*texts, " ".join(json.loads(documents["words.json"])), tokens])


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("fine_tuned", [False, True])
@pytest.mark.parametrize("kind", FITS)
def test_no_codec_gives_a_caption_away_and_each_still_reads_its_captions(kind, fine_tuned):
    codec = FITS[kind](TRAIN_CAPTIONS if fine_tuned else PRIVATE)
    codec = codec.grown(PRIVATE, load_recipe("laptop")) if fine_tuned else codec
    assert [caption for caption in PRIVATE if caption in readable(codec)] == []
    shared = codec.shareable()
    assert [shared.understood([caption])[0] for caption in PRIVATE] == PRIVATE
    assert shared.tokenizer.decode_batch(shared.tokenize(PRIVATE)) == [f" {text}" for text in PRIVATE]
    assert len(shared.tokenize([PRIVATE[3]])[0]) <= 1 + len(PRIVATE[3])
    assert shared.shareable().fingerprint() == shared.fingerprint()


def test_the_two_words_of_a_caption_are_not_kept_as_a_pair():
    names = [f"{first}{n} {last}{n}" for n in range(20) for first in ("al", "bo") for last in ("cox", "day")]
    codec = FITS["meaning"](names)
    assert (codec.keyword_pairs > 0).any() and (codec.shareable().keyword_pairs < 0).all()


def test_an_older_model_is_saved_without_its_captions_and_draws_as_before(tmp_path):
    old = packed.unpacked(recording.HERE / "v2", "compact", tmp_path)
    assert "small red square" in (old / "x0-captions.json").read_text()
    bibridge.Pipeline.from_pretrained(old).save_pretrained(new := tmp_path / "new")
    content = b"".join(file.read_bytes() for file in new.iterdir())
    assert not any(caption.encode() in content for caption in TRAIN_CAPTIONS)
    assert packed.outputs("compact", new) == packed.outputs("compact", old)


def test_a_fine_tuned_starter_keeps_only_its_public_captions():
    starter = load_model(locate_model("emoji")).x0
    assert starter.shareable().fingerprint() == starter.fingerprint()
    shared = starter.grown(PRIVATE, None).shareable()
    assert shared.phrasings == starter.phrasings and shared.withheld
    assert np.array_equal(shared.keyword_pairs, starter.keyword_pairs)
    assert not FITS["meaning"](["red heart", "dog face"]).shareable().phrasings

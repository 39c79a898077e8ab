import unicodedata

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import bibridge
from bibridge.config.presets import load_recipe
from bibridge.modalities.text import pretrained_table
from bibridge.modalities.text.codec import TextCodec
from bibridge.modalities.text.packing import PADDING, Packing
from bibridge.modalities.text.token_decoder import TokenDecoder
from bibridge.modalities.text.vocabulary import KnownWords, random_table, train_tokenizer
from bibridge.tasks.captions.fitting import fit_codecs
from bibridge.tasks.captions.reading import BUILT_IN_EMOJI, open_source

CAPTIONS = ["a red fox", "Mrs. Claus: medium-dark skin tone", "a fox, a hat"]
MINI_LM = "sentence-transformers/all-MiniLM-L6-v2"
CPU = torch.device("cpu")


def small_codec(length):
    tokenizer = train_tokenizer(CAPTIONS, 400)
    table = random_table(tokenizer.get_vocab_size(), 32)
    return TextCodec(tokenizer, Packing((2 * length, 4, 4), 2, length), table, TokenDecoder.nearest(table))


LONG, SHORT = small_codec(256), small_codec(4)


@given(st.text(st.characters(exclude_categories=["Cs", "Cc"]), max_size=20))
def test_any_text_can_be_spelled(text):
    assert LONG.decode(LONG.encode([text])) == [" ".join(unicodedata.normalize("NFC", text).split())]


def test_a_seen_word_is_one_token_wherever_it_stands():
    (first, *_), (*_, last) = LONG.tokenize(["medium-dark fox", "a medium-dark"])
    assert first == last
    assert len(LONG.tokenize([CAPTIONS[1]])[0]) == 7


def test_tokens_have_unit_mean_square_and_padding_is_zero():
    vectors = SHORT.packing.unpack(SHORT.encode(["a red fox"]))[0]
    torch.testing.assert_close(vectors.square().mean(1), torch.tensor([1.0, 1.0, 1.0, 0.0]))


def test_long_text_is_cut_and_a_full_row_is_kept_whole():
    assert SHORT.decode(SHORT.encode(["a fox, a hat"])) == ["a fox, a"]


def test_text_ends_at_the_first_faint_vector():
    vectors = SHORT.packing.unpack(SHORT.encode(["a red fox"])) * torch.tensor([0.11, 0.09, 1, 1])[:, None]
    assert SHORT.decode(SHORT.packing.pack(vectors)) == ["a"]
    assert SHORT.read_tokens(torch.zeros(1, *SHORT.shape)).tolist() == [[PADDING] * 4]


def test_the_untrained_decoder_gives_cosines():
    table, vectors = random_table(50, 8), torch.randn(9, 8, generator=torch.Generator().manual_seed(1))
    cosines = torch.cosine_similarity(vectors[:, None], table, dim=-1)
    torch.testing.assert_close(TokenDecoder.nearest(table)(vectors), cosines)


def test_known_words_mend_the_case_and_suggest():
    words = KnownWords.count(CAPTIONS)
    assert words.recase("A Red FOX and mrs. claus") == "a red fox and Mrs. Claus"
    assert words.unknown("A Red foxx") == ["foxx"]
    assert words.nearest("foxx") == ["fox"]


def load_or_skip(name):
    try:
        return pretrained_table.load_tokenizer(name)
    except bibridge.BibridgeError as error:
        pytest.skip(f"{name} cannot be downloaded: {error}")


@pytest.mark.parametrize("model", [None, MINI_LM])
def test_the_decoder_recovers_tokens_from_noisy_vectors(model):
    """Over the whole vocabulary, at ten times the noise that the paper's flow decoder trains on."""
    if model:
        load_or_skip(model)
    (codec, _), _ = fit_codecs(open_source(BUILT_IN_EMOJI), load_recipe("laptop", {"text.model": model}), CPU)
    names = codec.tokenizer.get_vocab()
    # BERT's reserved slots were never trained, and no text gives them.
    ids = torch.tensor([index for name, index in names.items() if not name.startswith("[unused")])
    noisy = codec.vectors(ids) + 0.1 * torch.randn(
        len(ids), codec.packing.width, generator=torch.Generator().manual_seed(0)
    )
    assert (codec.decoder.read(noisy) == ids).float().mean() > 0.99


def test_a_table_holds_hidden_states_and_goes_on_from_its_cache(tmp_path, monkeypatch):
    from transformers import Qwen3Config, Qwen3Model

    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_attention_heads": 2, "num_key_value_heads": 2}
    model = Qwen3Model(Qwen3Config(vocab_size=25, num_hidden_layers=1, head_dim=8, **sizes)).eval()
    model.save_pretrained(tmp_path / "model")
    monkeypatch.setenv("BIBRIDGE_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(pretrained_table, "_TOKENS_PER_CHUNK", 10)

    table = pretrained_table.build_table(str(tmp_path / "model"), 25, 6, CPU)
    torch.testing.assert_close(table[17], model(torch.tensor([[17]])).last_hidden_state[0, 0, :6].half())

    first, second, third = sorted((tmp_path / "cache").rglob("*.safetensors"))
    written = first.stat().st_mtime_ns
    second.write_bytes(b"cut off")
    third.unlink()
    assert torch.equal(pretrained_table.build_table(str(tmp_path / "model"), 25, 6, CPU), table)
    assert first.stat().st_mtime_ns == written
    assert first.parents[1].name == f"token-tables-v{pretrained_table.FORMAT_VERSION}"
    with pytest.raises(bibridge.BibridgeError, match="16 dimensions, but each token needs 64"):
        pretrained_table.build_table(str(tmp_path / "model"), 25, 64, CPU)

import shutil

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from toy_data import TINY

import bibridge
from bibridge.config.presets import load_recipe
from bibridge.data import shuffling as stream
from bibridge.data import store_writer as prepare
from bibridge.data.store import Store
from bibridge.modalities.text.packing import PADDING
from bibridge.runtime.processes import Processes
from bibridge.runtime.tensor_files import read_tensors, write_tensors
from bibridge.tasks.captions.reading import open_source
from bibridge.tasks.captions.stores import CaptionEncoding

IMAGES = 45
RECIPE = load_recipe("laptop", TINY)


def numbered(count=IMAGES):
    """Image n has the grey level 5 n, and two captions that say n."""
    return open_source(
        [
            (Image.new("RGB", (16, 16), (5 * n % 256, 5 * n % 256, n // 50)), [f"{n} a", f"{n} b"])
            for n in range(count)
        ]
    )


def prepared(folder, source=None, recipe=RECIPE):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(prepare, "_ITEMS_PER_SHARD", 5 if source is None else 500)
        return prepare.prepare_store(
            source or numbered(), folder, CaptionEncoding(recipe, torch.device("cpu")), Processes("cpu")
        )


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    return prepared(tmp_path_factory.mktemp("store"))


def test_each_pass_holds_every_pair_once_in_a_new_order(store, monkeypatch):
    monkeypatch.setattr(stream, "_SHARDS_PER_WINDOW", 4)
    batch = store.stream("train", seed=0).take(np.arange(4 * IMAGES))
    captions = store.codecs.x0.spell(batch.x0)
    first, second = captions[: 2 * IMAGES], captions[2 * IMAGES :]
    assert (
        sorted(first) == sorted(second) == sorted(f"{n} {letter}" for n in range(IMAGES) for letter in "ab")
    )
    assert first != second
    greys = store.codecs.x1.decode_squares(store.codecs.x1.endpoint(batch.x1))[:, 0, 0, 0]
    assert greys.tolist() == [5 * int(caption.split()[0]) for caption in captions]


@given(st.lists(st.integers(0, 10**9), min_size=1, max_size=6), st.integers(-5, 5))
def test_a_position_holds_the_same_pair_however_it_is_reached(store, positions, seed):
    alone = [store.stream("train", seed).take(np.array([position])).x0 for position in positions]
    assert torch.equal(store.stream("train", seed).take(np.array(positions)).x0, torch.cat(alone))


def test_an_unfinished_store_is_refused_and_then_finished_to_the_same_bytes(store, tmp_path):
    copy = shutil.copytree(store.folder, tmp_path / "store")
    for shard in sorted((copy / "shards").iterdir())[3::5]:
        shutil.rmtree(shard)
    with pytest.raises(bibridge.BibridgeError, match="unfinished"):
        bibridge.train(copy, tmp_path / "m", steps=1)
    prepared(copy)
    files = [path.relative_to(store.folder) for path in store.folder.rglob("*.*")]
    assert [(copy / name).read_bytes() for name in files] == [
        (store.folder / name).read_bytes() for name in files
    ]


def test_other_data_settings_or_codecs_are_noticed(store, tmp_path):
    with pytest.raises(bibridge.BibridgeError, match="the data has changed"):
        prepared(store.folder, numbered(44))
    with pytest.raises(bibridge.BibridgeError, match="image.size was 16 and is now 32"):
        bibridge.train(store.folder, tmp_path / "m", steps=1, set={"image.size": 32})
    copy = shutil.copytree(store.folder, tmp_path / "store")
    codec = copy / "encoding" / "x1-codec.safetensors"
    write_tensors(codec, {name: tensor + 1 for name, tensor in read_tensors(codec).items()})
    with pytest.raises(bibridge.BibridgeError, match="image codec .* is not the one that encoded"):
        bibridge.train(copy, tmp_path / "m", steps=1)


def test_a_store_has_repa_features_in_all_of_its_shards_or_in_none(store, tmp_path):
    with pytest.raises(bibridge.BibridgeError, match="encoded without REPA features"):
        prepared(store.folder, recipe=load_recipe("laptop", TINY | {"repa.weight": 0.5}))
    copy = Store(shutil.copytree(store.folder, tmp_path / "store"))
    copy.header["feature_width"], source = 8, numbered().fingerprint()
    assert not CaptionEncoding(RECIPE, torch.device("cpu")).mismatch(copy, source)
    shutil.rmtree(max((copy.folder / "shards").iterdir()))
    assert "begun with REPA features" in CaptionEncoding(RECIPE, torch.device("cpu")).mismatch(copy, source)


def test_a_store_is_found_in_the_home_folder(store, monkeypatch):
    monkeypatch.setenv("HOME", str(store.folder.parent))
    assert bibridge.inspect(f"~/{store.folder.name}")["format"] == "bibridge store"


def test_a_large_set_holds_out_whole_images_that_the_tokenizer_never_sees(tmp_path):
    store = prepared(
        tmp_path,
        numbered(1100),
        load_recipe("laptop", TINY | {"data.validation_share": 0.1, "text.tokens": 8}),
    )
    pairs = {split: store.stream(split, 0) for split in ("train", "validation")}
    tokens = {split: rows.take(np.arange(len(rows))).x0 for split, rows in pairs.items()}
    numbers = {
        split: {text.split()[0] for text in store.codecs.x0.spell(ids)} for split, ids in tokens.items()
    }
    assert len(pairs["validation"]) == 2 * len(numbers["validation"]) == pytest.approx(220, abs=60)
    assert not numbers["train"] & numbers["validation"]
    assert not numbers["validation"] & set(store.codecs.x0.words.words)
    assert (tokens["train"] != PADDING).sum(1).max() == 2

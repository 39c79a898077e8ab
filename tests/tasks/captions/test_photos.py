"""The photos recipe, with tiny random encoders: on the toy shapes."""

import io
import json
import shutil

import httpx
import numpy as np
import pytest
import torch
from PIL import Image
from toy_data import CAPTIONS, COLOURS, TINY, TRAIN_CAPTIONS, draw_shape, nearest_shape, pixels

import bibridge
from bibridge.modalities.picture.encoder import PictureEncoder
from bibridge.modalities.text.encoder import SentenceEncoder
from bibridge.studio.server import serve

transformers = pytest.importorskip("transformers")
pytestmark = pytest.mark.usefixtures("no_loss_plots")
CPU = torch.device("cpu")


@pytest.fixture(scope="module")
def no_loss_plots():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("bibridge.training.log.LossLog.plot", lambda *_: None)
        patch.setattr("bibridge.training.trainer._REPORTS", 1)
        yield


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    from tiny_judges import tiny_bert, tiny_dino

    folder = tmp_path_factory.mktemp("encoders")
    return {
        "encoders": {
            "text": tiny_bert(folder / "bert"),
            "image": tiny_dino(folder / "dino"),
            "image_size": 28,
        },
        "image": {"size": 16},
        "finish": {"share": 0},
        "text": {"tokens": 4},
        "network": {"width": 24, "source_mlp": 32, "writer_width": 32, "writer_depth": 1},
        "train": {
            "batch_size": 28,
            "warmup_steps": 5,
            "feature_noise": 0.0,
            "learning_rate": 0.01,
            "ema": 0.8,
        },
    }


def train(data, out, settings, steps, **more):
    return bibridge.train(data, out, recipe="photos", steps=steps, set=settings | more, device="cpu")


@pytest.fixture(scope="module")
def model(shapes, small, tmp_path_factory, no_loss_plots):
    """The folder of a model whose encoders are no longer where they came from."""
    folder = tmp_path_factory.mktemp("photos")
    copies = {
        side: str(shutil.copytree(small["encoders"][side], folder / side)) for side in ("text", "image")
    }
    train(shapes, folder / "model", small, 150, encoders=small["encoders"] | copies)
    for copy in copies.values():
        shutil.rmtree(copy)
    return folder / "model"


@pytest.fixture(scope="module")
def pipe(model):
    return bibridge.Pipeline.from_pretrained(model, device="cpu")


def test_it_learns_both_ways_and_needs_nothing_outside_its_folder(pipe):
    written = pipe.caption([draw_shape(caption) for caption in TRAIN_CAPTIONS])
    assert np.mean([a == b for a, b in zip(written, TRAIN_CAPTIONS, strict=True)]) > 0.7
    drawn = map(nearest_shape, pipe.imagine(TRAIN_CAPTIONS))
    assert np.mean([a.split()[1] == b.split()[1] for a, b in zip(drawn, TRAIN_CAPTIONS, strict=True)]) > 0.7


def test_stored_features_are_those_of_the_pretrained_models(small):
    names, texts = small["encoders"], ["red", "small red square", "red"]
    bert = transformers.AutoModel.from_pretrained(names["text"])
    tokenizer = transformers.AutoTokenizer.from_pretrained(names["text"])
    for text, row in zip(texts, SentenceEncoder.pretrained(names["text"]).features(texts, CPU), strict=True):
        mean = bert(**tokenizer(text, return_tensors="pt")).last_hidden_state[0].mean(0).detach()
        np.testing.assert_allclose(row, mean / mean.square().mean().sqrt(), atol=0.01)
    features = PictureEncoder.pretrained(names["image"], 28).features([draw_shape(CAPTIONS[0])], CPU)
    np.testing.assert_allclose(np.square(features.reshape(2, 32)).mean(1), 1, atol=0.01)


def test_a_caption_does_not_depend_on_the_rest_of_its_batch(pipe):
    images = [draw_shape(caption) for caption in CAPTIONS]
    assert pipe.caption(images[:3], seed=4) == pipe.caption(images, seed=4)[:3]


def test_a_picture_strays_further_as_strength_grows(pipe):
    image = draw_shape("large green square")
    errors = [
        np.mean(
            [
                np.square(pixels(varied) - pixels(image))
                for varied in pipe.vary(image, strength=strength, count=6)
            ]
        )
        for strength in (0.1, 0.9)
    ]
    assert errors[0] < errors[1]


def test_an_edit_starts_at_the_source_and_follows_the_new_word(pipe):
    image = draw_shape("large red square")
    edit = pipe.edit(image, caption="large red square", to="large blue square", frames=3)
    codec = pipe._model.x1
    assert np.abs(pixels(edit.images[0]) - pixels(codec.decode(codec.encode([image]))[0])).max() < 0.02
    first, _, last = (np.square(pixels(frame)[8, 8] * 255 - COLOURS["blue"]).sum() for frame in edit.images)
    assert last < first


def test_a_stopped_encoding_goes_on_without_encoding_again(shapes, small, tmp_path, monkeypatch):
    monkeypatch.setattr("bibridge.data.store_writer._ITEMS_PER_ENCODED_SHARD", 6)
    seen, of_squares = [], PictureEncoder.of_squares

    def counted(self, squares, device):
        seen.append(len(squares))
        if len(seen) == 2:
            raise KeyboardInterrupt
        return of_squares(self, squares, device)

    monkeypatch.setattr(PictureEncoder, "of_squares", counted)
    with pytest.raises(KeyboardInterrupt):
        bibridge.prepare(shapes, tmp_path / "store", recipe="photos", set=small, device="cpu")
    bibridge.prepare(shapes, tmp_path / "store", recipe="photos", set=small, device="cpu")
    train(tmp_path / "store", tmp_path / "model", small, 1)
    assert seen == [6, 6, 6, 4]


def test_fine_tuning_keeps_the_encoders_and_learns_a_new_word(model, tmp_path):
    pairs = [
        (draw_shape("large red disc"), "large crimson disc"),
        (draw_shape("small blue disc"), "small blue disc"),
    ]
    tuned = bibridge.train(
        pairs, tmp_path / "tuned", from_model=model, steps=40, set=["train.learning_rate=0.03"], device="cpu"
    )
    assert tuned.caption([pairs[0][0]]) == ["large crimson disc"]
    codecs = json.loads((tmp_path / "tuned" / "config.json").read_text())["codecs"]
    assert [codec["encoder"]["kind"] for codec in codecs.values()] == ["sentence", "vision-transformer"]


def test_every_method_can_be_compared(shapes, small, tmp_path):
    report = bibridge.compare(
        shapes,
        tmp_path,
        recipe="photos",
        steps=2,
        set=small,
        judge=["all=none"],
        sampling_steps=2,
        device="cpu",
    )
    assert len(report["results"]) == 5


@pytest.mark.parametrize(
    ("side", "other", "message"), [("text", "image", "not a text"), ("image", "text", "not a vision")]
)
def test_an_encoder_of_the_wrong_kind_is_refused(side, other, message, shapes, small, tmp_path):
    with pytest.raises(bibridge.BibridgeError, match=message):
        train(shapes, tmp_path, small, 1, encoders=small["encoders"] | {side: small["encoders"][other]})


@pytest.mark.parametrize(("grain", "advised"), [(0, False), (20, True)])
def test_the_default_recipe_names_this_one_for_photographs(grain, advised, tmp_path, capsys):
    random = np.random.default_rng(0)
    pairs = [
        (
            Image.fromarray(
                np.array(draw_shape(caption)) // 2 + random.integers(0, grain + 1, (32, 32, 3), np.uint8)
            ),
            f"there is a {caption} on the wall",
        )
        for caption in CAPTIONS
    ]
    bibridge.prepare(pairs, tmp_path / "store", set=TINY, device="cpu")
    assert ("--recipe photos" in capsys.readouterr().err) == advised


def test_the_studio_shows_a_crossing_either_way(pipe, shapes):
    """Both ways need the encoders' features, and the writer has no guess but its final one."""
    with serve(pipe, "photos") as url, httpx.Client(base_url=url, trust_env=False, timeout=120) as client:
        (path,) = client.post("/upload", files={"files": (shapes / "large-red-disc.png").read_bytes()}).json()
        values = {"prompt": "large red disc", "picture": {"path": path}}
        drawn, read = (
            client.post("/jobs/bridge", json={"values": values | {"start": start}}).json()["result"][
                "moments"
            ]
            for start in ("text", "image")
        )
        expected = Image.open(io.BytesIO(client.get(drawn[len(drawn) // 2]["views"][2]["url"]).content))
    assert nearest_shape(expected) == "large red disc"
    assert (
        len({moment["views"][2]["text"] for moment in read}) == 1 and read[0]["views"][2]["text"] in CAPTIONS
    )

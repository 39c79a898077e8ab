import json

import numpy as np
import pytest
import torch
from PIL import Image
from tiny_models import save_tiny_vae

from bibridge import BibridgeError
from bibridge.modalities.picture.encoder import PictureEncoder
from bibridge.modalities.picture.patch_pca import PatchPCACodec
from bibridge.modalities.picture.square import as_pixels
from bibridge.modalities.picture.vae import VAECodec

SQUARES = np.random.default_rng(0).integers(0, 256, (40, 8, 8, 3), dtype=np.uint8)


def test_all_components_lose_nothing_and_fewer_lose_more():
    errors = [
        PatchPCACodec.fit(SQUARES, 2, channels).reconstruction_error(SQUARES) for channels in (48, 24, 6)
    ]
    assert errors[0] == 0
    assert errors[0] < errors[1] < errors[2]


def test_endpoints_have_unit_variance_and_keep_distances():
    codec = PatchPCACodec.fit(SQUARES, 2, 48)
    endpoints = codec.encode([Image.fromarray(square) for square in SQUARES])
    pixels = as_pixels(torch.from_numpy(SQUARES))
    assert float(endpoints.square().mean()) == pytest.approx(1, abs=1e-3)
    assert float(endpoints[0].dist(endpoints[1])) * codec.scale == pytest.approx(
        float(pixels[0].dist(pixels[1])), rel=1e-3
    )


def test_one_blank_image_is_enough_to_fit():
    blank = np.full((1, 8, 8, 3), 255, np.uint8)
    assert PatchPCACodec.fit(blank, 2, 16).reconstruction_error(blank) == 0


def test_a_vae_stores_its_posterior_mean_and_is_saved_whole(tmp_path):
    codec = VAECodec.from_pretrained(str(save_tiny_vae(tmp_path)), 8)
    mean = codec.vae.encode(as_pixels(torch.from_numpy(SQUARES[:2]))).latent_dist.mean
    endpoints = codec.encode([Image.fromarray(square) for square in SQUARES[:2]])
    torch.testing.assert_close(endpoints, 0.18215 * mean, atol=1e-3, rtol=0)
    torch.testing.assert_close(codec.expand(0.18215 * mean), codec.vae.decode(mean).sample, atol=1e-4, rtol=0)

    copy = VAECodec.from_state(codec.state())
    assert (copy.shape, copy.fingerprint()) == ((4, 4, 4), codec.fingerprint())
    with pytest.raises(BibridgeError, match="multiple of 2"):
        VAECodec(codec.vae, 9)


def test_a_model_that_cannot_be_loaded_is_named(tmp_path):
    with pytest.raises(BibridgeError, match="Cannot load .* with AutoencoderKL"):
        VAECodec.from_pretrained(str(tmp_path), 8)


@pytest.mark.parametrize(
    ("preprocessor", "mean", "std"),
    [
        ({"image_mean": [0.1, 0.2, 0.3], "image_std": 0.4}, (0.1, 0.2, 0.3), 0.4),
        ({"image_processor_type": "ViTImageProcessor"}, 0.5, 0.5),
        ({"do_normalize": False, "image_mean": 0.5}, 0, 1),
        (None, (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)),
    ],
)
def test_an_encoder_sees_pictures_as_its_preprocessor_prepares_them(tmp_path, preprocessor, mean, std):
    transformers = pytest.importorskip("transformers")
    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1}
    transformers.ViTModel(transformers.ViTConfig(image_size=8, patch_size=4, **sizes)).save_pretrained(
        tmp_path
    )
    if preprocessor:
        (tmp_path / "preprocessor_config.json").write_text(json.dumps(preprocessor))
    encoder, seen = PictureEncoder(PictureEncoder.pretrained(str(tmp_path), 8).state), []
    encoder.network(cpu := torch.device("cpu")).model.register_forward_pre_hook(
        lambda _, __, named: seen.append(named["pixel_values"][0, :, 0, 0]), with_kwargs=True
    )
    encoder.features([Image.new("RGB", (8, 8), (51, 102, 204))], cpu)
    assert seen[0].numpy() == pytest.approx((np.array([0.2, 0.4, 0.8]) - mean) / std, abs=1e-5)

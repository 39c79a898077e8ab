import sys
from types import SimpleNamespace

import pytest
import torch


@pytest.fixture(scope="session")
def judges(tmp_path_factory):
    """A tiny model for every role but fid."""
    pytest.importorskip("transformers")
    from tiny_judges import tiny_bert, tiny_clip, tiny_dino, tiny_gpt2

    builders = {"clip": tiny_clip, "perplexity": tiny_gpt2, "dino": tiny_dino, "text": tiny_bert}
    return {role: build(tmp_path_factory.mktemp(role)) for role, build in builders.items()}


@pytest.fixture
def mean_colour_inception(monkeypatch):
    """Stands in for torch-fidelity, which needs torchvision. An image's features are its mean colour."""

    class Extractor(torch.nn.Module):
        def __init__(self, name, features):
            super().__init__()
            assert (name, features) == ("inception-v3-compat", ["2048"])

        def forward(self, images):
            assert images.dtype == torch.uint8 and images.shape[1] == 3
            return (images.float().mean((2, 3)),)

    module = SimpleNamespace(FeatureExtractorInceptionV3=Extractor)
    monkeypatch.setitem(sys.modules, "torch_fidelity.feature_extractor_inceptionv3", module)

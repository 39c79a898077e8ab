import numpy as np
import pytest
import torch
import torch.nn.functional as F
from simulated_gpu import DeviceFault, simulated

from bibridge.catalogue.whole_picture import WholeImageCodec


@pytest.mark.parametrize("size", [24, 48, 96])
def test_any_size_is_encoded_on_an_apple_gpu_as_on_a_cpu(size):
    squares = np.random.default_rng(0).integers(256, size=(4, size, size, 3), dtype=np.uint8)
    codec = WholeImageCodec.fit(squares, 512)
    expected = codec.store_squares(squares)
    with simulated("mps"):
        with pytest.raises(DeviceFault, match="do not divide"):
            F.adaptive_avg_pool2d(torch.ones(1, 1, 48, 48, device="mps"), 32)
        assert np.array_equal(codec.to("mps").store_squares(squares), expected)

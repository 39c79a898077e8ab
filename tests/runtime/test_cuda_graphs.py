"""What surrounds the fast paths on CUDA, as far as a CPU can show it."""

import gc
from unittest.mock import MagicMock

import pytest
import torch

from bibridge import BibridgeWarning
from bibridge.runtime import cuda_graphs
from bibridge.runtime.cuda_graphs import Graphed


@pytest.mark.parametrize("failing", ["capture_begin", "capture_end"])
def test_a_capture_that_fails_costs_only_speed(monkeypatch, failing):
    cuda = MagicMock()
    getattr(cuda.CUDAGraph.return_value, failing).side_effect = RuntimeError("not permitted")
    monkeypatch.setattr(cuda_graphs, "torch", MagicMock(cuda=cuda, empty_like=torch.empty_like))
    monkeypatch.setattr(cuda_graphs, "_side_stream", MagicMock())
    monkeypatch.setattr(cuda_graphs, "_has_room", lambda: True)
    monkeypatch.setattr(Graphed, "_can_capture", True)
    with pytest.warns(BibridgeWarning, match="not permitted") as warned:
        for _ in range(2):
            negated = Graphed(torch.neg, torch.device("cpu"), warm_up=1)
            assert [negated(torch.tensor(n)).item() for n in range(4)] == [0, -1, -2, -3]
    assert len(warned) == 1 and gc.isenabled()

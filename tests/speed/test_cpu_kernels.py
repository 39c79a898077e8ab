"""The CPU's own kernels give the numbers of torch's plain ones."""

import copy

import pytest
import torch
import torch.nn.functional as F

from bibridge.networks import cpu_kernels
from bibridge.networks.ditxa import Block, Source
from bibridge.networks.layers import feed_forward
from bibridge.recipe import NetworkSettings


@pytest.mark.parametrize("shape", [(3, 24), (2, 17, 24), (0, 24)])
def test_sampling_has_the_gelu_that_training_has(shape):
    torch.manual_seed(0)
    mlp, h = feed_forward(24, 3), 4 * torch.randn(shape)
    torch.nn.init.normal_(mlp[0].bias)
    mlp[0].weight.data = mlp[0].weight.T.contiguous().T  # As a transposed checkpoint leaves it.
    with torch.no_grad():
        torch.testing.assert_close(mlp(h), mlp[2](F.gelu(mlp[0](h), approximate="tanh")))


@pytest.mark.parametrize("compiled", [False, True])
def test_a_block_learns_as_it_does_without_the_kernels(compiled, monkeypatch):
    torch.manual_seed(0)
    block = Block(NetworkSettings(width=16, heads=2, cross_attention=True))
    for weight in block.parameters():
        torch.nn.init.normal_(weight, std=0.2)
    h, memory, context = torch.randn(2, 9, 16), torch.randn(2, 9, 16), torch.randn(2, 16)

    def results(network):
        output = network(h, Source(memory=memory), context)
        return output, torch.autograd.grad(output.square().mean(), list(network.parameters()))

    fast = copy.deepcopy(block)
    found = results(torch.compile(fast, fullgraph=True, backend="aot_eager") if compiled else fast)
    monkeypatch.setattr(cpu_kernels, "suit", lambda _: False)
    torch.testing.assert_close(found, results(block))

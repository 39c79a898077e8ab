"""The CPU's own kernels give the numbers of torch's plain ones."""

import copy
from itertools import product

import pytest
import torch
import torch.nn.functional as F

from bibridge.config.recipe import NetworkSettings
from bibridge.networks import cpu_kernels
from bibridge.networks.ditxa import Block, Source
from bibridge.networks.layers import feed_forward


@pytest.fixture(autouse=True, params=["MKL", "oneDNN"])
def library(request, monkeypatch):
    """Both ways to multiply, whichever this processor prefers and however small the product."""
    if request.param == "oneDNN" and not cpu_kernels._HAS_ONEDNN:
        pytest.skip("needs an x86 processor")
    monkeypatch.setattr(cpu_kernels, "_ONEDNN_IS_FASTER", request.param == "oneDNN")
    monkeypatch.setattr(cpu_kernels, "_LEAST_WORK", 1)


@pytest.mark.parametrize("seed", range(10))
def test_products_and_their_gradients_are_right_however_the_numbers_lie_in_memory(seed):
    torch.manual_seed(seed)
    rows, inputs, outputs = torch.randint(1, 12, (3,)).tolist()

    def layouts(height, width):
        return [
            torch.randn(height, width),
            torch.randn(width, height).T,
            torch.randn(2 * height, 2 * width)[::2, 1::2],
            torch.randn(1, width).expand(height, width),
        ]

    bias = torch.randn(2 * outputs)[::2].requires_grad_()
    for x, weight, gradient in product(
        layouts(rows, inputs), layouts(outputs, inputs), layouts(rows, outputs)
    ):
        factors = x.requires_grad_(), weight.requires_grad_(), bias
        found, expected = cpu_kernels.linear(*factors), F.linear(*factors)
        torch.testing.assert_close(found, expected)
        torch.testing.assert_close(*(torch.autograd.grad(y, factors, gradient) for y in (found, expected)))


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

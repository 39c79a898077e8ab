"""The CPU's own kernels give the numbers of torch's plain ones."""

import copy

import pytest
import torch
import torch.nn.functional as F

from bibridge.networks import cpu_attention, cpu_kernels
from bibridge.networks.ditxa import Block, Source
from bibridge.networks.layers import feed_forward
from bibridge.recipe import NetworkSettings


def heads_of_unit_rms(rows, tokens, heads, width):
    return F.rms_norm(torch.randn(rows, tokens, heads, width), (width,)).transpose(1, 2).requires_grad_()


@pytest.mark.parametrize("seed", range(6))
def test_attention_by_row_has_softmax_attentions_values_and_gradients(seed):
    torch.manual_seed(seed)
    rows, heads, queries, keys, width = (int(torch.randint(1, most, ())) for most in (4, 4, 90, 90, 40))
    q, k, v = (heads_of_unit_rms(rows, tokens, heads, width) for tokens in (queries, keys, keys))
    expected = F.scaled_dot_product_attention(q.double(), k.double(), v.double()).float()
    found, upstream = cpu_attention.attend_by_row(q, k, v), torch.randn_like(expected)
    torch.testing.assert_close(found, expected)
    torch.testing.assert_close(*(torch.autograd.grad(x, (q, k, v), upstream) for x in (found, expected)))
    with torch.no_grad():
        assert torch.equal(cpu_attention.attend_by_row(q, k, v), found)


@pytest.mark.parametrize("sign", [1, -1])
def test_the_most_extreme_logits_of_a_wide_head_neither_overflow_nor_vanish(sign):
    q, v = torch.ones(1, 1, 70, 2048), torch.randn(1, 1, 70, 2048)
    found = cpu_attention.attend_by_row(q, sign * q, v)
    torch.testing.assert_close(found, v.mean(2, keepdim=True).expand_as(v))


def test_the_compiler_is_told_the_truth_about_the_attention_operator():
    q, k, v = (heads_of_unit_rms(2, tokens, 3, 8) for tokens in (5, 7, 7))
    report = torch.library.opcheck(torch.ops.bibridge.attend, (q, k, v, True))
    assert set(report.values()) == {"SUCCESS"}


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
    h, memory, context = torch.randn(2, 81, 16), torch.randn(2, 81, 16), torch.randn(2, 16)

    def results(network):
        output = network(h, Source(memory=memory), context)
        return output, torch.autograd.grad(output.square().mean(), list(network.parameters()))

    fast = copy.deepcopy(block)
    found = results(torch.compile(fast, fullgraph=True, backend="aot_eager") if compiled else fast)
    monkeypatch.setattr(cpu_kernels, "suit", lambda _: False)
    torch.testing.assert_close(found, results(block))

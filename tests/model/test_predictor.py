import pytest
import torch
import torch.nn.functional as F
from formats.recording import PATCHES

import bibridge
from bibridge.config.presets import load_recipe
from bibridge.core.baselines import NoiseToData
from bibridge.core.direction import Direction
from bibridge.core.schedules import Periodic
from bibridge.core.transport import BrownianBridge
from bibridge.modalities.text import head
from bibridge.modalities.text.packing import PADDING
from bibridge.model.covariance import Covariance
from bibridge.model.heads import FilteredHead
from bibridge.model.predictor import NetworkPredictor, Query
from bibridge.networks.ditxa import DiTXA

SHAPE = (8, 2, 2)


@pytest.fixture(scope="module")
def patches_pipeline(shapes, tmp_path_factory, no_loss_plots):
    return bibridge.train(shapes, tmp_path_factory.mktemp("patches"), steps=20, set=PATCHES, device="cpu")


def randn(*shape, seed=0):
    return torch.randn(*shape, generator=torch.Generator().manual_seed(seed))


@pytest.mark.parametrize(("recipe", "expected"), [("paper-l", 716_089_872), ("paper-xl", 1_054_621_840)])
def test_the_papers_parameter_counts(recipe, expected):
    with torch.device("meta"):
        network = DiTXA(load_recipe(recipe).network, (4, 32, 32), list(Direction))
    assert sum(weight.numel() for weight in network.parameters()) == expected


@pytest.mark.parametrize("direction", Direction)
@pytest.mark.parametrize("transport", [BrownianBridge(Periodic(3.0)), NoiseToData(Periodic())])
@pytest.mark.parametrize("conditioned", [True, False])
def test_a_new_network_is_exact_for_a_unit_gaussian_target(transport, direction, conditioned):
    predictor = NetworkPredictor(load_recipe("laptop", PATCHES).network, transport, SHAPE)
    state, source, t = randn(3, *SHAPE), randn(3, *SHAPE, seed=1), torch.tensor(0.4, dtype=torch.float64)
    a, b, c = map(float, (transport.given_source if conditioned else transport.without_source)(t, direction))
    ours = predictor(state, t, direction, source if conditioned else None)
    torch.testing.assert_close(ours, b * (state - a * source) / (b**2 + c**2))


def test_a_dropped_row_is_the_null_condition_and_cannot_see_its_source(patches_pipeline):
    predictor, shape = patches_pipeline._model.predictor, patches_pipeline._model.x1.shape
    state, source, t = randn(2, *shape), randn(2, *shape, seed=1), torch.tensor(0.4, dtype=torch.float64)
    mixed = predictor.expected(
        Query(state, t.expand(2), Direction.FORWARD, source, torch.tensor([True, False]))
    )
    torch.testing.assert_close(mixed[0], predictor(state, t, Direction.FORWARD, source)[0], atol=1e-4, rtol=0)
    torch.testing.assert_close(mixed[1], predictor(state, t, Direction.FORWARD, None)[1], atol=1e-4, rtol=0)


@pytest.mark.parametrize("filtered", [True, False])
def test_with_the_datas_covariance_a_new_network_is_exact_for_correlated_gaussians(filtered):
    mixing, transport = randn(32, 32, seed=2) / 3 + torch.eye(32), BrownianBridge(Periodic(3.0))
    targets = randn(500, 32) @ mixing
    covariance = Covariance.fit(targets.reshape(-1, *SHAPE))
    settings = load_recipe("laptop", PATCHES | {"network.filter_state": filtered}).network
    predictor = NetworkPredictor(settings, transport, SHAPE, lambda _: FilteredHead(covariance, filtered))
    state, source, t = randn(3, 32), randn(3, 32, seed=1), torch.tensor(0.6, dtype=torch.float64)
    a, b, c = map(float, transport.given_source(t, Direction.FORWARD))
    second_moment = targets.T @ targets / len(targets)
    expected = (
        b
        * (state - a * source)
        @ torch.linalg.solve(b**2 * second_moment + c**2 * torch.eye(32), second_moment)
    )
    seen = []
    predictor.networks[0].register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0].state))
    ours = predictor(state.reshape(3, *SHAPE), t, Direction.FORWARD, source.reshape(3, *SHAPE))
    torch.testing.assert_close(ours.flatten(1), expected, atol=0.03, rtol=0)
    shown = expected if filtered else (state - a * source) / (b**2 + c**2) ** 0.5
    torch.testing.assert_close(seen[0].flatten(1), shown, atol=0.03, rtol=0)


def test_the_token_posterior_follows_bayes_rule(patches_pipeline):
    tokens, codec = patches_pipeline._model.predictor.tokens, patches_pipeline._model.x0
    observed, counts = 2 * randn(3, *codec.shape), codec.token_counts
    queries = tokens.queries(0 * observed, 0 * observed, observed, torch.full((3, 1, 1, 1), 0.1))
    prior = torch.cat([torch.ones(1), counts[counts > 0] / counts.sum()])
    distances = (codec.packing.unpack(observed)[:, :, None] - tokens.vectors).square().sum(-1)
    expected = (prior.log() - 0.1 * distances / 2).softmax(-1) @ tokens.vectors
    torch.testing.assert_close(codec.packing.unpack(tokens.mean(queries)), expected, atol=1e-4, rtol=0)


def test_the_network_alone_can_call_for_padding(patches_pipeline):
    tokens, zeros = (
        patches_pipeline._model.predictor.tokens,
        torch.zeros(1, *patches_pipeline._model.x0.shape),
    )
    queries = tokens.queries(zeros + 1, zeros, zeros, torch.zeros(1, 1, 1, 1))
    assert tokens.cross_entropy(queries, torch.full((1, 4), PADDING)) < 1e-3


def test_cross_entropy_and_its_gradients_are_the_plain_ones(patches_pipeline, monkeypatch):
    monkeypatch.setitem(head._LOGITS_PER_PASS, "cpu", 1)
    codec = patches_pipeline._model.x0
    tokens, ids = (
        codec.head(patches_pipeline._model.config.network),
        torch.from_numpy(codec.store(["small red disc", "large"] * 20)),
    )
    queries = randn(40, 4, 2 * codec.packing.width + 2).requires_grad_()
    ours = tokens.cross_entropy(queries, ids)
    plain = F.cross_entropy(
        (queries @ tokens.keys.T).mT, tokens.class_of_token[ids.long()], reduction="none"
    ).mean(1)
    torch.testing.assert_close(ours, plain)
    gradients = [torch.autograd.grad(loss @ randn(40), (queries, tokens.kinds)) for loss in (ours, plain)]
    torch.testing.assert_close(*gradients, atol=1e-4, rtol=0)

"""The fast paths give the plain paths' outputs, and really leave work out."""

from contextlib import nullcontext

import numpy as np
import pytest
import torch
from formats.recording import PATCHES
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves
from torch.utils.flop_counter import FlopCounterMode

from bibridge.config.presets import changed, load_recipe
from bibridge.core.direction import Direction
from bibridge.core.noise import SeededNoise
from bibridge.core.schedules import Periodic
from bibridge.core.transport import BrownianBridge
from bibridge.data.batches import Batch
from bibridge.model.bridge_model import BridgeModel, ModelConfig
from bibridge.model.predictor import NetworkPredictor, Query
from bibridge.networks.base import NetworkInput
from bibridge.networks.ditxa import DiTXA
from bibridge.sampling.along_path import PathPredictor
from bibridge.tasks.captions.methods import caption_methods
from bibridge.training.objective import Objective

SHAPE = (4, 8, 8)
SMALL = {"network": {"depth": 2, "width": 32, "heads": 2, "repa_width": 0, "source_mlp": 0}}
MIXED = {"network": {"cross_attention": True, "source_mlp": 16}}
RECIPES = [
    load_recipe("paper-l", SMALL),
    load_recipe("laptop", PATCHES | SMALL),
    changed(load_recipe("laptop", PATCHES | SMALL), MIXED),
]


def random_predictor(recipe):
    torch.manual_seed(0)
    predictor = NetworkPredictor(recipe.network, BrownianBridge(Periodic()), SHAPE).requires_grad_(False)
    for weight in predictor.parameters():
        weight.add_(0.1 * torch.randn_like(weight))
    return predictor


def plain_guided(predictor, state, t, direction, source, guidance):
    """Two whole passes, with a time for each row and the null condition as a mask."""
    rows = len(state)
    with_source, without = (
        predictor.expected(Query(state, t.expand(rows), direction, source, torch.full((rows,), keep)))
        for keep in (True, False)
    )
    return with_source + guidance * (with_source - without)


@pytest.mark.parametrize("recipe", RECIPES)
@pytest.mark.parametrize("rows", [[0, 1, 2], [0, 0, 1, 2, 2, 2]])
def test_a_path_equals_plain_passes_at_every_step(recipe, rows):
    predictor = random_predictor(recipe)
    fast = PathPredictor(predictor, 0.5, steps=2)
    for direction in [*Direction, Direction.FORWARD]:
        source = torch.randn(3, *SHAPE)[rows]
        for t in torch.tensor([0.3, 0.6], dtype=torch.float64):
            state = torch.randn_like(source)
            expected = plain_guided(predictor, state, t, direction, source, 0.5)
            torch.testing.assert_close(fast(state, t, direction, source), expected, atol=1e-5, rtol=1e-5)


def test_guidance_and_repeated_sources_cost_fewer_operations():
    predictor, t = random_predictor(RECIPES[0]), torch.tensor(0.5, dtype=torch.float64)
    state, sources = torch.randn(4, *SHAPE), torch.randn(4, *SHAPE)

    def operations(function, *arguments):
        with FlopCounterMode(display=False) as counter:
            function(state, t, Direction.FORWARD, *arguments)
        return counter.get_total_flops()

    plain = operations(lambda *arguments: plain_guided(predictor, *arguments), sources, 0.5)
    distinct = operations(PathPredictor(predictor, 0.5, 1), sources)
    repeated = operations(PathPredictor(predictor, 0.5, 1), sources[[0] * 4])
    assert repeated < distinct < plain / 1.15


def test_guidance_can_stop_part_of_the_way(shapes_pipeline, monkeypatch):
    model, null_calls = shapes_pipeline._model, []
    sampling = model.config.sampling.model_copy(update={"guided_share": 0.25})
    monkeypatch.setattr(model, "config", model.config.model_copy(update={"sampling": sampling}))
    network = model.predictor.networks[0]
    with network.register_forward_pre_hook(lambda _, given: null_calls.append(given[0].keep is not None)):
        shapes_pipeline.imagine("large red disc", steps=8, guidance=1.0)
    assert null_calls == [True, False] * 2 + [False] * 6


@pytest.mark.parametrize("recipe", RECIPES[:2])
def test_the_network_compiles_as_one_graph(recipe):
    network = DiTXA(recipe.network, SHAPE, list(Direction))
    torch.nn.init.normal_(network.out.weight)
    state, keep = torch.randn(2, *SHAPE), torch.tensor([True, False])
    inputs = NetworkInput(state, torch.rand(2), Direction.FORWARD, state.flip(0), keep)
    compiled = torch.compile(network, fullgraph=True, backend="eager")
    torch.testing.assert_close(compiled(inputs).output, network(inputs).output)


class NothingFromTheHost(TorchDispatchMode):
    def __torch_dispatch__(self, function, types, arguments=(), keywords=None):
        result = function(*arguments, **(keywords or {}))
        tensors = [
            leaf for leaf in tree_leaves((arguments, keywords, result)) if isinstance(leaf, torch.Tensor)
        ]
        on_host = [tensor for tensor in tensors if tensor.is_cpu]
        if on_host and any(tensor.is_meta for tensor in tensors):
            assert torch.Tag.pointwise in function.tags and all(tensor.ndim == 0 for tensor in on_host), (
                function
            )
        return result


@pytest.mark.parametrize(
    "method", caption_methods(load_recipe("laptop", PATCHES)).offered, ids=lambda method: method.name
)
def test_the_losses_need_nothing_from_the_host(shapes_model, method, monkeypatch):
    """The meta device has no values, so any attempt to read one fails, as it would in a CUDA graph."""
    from bibridge.model.folder import load_model

    monkeypatch.setattr(torch, "autocast", lambda *_, **__: nullcontext())
    recipe = load_recipe(
        "laptop", PATCHES | SMALL | method.overrides | {"text.decoder": "trained", "network.labels": 2}
    )
    model = BridgeModel(ModelConfig.of(recipe), load_model(shapes_model).codecs, "captions")
    ids = torch.from_numpy(np.repeat(model.x0.store(["red disc"]), 3, axis=0))
    batch = Batch(ids, torch.zeros(3, *model.x1.shape)).to(torch.device("meta"))
    objective = Objective(model.to("meta").predictor, model.codecs, recipe)
    for watcher in (nullcontext(), NothingFromTheHost()):  # The first call fills caches.
        with watcher:
            sum(objective(batch, SeededNoise(0, torch.arange(3, device="meta"))).values()).backward()
    assert model.predictor.networks[0].out.weight.grad is not None

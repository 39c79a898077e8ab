"""The caption in the state: its orthonormal map, and reading it back."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from toy_data import TINY, TRAIN_CAPTIONS, draw_shape, nearest_shape

import bibridge
from bibridge.core.direction import Direction
from bibridge.core.noise import SeededNoise
from bibridge.modalities.text.spread import Spreading
from bibridge.model.heads import Writing
from bibridge.model.predictor import Query
from bibridge.sampling.sampling import Sampling


@given(st.integers(2, 20), st.integers(1, 12))
def test_spreading_keeps_lengths_and_is_undone(side, length):
    spreading = Spreading((3, side, side), 1, length)
    tokens = torch.randn(2, length, spreading.width, generator=torch.Generator().manual_seed(0))
    spread = spreading.pack(tokens)
    torch.testing.assert_close(spread.flatten(1).norm(dim=1), tokens.flatten(1).norm(dim=1))
    torch.testing.assert_close(spreading.unpack(spread), tokens)


@pytest.mark.parametrize(
    ("t", "read"), [(0.0, "small blue square"), (0.2, "small blue square"), (1.0, "large red disc")]
)
def test_a_state_is_read_by_its_code_near_the_text_and_by_its_picture_near_that(shapes_pipeline, t, read):
    model, noise = shapes_pipeline._model, SeededNoise(0, torch.arange(1))
    text, picture = model.x0.encode(["small blue square"]), model.x1.encode([draw_shape("large red disc")])
    t = torch.tensor(t, dtype=torch.float64)
    state = model.transport.draw(text, picture, t, Direction.FORWARD, noise.normal(text))
    assert model.x0.decode(
        model.predictor.recalled(Query(state, t, Direction.REVERSE), Writing(), noise)
    ) == [read]


def test_a_whole_round_trip_keeps_the_meaning(shapes_pipeline):
    varied = {name: shapes_pipeline.vary(draw_shape(name), strength=1, count=1)[0] for name in TRAIN_CAPTIONS}
    assert sum(nearest_shape(picture) == name for name, picture in varied.items()) >= 12
    assert shapes_pipeline.vary("large red disc", strength=1, count=8).count("large red disc") >= 6


def test_a_prompt_with_no_known_word_is_refused(shapes_pipeline):
    with pytest.raises(
        bibridge.BibridgeError, match="knows no word of 'reed zebra'. It knows words such as red, "
    ):
        shapes_pipeline.imagine(["red disc", "reed zebra"])


def test_small_pictures_are_learned_at_their_own_size(tmp_path):
    pairs = [(draw_shape(name).resize((14, 14)), name) for name in TRAIN_CAPTIONS]
    pipe = bibridge.train(pairs, tmp_path, steps=2, set=TINY | {"image": {"size": 64}}, device="cpu")
    assert pipe.imagine("red")[0].size == (14, 14)


def test_a_text_that_repeats_itself_survives_a_short_trip(tmp_path):
    pairs = [(draw_shape(name), f"{name} on {name}") for name in TRAIN_CAPTIONS]
    pipe = bibridge.train(pairs, tmp_path, steps=2, set=TINY | {"text": {"tokens": 8}}, device="cpu")
    assert pipe.vary(pairs[0][1], strength=0.1, count=2) == [pairs[0][1]] * 2


def test_the_papers_network_can_be_guided_in_the_default_recipe(shapes, tmp_path):
    pipe = bibridge.train(shapes, tmp_path, steps=1, set=TINY | {"network.kind": "ditxa"}, device="cpu")
    assert pipe.imagine("red disc", guidance=1)[0].size == (16, 16)


def test_a_way_back_never_begins_with_a_step_that_the_next_would_magnify(shapes_pipeline):
    sampling, way = Sampling.of(shapes_pipeline._model), Direction.FORWARD
    for t in torch.cat([sampling.grid(way)[1:-1] - 1e-6, torch.linspace(0.01, 0.99, 50).double()]):
        grid = sampling.grid_from(t, way)
        steps = -sampling.model.transport.given_source(grid[:-1], way).noise_level.log().diff()
        assert grid[0] == t and grid[-1] == 1 and (steps > 0.35).sum() >= min(1, len(steps))
        assert (steps[1:] < 2 * steps[:-1]).all()

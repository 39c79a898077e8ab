import math

import pytest
import torch

from bibridge.config.presets import load_recipe
from bibridge.core.noise import NoNoise
from bibridge.modalities.text.codec import TextCodec
from bibridge.modalities.text.pairings import Handicaps, count_pairings
from bibridge.modalities.text.spread import SpreadTextCodec
from bibridge.modalities.text.writer import Writer
from bibridge.model.heads import Writing

RED, BLUE, NAVY, BAG, SHOE, RARE = range(6)
CAPTIONS = [[RED, BAG]] * 30 + [[BLUE, BAG]] * 30 + [[BLUE, SHOE]] * 20 + [[NAVY, BLUE, SHOE]] * 19
CAPTIONS += [[NAVY, BLUE, RARE]] + [[RARE, SHOE]] * 10


def handicaps(caption):
    """(places, tokens), where the last place is the caption's end."""
    classes = torch.tensor([[*(token + 1 for token in caption), 0, 0]])
    real = torch.arange(classes.shape[1])[None] <= len(caption)
    return Handicaps(count_pairings(CAPTIONS), 7)(classes, real)[:, 1:]


def test_only_common_tokens_are_counted_and_each_once_a_caption():
    table = count_pairings([*CAPTIONS, [RED, RED]])
    assert table[:, 0].tolist() == [BLUE, BAG, SHOE, RED, NAVY] and set(table[:, 1].tolist()) == {111}
    assert table[3, 2:].tolist() == [0, 30, 0, 31, 0]


def test_a_pairing_that_is_absent_is_excused_by_how_often_chance_would_give_it():
    first = handicaps([BLUE, SHOE])[0]
    assert first[RED] == pytest.approx(0.8 * math.log1p(30 * 49 / 110))
    assert first[[BLUE, NAVY, SHOE, RARE]].tolist() == [0] * 4


def test_a_word_is_not_excused_from_its_own_rivals_nor_by_the_rest_of_its_phrase():
    assert handicaps([BLUE, BAG])[0, RED] == 0
    assert handicaps([NAVY, BLUE, RARE])[0, RED] == 0


@pytest.mark.parametrize("captions", [[[]], [[3]], [[1, 2], []]])
def test_few_captions_excuse_nothing(captions):
    classes = torch.tensor([[2, 3, 0]])
    assert not Handicaps(count_pairings(captions), 5)(classes, classes >= 0).any()


def test_pairings_follow_the_captions_that_are_trained_on_and_are_never_shared():
    recipe = load_recipe("laptop")
    codec = SpreadTextCodec.fit(
        ["red bag", "brown bag", "brown wallet", "grey wallet"] * 30, (3, 16, 16), recipe, torch.device("cpu")
    )
    classes = torch.from_numpy(codec.store(["red wallet"])).long() + 1

    def of_red(codec):
        return Handicaps(codec.pairings, 1 + len(codec.table))(classes, classes > 0)[0, classes[0, 0]]

    assert of_red(codec) == pytest.approx(0.8 * math.log1p(30 * 60 / 120))
    assert of_red(codec.grown(["red wallet", "red bag", "grey wallet"] * 30, recipe)) == 0
    assert "pairings" not in codec.shareable().state().tensors and "pairings" in codec.state().tensors


def test_a_writer_names_a_pairing_that_it_never_saw_more_often_if_it_was_excused():
    """Its summary shows the colour faintly and the thing plainly, and red is never a shoe."""
    recipe = load_recipe("laptop", {"network.writer_width": 16})
    pairs = [(colour, thing) for colour in range(3) for thing in range(3) if colour != thing]
    texts = [f"{['red', 'green', 'blue'][colour]} {['shoe', 'bag', 'hat'][thing]}" for colour, thing in pairs]
    codec = TextCodec.fit(texts * 200, (3, 8, 8), recipe, torch.device("cpu"))
    stored = torch.from_numpy(codec.store(texts * 16))

    def summaries(pairs):
        seen = torch.nn.functional.one_hot(torch.tensor(pairs), 3).float()
        return (seen + torch.tensor([[0.4], [0.05]]) * torch.randn_like(seen)).flatten(1)

    def share_named(pairings):
        torch.manual_seed(0)
        writer = Writer(codec.packing, codec.token_counts, codec.vectors, recipe.network, pairings, 6)
        optimiser = torch.optim.Adam(writer.parameters(), 1e-2)
        for _ in range(400):
            optimiser.zero_grad()
            writer.losses_in_turn(summaries(pairs * 16), stored).mean().backward()
            optimiser.step()
        written = writer.eval().written(summaries([(0, 0)] * 100), Writing(), NoNoise())
        return codec.decode(written.detach()).count("red shoe") / 100

    assert share_named(codec.pairings) > 0.15 + share_named(None)

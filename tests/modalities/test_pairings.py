import math

import pytest
import torch

from bibridge.modalities.text.pairings import Handicaps, count_pairings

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

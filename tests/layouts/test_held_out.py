"""What is held out is not trained on, whether it hides behind a sampler or under another name."""

import itertools

import numpy as np
import pytest
from caption_files import picture, tar_bytes, write
from torch.utils import data as torch_data
from toy_data import TINY

import bibridge
from bibridge import BibridgeError, Pairs
from bibridge.config.presets import load_recipe
from bibridge.data.store import Store
from bibridge.layouts.indexed_rows import Rows
from bibridge.runtime.processes import Processes
from bibridge.tasks.captions import dataset, fitting
from bibridge.tasks.captions.scoring.options import CaptionScoreOptions
from bibridge.tasks.pictures.reading import open_pictures, split_pictures
from bibridge.tasks.pictures.settings import PictureSettings
from bibridge.tasks.task import Request, Workspace

pytestmark = pytest.mark.usefixtures("no_loss_plots")


class Endless:
    def __iter__(self):
        return itertools.cycle(range(6))


class SomeAtRandom:
    def __iter__(self):
        return iter(np.random.permutation(6)[:4])


@pytest.mark.parametrize(
    "options",
    [
        {"sampler": Endless()},
        {"sampler": SomeAtRandom()},
        {"sampler": [0, 1, 2, 3, 4, 5, 5]},
        {"sampler": torch_data.RandomSampler(range(6), num_samples=2)},
        {"sampler": torch_data.WeightedRandomSampler([2.0] * 6 + [0.0] * 4, 3)},
        {"sampler": torch_data.BatchSampler(range(6), 4, False), "batch_size": None},
        {"batch_sampler": [[0, 1, 2, 3], [4, 5]]},
    ],
)
def test_a_loader_gives_only_what_its_sampler_draws(options):
    assert list(Rows.of(torch_data.DataLoader(range(10), **options))) == list(range(6))


@pytest.mark.parametrize("sampler", [torch_data.WeightedRandomSampler([1, 2, 0], 3), iter([0, 1])])
def test_a_sampler_that_cannot_be_followed_is_refused(sampler):
    with pytest.raises(BibridgeError, match="sampler.*Subset"):
        Rows.of(torch_data.DataLoader(range(3), sampler=sampler))


def test_picture_pairs_are_held_out_with_their_copies_in_any_format(tmp_path):
    for side, number in itertools.product("ab", range(30)):
        (tmp_path / side).mkdir(exist_ok=True)
        picture(number % 10).save(tmp_path / side / f"{number:02}.{('png', 'bmp', 'tif')[number // 10]}")
    settings = PictureSettings(source="a", target="b")
    splits = split_pictures(open_pictures(tmp_path, settings), settings).splits.reshape(3, 10)
    assert (splits == splits[0]).all() and set(splits[0]) == {"train", "validation", "test"}


def test_a_training_copy_of_a_test_image_is_left_out(tmp_path):
    def shard(**shades):
        return tar_bytes({f"{n}.{end}": v for n, s in shades.items() for end, v in (("png", s), ("txt", n))})

    write(tmp_path / "data", {"train.tar": shard(cat=10, copy=90, dog=200), "test.tar": shard(fox=90)})
    store = Store(bibridge.prepare(tmp_path / "data", tmp_path / "store", set=TINY))
    pairs = store.training_data(0).train
    assert sorted(store.codecs.x0.spell(pairs.take(np.arange(len(pairs))).x0)) == ["cat", "dog"]


def test_validation_images_that_were_trained_on_are_not_scored(tmp_path, monkeypatch):
    monkeypatch.setattr(fitting, "_FEWEST_FOR_VALIDATION", 1)
    # The first twenty are the same picture.
    files = {f"{n}.{end}": v for n in range(40) for end, v in (("png", 6 * n * (n >= 20)), ("txt", f"n{n}"))}
    recipe = load_recipe("laptop", TINY | {"data.validation_share": 0.3})
    data = dataset.CaptionedImages(Request(write(tmp_path / "d", files), {}, False, Processes("cpu")), recipe)
    data.shared_pairs([recipe], Workspace(tmp_path, True))
    selection = data.scorer(CaptionScoreOptions("validation", judge="all=none"), 0).selection
    scored = [int(entry.item.removesuffix(".png")) for entry in selection.entries()]
    assert scored and min(scored) >= 20


def test_pairs_keep_copies_together_and_know_their_training_rows_again(tmp_path):
    def pairs(rows):
        return Pairs(rows, rows * 2, ("table", "table"))

    rows = np.random.default_rng(0).normal(size=(60, 2))
    report = bibridge.inspect(pairs(np.tile(rows[:20], (3, 1))))
    assert report["splits"] == {"train": 48, "validation": 6, "test": 6}
    bibridge.train(pairs(rows[:30]), tmp_path / "m", steps=1, set={"network.width": 8, "network.depth": 1})
    with pytest.raises(BibridgeError, match="24 of the pairs to score were trained on"):
        bibridge.evaluate(pairs(rows), model=tmp_path / "m", out=tmp_path / "report")
    bibridge.evaluate(pairs(rows[30:]), model=tmp_path / "m", out=tmp_path / "report", steps=2, count=2)

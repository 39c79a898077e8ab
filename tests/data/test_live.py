"""Data sets in Python: read once or at every step, for captioned images and for paired pictures."""

import random

import numpy as np
import pytest
import torch
from caption_files import read, write
from torch.utils.data import DataLoader, Dataset, Subset, SubsetRandomSampler, TensorDataset
from toy_data import TINY, TRAIN_CAPTIONS, draw_shape
from toy_pictures import SMALL, label_map, photo

import bibridge
from bibridge import BibridgeError, BibridgeWarning

pytestmark = pytest.mark.usefixtures("no_loss_plots")
FEW = {"train.batch_size": 4, "sampling.steps": 2, "train.validate_every": 10_000}


def signed(picture):
    return torch.from_numpy(np.array(picture)).permute(2, 0, 1) / 127.5 - 1


class Shapes(Dataset):
    classes, settings = TRAIN_CAPTIONS, TINY | {"train": {"batch_size": 4}, "sampling": {"steps": 2}}

    def __init__(self):
        self.gains = set()

    def __len__(self):
        return len(self.classes)

    def gain(self):
        gain = (random.random() + np.random.rand() + torch.rand(()).item()) / 3
        self.gains.add(gain)
        return gain

    def __getitem__(self, index):
        return signed(draw_shape(self.classes[index])) * self.gain(), index


class Boxes(Shapes):
    settings = SMALL | FEW

    def __getitem__(self, index):
        return label_map(index), signed(photo(index)) * self.gain()


def weights(folder):
    return (folder / "network.safetensors").read_bytes()


@pytest.mark.parametrize("kind", [Shapes, Boxes])
def test_a_live_run_sees_new_augmentation_and_resumes_exactly_with_any_workers(kind, tmp_path, capsys):
    def train(name, data, **options):
        bibridge.train(data, tmp_path / name, steps=8, set=kind.settings, live=True, **options)
        return "".join(capsys.readouterr())

    data, gains = kind(), []
    said = train("whole", data, callbacks=lambda step: gains.append(len(data.gains)))
    assert "read anew at every step, in this process" in said
    # The sample sheet has already read the first two batches.
    assert np.diff(gains)[1:].tolist() == [4] * 6

    train("halves", kind(), callbacks=lambda step: step.step == 3 and step.stop())
    said = train("halves", DataLoader(kind(), batch_size=3, shuffle=True, num_workers=1))
    assert "by 1 worker process" in said and "Resuming from step 3" in said
    assert weights(tmp_path / "halves") == weights(tmp_path / "whole")


@pytest.mark.parametrize("kind", [Shapes, Boxes])
def test_frozen_augmentation_is_warned_of_and_resumes(kind, tmp_path, capsys):
    for steps in (1, 2):
        with pytest.warns(BibridgeWarning, match="Pass live=True"):
            bibridge.train(kind(), tmp_path, steps=steps, set=kind.settings)
    said = "".join(capsys.readouterr())
    assert "read once" in said and "Resuming from step 1" in said


def test_held_out_rows_are_never_read_live(tmp_path):
    class Marked(Shapes):
        def __getitem__(self, index):
            self.gains.add(index)
            return draw_shape(self.classes[index]), self.classes[index], ("train", "val", "test")[index % 3]

    data = Marked()
    forget = lambda step: data.gains.clear() if step.step == 1 else None  # noqa: E731
    bibridge.train(data, tmp_path, steps=5, set=data.settings, live=True, callbacks=forget)
    assert data.gains == set(range(0, len(data), 3))


def test_files_cannot_be_live(shapes, tmp_path):
    with pytest.raises(BibridgeError, match="live=True needs a data set in Python"):
        bibridge.train(shapes, tmp_path, live=True)


def test_tensors_and_class_numbers_are_read():
    # The first picture has no negative value, and only the others tell its range.
    shades = torch.tensor([204, 51, 0]).view(3, 1, 1, 1).expand(3, 3, 8, 8) / 127.5 - 1
    data = TensorDataset(shades, torch.tensor([1, 0, 1]))
    assert read(data) == ([(0, ("1",), None), (51, ("0",), None), (204, ("1",), None)], [])
    data.classes = ["tabby_cat", "dog"]
    named = [(51, ("tabby cat",), None), (204, ("dog",), None)]
    assert read(Subset(data, [0, 1]))[0] == read(DataLoader(data, 2, sampler=SubsetRandomSampler([0, 1])))[0]
    assert read(Subset(data, [0, 1]))[0] == named
    assert read([{"img": shades[1], "label": 7}])[0] == [(51, ("7",), None)]


def test_folders_of_classes(tmp_path):
    write(tmp_path, {"train/tabby_cat/0.png": 1, "train/dog/images/0.png": 2, "val/dog/1.png": 3, "x.png": 4})
    with pytest.warns(BibridgeWarning, match="read as classes: dog, tabby cat.*--source and --target"):
        entries, skips = read(tmp_path)
    assert entries == [(1, ("tabby cat",), "train"), (2, ("dog",), "train"), (3, ("dog",), "validation")]
    assert len(skips) == 1


def test_tensors_are_captioned():
    pipe = bibridge.Pipeline.from_pretrained("emoji", device="cpu")
    pictures = pipe.imagine(["fox", "red apple"])
    batch = torch.stack([signed(picture) for picture in pictures]).requires_grad_()
    assert pipe.caption(batch) == pipe.caption(pictures)

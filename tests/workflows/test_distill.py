import json

import numpy as np
import pytest
import torch
from toy_cells import KEYS, branching_cells
from toy_data import TINY, TRAIN_CAPTIONS, draw_shape, write_shapes
from toy_pictures import SMALL, label_map, photo, write_pairs

import bibridge
from bibridge import BibridgeError, Pipeline
from bibridge.model.predictor import NetworkPredictor

pytestmark = pytest.mark.usefixtures("no_loss_plots")

NOISE = 0.5
SMALL_MLP = {"network.width": 48, "network.depth": 2, "train.batch_size": 128, "train.warmup_steps": 10}
SMALL_MLP |= {"train.ema": 0.9}


@pytest.fixture(scope="module")
def rows():
    """Given its source, a target is Gaussian with a known mean and spread."""
    random = np.random.default_rng(0)
    source = random.normal(size=(2000, 3))
    return {"source": source, "target": source + NOISE * random.normal(size=source.shape)}


@pytest.fixture(scope="module")
def teacher(rows, tmp_path_factory):
    folder = tmp_path_factory.mktemp("teacher") / "model"
    bibridge.train(out=folder, steps=400, set=SMALL_MLP, **rows)
    return folder


@pytest.fixture(scope="module")
def student(rows, teacher):
    bibridge.distill(model=teacher, out=teacher.with_name("student"), steps=240, **rows)
    return teacher.with_name("student")


def spread(pipe, **choices):
    return pipe.translate(np.zeros((1, 3)), count=2000, **choices)[0].std(0).mean()


@pytest.mark.parametrize("steps", [1, 2, 4])
@pytest.mark.parametrize(("reverse", "true"), [(False, NOISE), (True, NOISE / (1 + NOISE**2) ** 0.5)])
def test_few_steps_keep_the_spread_that_the_teacher_loses(teacher, student, steps, reverse, true):
    expected = spread(Pipeline.from_pretrained(teacher), steps=20, reverse=reverse)
    assert expected == pytest.approx(true, rel=0.25)
    choices = {"steps": steps, "reverse": reverse}
    assert spread(Pipeline.from_pretrained(student), **choices) == pytest.approx(expected, rel=0.1)
    assert spread(Pipeline.from_pretrained(teacher), **choices) < 0.75 * expected


def test_a_student_keeps_the_noise_scale(rows, teacher, tmp_path):
    cooled = bibridge.distill(model=teacher, out=tmp_path, steps=80, set=["sampling.noise_scale=0.5"], **rows)
    assert spread(cooled) == pytest.approx(spread(cooled, steps=20), rel=0.15)


@pytest.mark.parametrize(("steps", "evaluations"), [(None, 2), (1, 1), (4, 4)])
def test_each_step_is_one_evaluation(student, monkeypatch, steps, evaluations):
    calls, expected = [], NetworkPredictor.expected
    monkeypatch.setattr(NetworkPredictor, "expected", lambda *query: calls.append(1) or expected(*query))
    Pipeline.from_pretrained(student).translate(np.zeros((1, 3)), steps=steps)
    assert len(calls) == evaluations


@pytest.mark.parametrize("choices", [{"steps": 8}, {"sampler": "bridge"}, {"guidance": 0.5}])
def test_any_other_way_to_sample_is_the_teachers_exactly(teacher, student, choices):
    made = [Pipeline.from_pretrained(each).translate(np.eye(3), **choices) for each in (teacher, student)]
    assert np.array_equal(*made)


def test_a_saved_copy_samples_alike(student, tmp_path):
    pipe = Pipeline.from_pretrained(student)
    pipe.save_pretrained(tmp_path / "copy")
    copy = Pipeline.from_pretrained(tmp_path / "copy")
    assert np.array_equal(pipe.translate(np.eye(3)), copy.translate(np.eye(3)))


def test_a_stopped_run_resumes_to_the_same_student(rows, teacher, tmp_path):
    whole = bibridge.distill(model=teacher, out=tmp_path / "whole", steps=6, **rows)
    again = {"model": teacher, "out": tmp_path / "halves", "steps": 6} | rows
    bibridge.distill(callbacks=lambda step: step.step == 3 and step.stop(), **again)
    torch.testing.assert_close(
        bibridge.distill(**again)._model.student.state_dict(),
        whole._model.student.state_dict(),
        rtol=0,
        atol=0,
    )


def test_train_and_distill_do_not_resume_each_other(rows, teacher, student):
    with pytest.raises(BibridgeError, match="started by `bibridge distill`"):
        bibridge.train(out=student, from_model=teacher, steps=200, **rows)
    with pytest.raises(BibridgeError, match="started by `bibridge train`"):
        bibridge.distill(model=student, out=teacher, steps=2, **rows)


def test_fine_tuning_goes_on_from_the_teacher(rows, student, tmp_path):
    assert bibridge.train(out=tmp_path / "m", from_model=student, steps=2, **rows)._model.student is None


def test_only_a_bridge_is_distilled(rows, tmp_path):
    flow = {
        "transport.kind": "flow",
        "network.output": "raw",
        "sampling.sampler": "euler",
        "times.kind": "uniform",
    }
    pipe = bibridge.train(out=tmp_path / "flow", steps=1, set=flow, **rows)
    with pytest.raises(BibridgeError, match="is a flow model"):
        bibridge.distill(model=pipe, out=tmp_path / "student", **rows)


@pytest.mark.parametrize(
    ("recipe", "settings"), [(None, TINY), ("compact", {"image.size": 16, "train.batch_size": 16})]
)
def test_captioned_images_vary_and_edit_as_the_teacher_does(cli, tmp_path, recipe, settings):
    shapes = write_shapes(tmp_path / "shapes")
    before = bibridge.train(shapes, tmp_path / "teacher", recipe=recipe, steps=3, set=settings)
    with (shapes / "metadata.csv").open("a") as file:
        file.write("small-red-disc.png,tiny crimson dot,train\n")
    assert (
        cli("distill", shapes, "--model", tmp_path / "teacher", "--out", tmp_path / "fast", "--steps", 2)[0]
        == 0
    )
    after, caption = Pipeline.from_pretrained(tmp_path / "fast"), TRAIN_CAPTIONS[0]
    picture = draw_shape(caption)
    assert after.vary(picture, count=1) == before.vary(picture, count=1)
    assert after.vary(caption, strength=1) == before.vary(caption, strength=1)
    edit = {"caption": caption, "to": TRAIN_CAPTIONS[1], "frames": 1}
    assert after.edit(picture, **edit).images == before.edit(picture, **edit).images
    assert after.imagine(caption) != before.imagine(caption, steps=2)
    assert len(after.caption([picture, picture])) == 2


def test_picture_pairs_are_distilled_in_both_directions(tmp_path):
    sides = write_pairs(tmp_path, count=12)
    before = bibridge.train(out=tmp_path / "teacher", steps=3, set=SMALL, **sides)
    after = bibridge.distill(model=before, out=tmp_path / "fast", steps=2, **sides)
    assert after.translate(label_map(0, (32, 16)))[0].size == (32, 16)
    assert after.translate(photo(0), reverse=True)[0].mode == "P"
    assert after.vary(photo(0), strength=1, count=1) == before.vary(photo(0), strength=1, count=1)
    assert after.trace(label_map(0), steps=3)[-1].image == before.trace(label_map(0), steps=3)[-1].image


def test_cells_keep_their_times_and_their_held_out_clones(tmp_path):
    cells, keys = branching_cells(), {key: KEYS[key] for key in ("time_key", "clone_key", "label_key")}
    bibridge.train(cells, tmp_path / "teacher", steps=3, times="all", seed=3, **keys)
    after = bibridge.distill(cells, model=tmp_path / "teacher", out=tmp_path / "fast", steps=2)
    early = cells[cells.obs["day"] == 2]
    assert np.allclose(after.fates(early, count=4).sum(axis=1), 1)
    own, theirs = (json.loads((tmp_path / name / "config.json").read_text()) for name in ("fast", "teacher"))
    assert own["codecs"] == theirs["codecs"]
    assert own["history"].items() >= theirs["history"].items()

import numpy as np
import pytest
import torch
from PIL import Image
from toy_pictures import PALETTE, classes, classes_in, label_map, photo

from bibridge import BibridgeError

UNSEEN = range(100, 106)


def left_half(size=(16, 16)):
    mask = np.zeros(size[::-1], np.uint8)
    mask[:, : size[0] // 2] = 255
    return Image.fromarray(mask)


def test_one_model_translates_unseen_pictures_both_ways(boxes):
    photos = boxes.translate([label_map(seed) for seed in UNSEEN])
    maps = boxes.translate([photo(seed) for seed in UNSEEN], reverse=True)
    true = [classes(seed) for seed in UNSEEN]
    assert np.mean(np.equal(list(map(classes_in, photos)), true)) > 0.95
    assert np.mean(np.equal(list(map(np.asarray, maps)), true)) > 0.95
    assert {each.mode for each in maps} == {"P"} and maps[0].getpalette()[:12] == np.ravel(PALETTE).tolist()


def test_a_wider_view_is_drawn_at_its_own_size_and_not_scaled(boxes):
    wide, tiny = boxes.translate([photo(7, (67, 35)), photo(7).crop((0, 0, 3, 1))], reverse=True)
    assert (wide.size, tiny.size) == ((67, 35), (3, 1))
    assert np.mean(np.asarray(wide) == classes(7, (67, 35))) > 0.93


def test_draws_differ_and_do_not_depend_on_their_neighbours(boxes):
    first, second, third, _ = map(np.int16, boxes.translate([label_map(1), label_map(2)], count=2))
    assert np.abs(first - second).mean() > 2
    after_another_size = boxes.translate([label_map(1, (24, 16)), label_map(2)], count=2)[2]
    assert np.abs(third - np.int16(after_another_size)).max() <= 1


def test_less_noise_brings_draws_closer_together(boxes, monkeypatch):
    def spread(scale):
        config = boxes._model.config
        sampling = config.sampling.model_copy(update={"noise_scale": scale})
        monkeypatch.setattr(boxes._model, "config", config.model_copy(update={"sampling": sampling}))
        return np.std(boxes.translate(label_map(1), count=8), axis=0).mean()

    assert spread(0) < 0.1 and 0.3 < spread(0.5) / spread(1) < 0.7


def test_tensors_are_read_as_their_pictures_are(boxes):
    pixels = torch.from_numpy(np.stack([photo(1), photo(2)])).permute(0, 3, 1, 2)
    expected = boxes.translate([photo(1), photo(2)], reverse=True)
    for batch in (pixels, pixels / 255, (pixels / 127.5 - 1).requires_grad_()):
        assert boxes.translate(batch, reverse=True) == expected
    with pytest.raises(BibridgeError, match="from 0 to 1, or from -1 to 1"):
        boxes.translate(pixels / 50, reverse=True)


def test_a_picture_of_the_wrong_side_is_pointed_out(boxes):
    with pytest.raises(BibridgeError, match="should be a label map.*--reverse"):
        boxes.translate(photo(1))


def test_stronger_variations_go_further_and_keep_the_scene(boxes):
    dark = photo(109)  # Its brightness is all that a variation has to forget.
    made = [np.int16(boxes.vary(dark, strength=strength)) for strength in (0, 0.1, 1)]
    none, weak, strong = (np.abs(each - np.int16(dark)).mean() for each in made)
    assert 0 == none < weak < strong
    assert np.mean([classes_in(each) == classes(109) for each in made[2]]) > 0.9


@pytest.mark.parametrize("reverse", [False, True])
def test_an_edit_follows_the_new_partner_only_where_the_mask_is_white(boxes, reverse):
    own, other = (label_map, photo) if reverse else (photo, label_map)
    edit = boxes.edit(own(100), to=other(101), mask=left_half(), reverse=reverse, frames=2)
    read = np.asarray if reverse else classes_in
    assert np.mean(read(edit.images[0]) == classes(100)) > 0.99
    assert np.mean(read(edit.images[1])[:, :8] == classes(101)[:, :8]) > 0.85
    assert edit.images[1].mode == own(100).mode
    assert np.array_equal(np.asarray(edit.images[1])[:, 8:], np.asarray(own(100))[:, 8:])


def test_an_edit_leaves_no_ghost_where_the_partner_has_changed(boxes):
    changed = classes(100) != classes(101)
    (haunted := np.array(photo(100)))[changed & (np.indices(changed.shape).sum(0) % 2 == 0)] //= 2
    made = [
        np.int16(boxes.edit(each, caption=label_map(100), to=label_map(101), frames=1).images[0])
        for each in (photo(100), haunted)
    ]
    assert (
        np.abs(made[0] - made[1])[changed].mean()
        < 0.2 * np.abs(np.int16(photo(100)) - haunted)[changed].mean()
    )


def test_a_masked_variation_keeps_what_is_black(boxes):
    source = photo(3, (37, 21))
    for made in boxes.vary(source, mask=np.asarray(left_half((37, 21))) > 0, strength=0.8, count=2):
        same = np.asarray(made) == np.asarray(source)
        assert same[:, 18:].all() and same[:, :18].mean() < 0.5


def test_a_trace_runs_from_the_source_to_its_translation(boxes):
    states = boxes.trace(photo(100), reverse=True, steps=8)
    assert [states[0].time, states[-1].time, len(states)] == [1, 0, 9]
    assert states[0].image == photo(100)
    assert np.mean(np.asarray(states[-1].image) == classes(100)) > 0.9


def test_the_command_translates_a_folder_and_replaces_nothing(cli, boxes_model, tmp_path):
    (tmp_path / "in" / "deep").mkdir(parents=True)
    for name in ("a.png", "a.BMP", "deep/b.c.png"):
        photo(1).save(tmp_path / "in" / name)
    (tmp_path / "in" / "bad.png").write_text("no")
    command = ["translate", tmp_path / "in", "--model", boxes_model, "--reverse", "--out", tmp_path / "out"]
    status, _, said = cli(*command)
    written = sorted(
        path.relative_to(tmp_path / "out").as_posix() for path in (tmp_path / "out").rglob("*.png")
    )
    assert (status, written) == (0, ["a (1).png", "a (2).png", "deep/b.c.png"]) and "bad.png" in said
    assert "already exists" in cli(*command)[2] and cli(*command, "--overwrite")[0] == 0
    one = ["translate", tmp_path / "in" / "a.png", "--model", boxes_model, "--reverse", "--out"]
    assert "cannot hold a palette" in cli(*one, tmp_path / "one.jpg")[2]
    assert "Name a folder" in cli(*one, tmp_path / "one.png", "--count", 2)[2]


def test_the_commands_take_masks_and_name_one_of_the_wrong_size(cli, boxes_model, folders, tmp_path):
    left_half().save(tmp_path / "mask.png")
    left_half((8, 8)).save(tmp_path / "small.png")
    source, model = folders["target"] / "00.png", ["--model", boxes_model]
    status, _, said = cli("vary", source, *model, "--mask", tmp_path / "small.png", "--out", tmp_path)
    assert status == 2 and "small.png is 8 x 8" in said and "00.png is 16 x 16" in said
    change = ["--to", folders["source"] / "01.png", "--mask", tmp_path / "mask.png", "--frames", 2]
    assert cli("edit", source, *model, *change, "--out", tmp_path, "--result", tmp_path / "new.png")[0] == 0
    with Image.open(tmp_path / "new.png") as made:
        assert np.array_equal(np.asarray(made)[:, 8:], np.asarray(photo(0))[:, 8:])

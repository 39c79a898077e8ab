import numpy as np
import pytest

from bibridge import BibridgeError, inspect
from bibridge.config.presets import load_recipe, preset_names


@pytest.mark.parametrize("name", preset_names())
def test_every_preset_is_valid(name):
    assert load_recipe(name).train.batch_size > 0


def test_the_xl_recipe_changes_what_appendix_q_says_and_keeps_the_rest():
    large, xl = load_recipe("paper-l"), load_recipe("paper-xl")
    assert (large.train.steps, large.train.batch_size, large.train.learning_rate) == (200_000, 512, 1.5e-4)
    assert (xl.train.steps, xl.train.batch_size, xl.train.learning_rate) == (122_500, 1792, 2.5e-4)
    assert (xl.times.kind, xl.times.mean, xl.times.std, xl.repa.weight) == ("logit-normal", 0.4, 0.7, 0.75)
    assert (xl.transport, xl.text, xl.image, xl.train.ema) == (
        large.transport,
        large.text,
        large.image,
        0.9995,
    )


def test_settings_come_as_text_dotted_keys_or_sections():
    as_text = load_recipe("laptop", ["train.batch_size=8", "train.betas=[0.5, 0.6]", "network.shared=true"])
    mixed = load_recipe(
        "laptop", {"train.batch_size": 8, "train": {"betas": (0.5, 0.6)}, "network.shared": True}
    )
    assert as_text == mixed
    assert (mixed.train.batch_size, mixed.train.betas, mixed.network.shared) == (8, (0.5, 0.6), True)


def test_a_file_builds_on_its_base_and_a_new_budget_replaces_the_old(tmp_path):
    (tmp_path / "mine.toml").write_text(
        'base = "paper-l"\r\n[network]\r\nsize = "S"\r\ndepth = 10\r\n', "utf-8-sig"
    )
    recipe = load_recipe(tmp_path / "mine.toml", {"train.minutes": 2})
    assert (recipe.network.depth, recipe.network.width, recipe.network.patch) == (10, 384, 2)
    assert (recipe.train.steps, recipe.train.minutes) == (None, 2)


def test_a_file_is_judged_together_with_its_overrides_and_may_lie_in_the_home_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    (tmp_path / "mine.toml").write_text("[network]\nwidth = 96\nheads = 5")
    table = np.arange(40.0).reshape(20, 2)
    report = inspect((table, -table), recipe="~/mine.toml", set={"network.heads": 3, "network.kind": "mlp"})
    assert report["pairs"] == 20


@pytest.mark.parametrize(
    ("name", "settings", "message"),
    [
        ("paper", [], "Did you mean 'paper-l'"),
        ("laptop", ["train.batchsize=3"], "Did you mean 'train.batch_size'"),
        ("laptop", ["depth=3"], "network.depth"),
        ("laptop", ["train.batch_size=-1"], "train.batch_size = '-1'"),
        ("laptop", ["train.learning_rate=nan"], "finite"),
        ("laptop", ["train.batch_size"], "looks like train.batch_size=32"),
        ("laptop", ["network.size=XXL"], "Did you mean 'XL'"),
        ("laptop", ["network.heads=5"], "multiple of heads"),
        ("laptop", ["train.steps=5", "train.minutes=1"], "not both"),
        ("laptop", ["transport.kind=flow"], "needs network.output = raw and sampling.sampler = euler"),
    ],
)
def test_mistakes_are_named(name, settings, message):
    with pytest.raises(BibridgeError, match=message):
        load_recipe(name, settings)

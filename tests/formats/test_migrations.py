"""The tables of `older` account for every setting that a release had."""

from bibridge.config.presets import changed, flatten
from bibridge.config.recipe import default_recipe
from bibridge.older import settings


def test_every_old_setting_is_known_renamed_or_dropped():
    today = flatten(default_recipe().model_dump())
    assert settings.migrated({}).keys() - today.keys() == set()
    assert (settings.DROPPED | settings.RENAMED.keys()) & today.keys() == set()
    changed(default_recipe(), settings.migrated({}))


def test_one_line_renames_drops_adds_or_replaces_a_setting(monkeypatch):
    monkeypatch.setitem(settings.RENAMED, "train.clip", "optimiser.largest_norm")
    monkeypatch.setattr(settings, "DROPPED", {"train.ema"})
    monkeypatch.setitem(settings.ADDED, "train.finish", False)
    monkeypatch.setitem(settings.REPLACED, ("network.kind", "mlp"), {"network.kind": "first-mlp"})
    now = settings.migrated({"train.clip": 2.0, "train.ema": 0.5, "network.kind": "mlp"})
    assert (now["optimiser.largest_norm"], now["train.finish"], now["network.kind"]) == (
        2.0,
        False,
        "first-mlp",
    )
    assert not now.keys() & {"train.clip", "train.ema"}
    assert now["network.width"] == 128  # What version 2 took where a file left it out.

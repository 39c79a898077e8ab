"""Damaged weights, wild inputs and too few steps all get a word."""

import json
import shutil
import warnings
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file

from bibridge import BibridgeError, BibridgeWarning, Pipeline, translate_to_file


def zero_second_half(path):
    whole = path.read_bytes()
    path.write_bytes(whole[: len(whole) // 2].ljust(len(whole), b"\0"))


@pytest.fixture
def model(rows_model):
    return Path(shutil.copytree(rows_model, "model"))


@pytest.mark.parametrize("name", ["network.safetensors", "x0-codec.safetensors", "x1-columns.json"])
def test_one_changed_bit_in_any_file_is_noticed(model, name):
    content = bytearray((model / name).read_bytes())
    content[-3] ^= 1
    (model / name).write_bytes(content)
    with pytest.raises(BibridgeError, match="checksum"):
        Pipeline.from_pretrained(model)


def test_weights_without_a_checksum_open_and_the_commonest_damage_is_still_told(model, rows_pipeline):
    path = model / "network.safetensors"
    weights = {name: weight.clone() for name, weight in load_file(path).items()}
    save_file(weights, path)
    with warnings.catch_warnings(action="error"):
        assert Pipeline.from_pretrained(model, device="cpu").translate([1.5, 1.5]).tolist() == (
            rows_pipeline.translate([1.5, 1.5]).tolist()
        )
    zero_second_half(path)
    with pytest.raises(BibridgeError, match="ends in zeros"):
        Pipeline.from_pretrained(model)
    save_file({name: weight * torch.nan for name, weight in weights.items()}, path)
    with pytest.raises(BibridgeError, match="not finite"):
        Pipeline.from_pretrained(model)


def test_a_fill_value_is_refused_by_its_row_and_nothing_is_written(rows_pipeline):
    Path("new.csv").write_text("id,x,z\nfine,1.5,1.5\nfilled,9.96921e36,1.5\n")
    with pytest.raises(BibridgeError, match=r"1 of the 2 inputs \(filled\)"):
        translate_to_file("new.csv", rows_pipeline, "out.csv")
    assert not Path("out.csv").exists()


def test_inputs_far_outside_the_training_range_are_named(rows_pipeline):
    with warnings.catch_warnings(action="error"):
        rows_pipeline.translate(np.array([[0.5, 2.5]]))
    with pytest.warns(BibridgeWarning, match=r"\(row 2\) lie far outside"):
        rows_pipeline.translate(np.array([[1.5, 1.5], [1.5, -9]]), reverse=True)
    with pytest.raises(BibridgeError, match="20 of the 20 inputs .* Check their units"):
        rows_pipeline.translate(np.full((20, 2), 1500))


def test_results_that_overflow_are_refused(shapes_pipeline):
    with pytest.raises(BibridgeError, match="not finite"):
        shapes_pipeline.imagine("large red disc", guidance=1e38)


def test_a_sampler_with_too_few_steps_warns(shapes_pipeline):
    for sampler, steps in (("euler", 1), ("euler", 4), ("probability-flow", 1)):
        with pytest.warns(BibridgeWarning, match=f"too few for the sampler {sampler}"):
            shapes_pipeline.imagine("large red disc", sampler=sampler, steps=steps)
    with warnings.catch_warnings(action="error"):
        for sampler, steps in (("euler", 24), ("probability-flow", 8), ("multistep", 2), ("bridge", 2)):
            shapes_pipeline.imagine("large red disc", sampler=sampler, steps=steps)


@pytest.fixture
def text_model():
    transformers = pytest.importorskip("transformers")
    sizes = {"vocab_size": 8, "hidden_size": 8, "num_attention_heads": 1, "intermediate_size": 8}
    config = transformers.BertConfig(num_hidden_layers=1, **sizes)
    return lambda folder: transformers.BertModel(config, add_pooling_layer=False).save_pretrained(folder)


def test_a_pretrained_model_may_lack_only_what_is_never_run(text_model):
    from bibridge.runtime.pretrained import load_weights

    text_model("bert")
    assert load_weights("transformers", "AutoModel", "bert").config.hidden_size == 8
    weights = {name: weight.clone() for name, weight in load_file("bert/model.safetensors").items()}
    del weights["encoder.layer.0.output.dense.weight"]
    save_file(weights, "bert/model.safetensors", {"format": "pt"})
    with pytest.raises(BibridgeError, match="would be random: encoder.layer.0.output.dense.weight"):
        load_weights("transformers", "AutoModel", "bert")


def test_token_tables_follow_the_hubs_revision(text_model, tmp_path, monkeypatch):
    from bibridge.modalities.text.pretrained_table import build_table

    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    repository, tables = tmp_path / "models--someone--bert", []
    (repository / "refs").mkdir(parents=True)
    for commit in ("a" * 40, "b" * 40):
        text_model(repository / "snapshots" / commit)
        (repository / "refs" / "main").write_text(commit)
        tables.append(build_table("someone/bert", 8, 4, torch.device("cpu")))
    assert not torch.equal(*tables)


@pytest.mark.usefixtures("less_waiting")
def test_a_comparison_scores_again_after_bibridge_changes(two_tables, monkeypatch, capsys):
    from bibridge import compare

    def scores_again():
        compare(**two_tables, out="out", steps=1, method="bit", count=2, set={"network.width": 32})
        return "Scoring bit" in capsys.readouterr().err

    assert [scores_again(), scores_again()] == [True, False]
    monkeypatch.setattr("bibridge.workflows.comparison_folder._code_digest", lambda: "changed")
    assert scores_again()
    assert json.loads(Path("out/comparison.json").read_text())["results"][0]["name"] == "bit"

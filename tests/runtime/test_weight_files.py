import sys
from pathlib import Path

import pytest
import torch

from bibridge import BibridgeError
from bibridge.runtime.pretrained import load_weights
from bibridge.runtime.tensor_files import read_tensors, write_tensors


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux lists what a process has mapped")
def test_tensors_do_not_hold_on_to_their_file(tmp_path):
    write_tensors(tmp_path / "held.safetensors", {"weight": torch.ones(5000)})
    tensors = read_tensors(tmp_path / "held.safetensors")
    assert str(tmp_path) not in Path("/proc/self/maps").read_text()
    assert tensors["weight"].sum() == 5000


def test_bin_weights_load_offline_from_the_hubs_cache_but_not_from_a_users_folder(tmp_path, monkeypatch):
    transformers = pytest.importorskip("transformers")
    monkeypatch.setenv("DISABLE_SAFETENSORS_CONVERSION", "1")  # transformers would ask the hub for it.
    sizes = {"hidden_size": 4, "num_hidden_layers": 1, "num_attention_heads": 1, "intermediate_size": 4}
    model = transformers.BertModel(transformers.BertConfig(vocab_size=5, **sizes))
    repository, commit = tmp_path / "models--owner--old", "0" * 40
    folder = repository / "snapshots" / commit
    model.config.save_pretrained(folder)
    torch.save(model.state_dict(), folder / "pytorch_model.bin")
    (repository / "refs").mkdir()
    (repository / "refs" / "main").write_text(commit)

    loaded = load_weights("transformers", "AutoModel", "owner/old", cache_dir=tmp_path, local_files_only=True)
    torch.testing.assert_close(loaded.state_dict(), model.state_dict())
    with pytest.raises(BibridgeError, match="safetensors"):
        load_weights("transformers", "AutoModel", str(folder))

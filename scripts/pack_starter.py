"""Make a trained model a built-in one: python scripts/pack_starter.py emoji|portraits MODEL

Its weights are halved to float16. A card that is there, which says what the model can and cannot do, stays.
"""

import argparse
import shutil
from pathlib import Path
from typing import Any

import numpy as np

import bibridge
from bibridge.catalogue.novelty import novelty
from bibridge.data.store import CONTENTS, HEADER_FILE
from bibridge.model.folder import CONFIG_FILE, load_model
from bibridge.model.hub import PORTRAITS, STARTER, built_in_folder
from bibridge.runtime.files import write_json
from bibridge.runtime.stored import read_header
from bibridge.runtime.tensor_files import read_tensors, write_tensors

_FAMILIAR_SHARE = 0.95
# The studio offers them, and the demo draws the first three. The second and third are held-out pairings.
_PORTRAIT_EXAMPLES = {
    "prompts": [
        "a smiling person with a bun and glasses, in a red top",
        "a person with an afro and sunglasses",
        "a laughing person in a purple top",
        "a person with a turban and a beard",
        "a grinning person with long blond hair",
        "a surprised person with a ginger mohawk",
        "a person with dark skin and braids",
        "a sad person with a beanie, in a blue top",
        "an angry person with a bald head and an eyepatch",
        "a smiling person with a hijab",
        "a serious person with a hat and a goatee",
        "a lovestruck person with dreadlocks",
        "a worried person with short grey hair",
        "a person with light skin and a bob, in a green top",
        "a person with a flattop and a moustache",
        "a person with hair knots, in a yellow top",
    ],
    "edit": [
        "a smiling person with short hair and glasses, in a blue top",
        "a smiling person with short hair and sunglasses, in a blue top",
    ],
}


def familiar_within(folder: Path) -> float:
    """The novelty that nearly all its training emoji stay below, even at half their size and off centre."""
    model = load_model(folder)
    pictures = [pair.image for pair in bibridge.read_pairs("emoji") if pair.split == "train"]
    pictures = [picture.rotate(0, translate=(1, 0), fillcolor="white") for picture in pictures]
    return round(float(np.quantile(novelty(model, model.x1.encode(pictures)), _FAMILIAR_SHARE)), 3)


def finish_emoji(model: Path, packed: Path, config: dict[str, Any]) -> None:
    # Its captions are public, and only the run's store still has them.
    encoding = model / "run" / "store" / CONTENTS
    for file in encoding.glob("x0-*"):
        shutil.copy(file, packed)
    config["codecs"]["x0"] = read_header(encoding / HEADER_FILE, "store")["codecs"]["x0"]
    codec = read_tensors(model / "x1-codec.safetensors")
    halved = {name: weight.half() for name, weight in codec.items() if name.startswith("decoder.")}
    write_tensors(packed / "x1-codec.safetensors", codec | halved)
    # In place of paths on the machine that trained it.
    config["history"]["data"] = "emoji at 64x64"
    config["history"]["recipe"]["compact"]["phrasings"] = None
    config["model"]["sections"]["compact"]["familiar_within"] = familiar_within(model)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", choices=(STARTER, PORTRAITS))
    parser.add_argument("model", type=Path)
    options = parser.parse_args()
    model, packed = options.model, built_in_folder(options.name)
    config, weights = read_header(model / CONFIG_FILE, "model"), read_tensors(model / "network.safetensors")

    packed.mkdir(exist_ok=True)
    halved = {name: each.half() if each.is_floating_point() else each for name, each in weights.items()}
    write_tensors(packed / "network.safetensors", halved)
    for file in packed.glob("x[01]-*"):
        file.unlink()
    for file in model.glob("x[01]-*"):
        shutil.copy(file, packed)
    if not (packed / "README.md").exists():
        shutil.copy(model / "README.md", packed)
    if options.name == STARTER:
        finish_emoji(model, packed, config)
    else:
        config["history"] |= {"data": "Open Peeps", "examples": _PORTRAIT_EXAMPLES}
    write_json(packed / CONFIG_FILE, config)
    print(f"{packed} holds {sum(file.stat().st_size for file in packed.iterdir()) / 1e6:.1f} MB.")


if __name__ == "__main__":
    main()

"""Make a trained model the package's starter: python scripts/pack_starter.py MODEL

Its weights are halved to float16. The card, which says what it can and cannot do, stays.
"""

import argparse
import shutil
from pathlib import Path

import numpy as np

import bibridge
from bibridge.catalogue.familiarity import strangeness
from bibridge.data.store import CONTENTS, HEADER_FILE
from bibridge.model.folder import CONFIG_FILE, load_model
from bibridge.runtime.files import write_json
from bibridge.runtime.stored import read_header
from bibridge.runtime.tensor_files import read_tensors, write_tensors

STARTER = Path(__file__).parents[1] / "src" / "bibridge" / "model" / "starter"
_FAMILIAR_SHARE = 0.95


def familiar_within(folder: Path) -> float:
    """The strangeness that nearly all its training emoji stay below, even at half their size and off centre."""
    model = load_model(folder)
    pictures = [pair.image for pair in bibridge.read_pairs("emoji") if pair.split == "train"]
    pictures = [picture.rotate(0, translate=(1, 0), fillcolor="white") for picture in pictures]
    return round(float(np.quantile(strangeness(model, model.x1.encode(pictures)), _FAMILIAR_SHARE)), 3)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    model = parser.parse_args().model

    weights = read_tensors(model / "network.safetensors")
    write_tensors(STARTER / "network.safetensors", {name: weight.half() for name, weight in weights.items()})
    for file in STARTER.glob("x[01]-*"):
        file.unlink()
    # Its captions are public, and only the run's store still has them.
    encoding = model / "run" / "store" / CONTENTS
    for file in (*encoding.glob("x0-*"), *model.glob("x1-*")):
        shutil.copy(file, STARTER)
    codec = read_tensors(model / "x1-codec.safetensors")
    halved = {name: weight.half() for name, weight in codec.items() if name.startswith("decoder.")}
    write_tensors(STARTER / "x1-codec.safetensors", codec | halved)
    config = read_header(model / CONFIG_FILE, "model")
    config["codecs"]["x0"] = read_header(encoding / HEADER_FILE, "store")["codecs"]["x0"]
    # In place of paths on the machine that trained it.
    config["history"]["data"] = "emoji at 64x64"
    config["history"]["recipe"]["compact"]["phrasings"] = None
    config["model"]["sections"]["compact"]["familiar_within"] = familiar_within(model)
    write_json(STARTER / CONFIG_FILE, config)


if __name__ == "__main__":
    main()

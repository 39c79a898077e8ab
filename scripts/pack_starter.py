"""Make a trained model the package's starter: python scripts/pack_starter.py MODEL

Its weights are halved to float16. The card, which says what it can and cannot do, stays.
"""

import argparse
import shutil
from pathlib import Path

from bibridge.model.folder import CONFIG_FILE, FORMAT_VERSION
from bibridge.runtime.files import read_versioned, write_json
from bibridge.runtime.tensor_files import read_tensors, write_tensors

STARTER = Path(__file__).parents[1] / "src" / "bibridge" / "model" / "starter"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    model = parser.parse_args().model

    weights = read_tensors(model / "network.safetensors")
    write_tensors(STARTER / "network.safetensors", {name: weight.half() for name, weight in weights.items()})
    for file in model.glob("x[01]-*"):
        shutil.copy(file, STARTER)
    config = read_versioned(model / CONFIG_FILE, "model", FORMAT_VERSION)
    config["history"]["data"] = "emoji at 64x64"  # In place of a path on the machine that trained it.
    write_json(STARTER / CONFIG_FILE, config)


if __name__ == "__main__":
    main()

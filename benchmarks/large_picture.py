"""The time and peak memory of translating ever larger pictures. The bars: 2 GB at 8,000 pixels a side, and a time for
each pixel that is at most half as much again as at a quarter of that side."""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image


def seconds_and_megabytes(model: str, picture: Path, side: int, options: list[str]) -> tuple[float, float]:
    """Of the command, on a mosaic of the picture."""
    with tempfile.TemporaryDirectory() as folder, Image.open(picture) as small:
        places = np.ix_(np.arange(side) % small.height, np.arange(side) % small.width)
        Image.fromarray(np.asarray(small)[places]).save(source := f"{folder}/large.png", compress_level=1)
        command = [
            "translate",
            source,
            "--model",
            model,
            "--out",
            f"{folder}/out.tif",
            "--device",
            "cpu",
            *options,
        ]
        _, status, usage = os.wait4(subprocess.Popen([sys.executable, "-m", "bibridge", *command]).pid, 0)
    if status:
        sys.exit("Translating failed.")
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other flags go to `bibridge translate`.")
    parser.add_argument("model")
    parser.add_argument("picture", type=Path, help="a grey or colour picture of the model's source side")
    parser.add_argument("--side", type=int, default=8000)
    given, options = parser.parse_known_args()

    sides = given.side // 4, given.side
    found = [seconds_and_megabytes(given.model, given.picture, side, options) for side in sides]
    for side, (seconds, megabytes) in zip(sides, found, strict=True):
        print(f"{side:,} x {side:,}: {seconds:,.0f} CPU seconds, {megabytes:,.0f} MB.")
    return int(found[1][1] > 2000 or found[1][0] > 1.5 * 16 * found[0][0])


if __name__ == "__main__":
    sys.exit(main())

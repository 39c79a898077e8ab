"""The peak memory of a short run on CamVid, and on ten times its rows. The bar: a tenth more, at most."""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq


def peak_megabytes(rows: pa.Table, steps: int) -> float:
    with tempfile.TemporaryDirectory() as folder:
        data = Path(folder, "pairs.parquet")
        # One row group, as a user's file would have. A dictionary would store the copies once.
        pq.write_table(rows, data, use_dictionary=False)
        command = ["train", str(data), "--out", f"{folder}/run", "--steps", str(steps), "--device", "cpu"]
        _, status, usage = os.wait4(subprocess.Popen([sys.executable, "-m", "bibridge", *command]).pid, 0)
    if status:
        sys.exit("Training failed.")
    return usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=Path("../shared/data/pairs/camvid128.parquet"))
    parser.add_argument("--steps", type=int, default=10)
    options = parser.parse_args()

    rows = pq.read_table(options.data)
    few, many = (peak_megabytes(pa.concat_tables([rows] * times), options.steps) for times in (1, 10))
    print(f"{len(rows):,} pairs: {few:,.0f} MB. {10 * len(rows):,} pairs: {many:,.0f} MB.")
    return int(many > 1.1 * few)


if __name__ == "__main__":
    sys.exit(main())

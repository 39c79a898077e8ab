"""`bibridge imagine fox`, from the command to its picture, beside `import torch`. The bar is 1.3 times."""

import argparse
import compileall
import resource
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import median

import bibridge


def cpu_seconds(*arguments: str) -> float:
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    subprocess.run([sys.executable, *arguments], check=True, capture_output=True)
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    rounds = range(parser.parse_args().rounds)
    compileall.compile_dir(Path(bibridge.__file__).parent, quiet=1)  # As pip does, and has done for torch.
    with tempfile.TemporaryDirectory() as out:
        jobs = ("-c", "import torch"), ("-m", "bibridge", "imagine", "fox", "--out", out)
        bare, whole = zip(*([cpu_seconds(*job) for job in jobs] for _ in rounds), strict=True)
    ratio = median(whole) / median(bare)
    print(f"import torch: {median(bare):.2f} s. imagine fox: {median(whole):.2f} s, or {ratio:.2f} times.")
    return int(ratio > 1.3)


if __name__ == "__main__":
    sys.exit(main())

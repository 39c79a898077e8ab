"""Builds the wheel, and runs the main jobs with nothing but it and what it requires without any extra.

The requirements are linked from this environment, which is far quicker than installing torch again.
"""

import subprocess
import sys
import tempfile
import venv
from importlib.metadata import Distribution, distribution
from pathlib import Path

from packaging.requirements import Requirement

ROOT = Path(__file__).resolve().parents[1]
LARGEST_WHEEL_MB = 45


def required(package: Distribution, extras: set[str], found: dict[str, Distribution]) -> None:
    for requirement in map(Requirement, package.requires or []):
        marker = requirement.marker
        if marker is None or any(marker.evaluate({"extra": extra}) for extra in ("", *extras)):
            needed = distribution(requirement.name)
            if needed.name not in found or requirement.extras:
                found[needed.name] = needed
                required(needed, requirement.extras, found)


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        venv.create(Path(scratch, "bare"), symlinks=True)
        python, (packages,) = Path(scratch, "bare/bin/python"), Path(scratch).glob("bare/lib/*/site-packages")
        pip = [sys.executable, "-m", "pip", "--quiet"]
        subprocess.run([*pip, "wheel", "--no-deps", "--wheel-dir", scratch, ROOT], check=True)
        (wheel,) = Path(scratch).glob("*.whl")
        if (size := wheel.stat().st_size / 1e6) > LARGEST_WHEEL_MB:
            sys.exit(f"The wheel has {size:.1f} MB, and may have {LARGEST_WHEEL_MB}.")
        subprocess.run([*pip, "install", "--no-deps", "--target", packages, wheel], check=True)
        for config in ROOT.glob("src/bibridge/model/*/config.json"):
            if not (packages / config.relative_to(ROOT / "src")).exists():
                sys.exit(f"The wheel lacks the built-in model in {config.parent}.")
        found: dict[str, Distribution] = {}
        required(Distribution.at(next(packages.glob("bibridge-*.dist-info"))), set(), found)
        for package in found.values():
            for top in {file.parts[0] for file in package.files or []} - {"..", "__pycache__"}:
                if not (packages / top).exists():
                    (packages / top).symlink_to(str(package.locate_file(top)))
        subprocess.run([python, "-I", ROOT / "scripts" / "main_jobs.py"], check=True)
    print(f"The wheel has {size:.1f} MB, and works with its {len(found)} requirements alone.")


if __name__ == "__main__":
    main()

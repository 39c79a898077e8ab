"""Pins the public interface as it is now, in tests/public_interface.txt.

Read the difference before you commit it: every line that goes is something that users may rely on.
"""

import sys
from pathlib import Path

from bibridge.runtime.files import write_text

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from public_interface import SNAPSHOT, interface_lines

if __name__ == "__main__":
    write_text(SNAPSHOT, "\n".join(interface_lines()) + "\n")

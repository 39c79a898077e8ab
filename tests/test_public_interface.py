"""Scripts and notebooks that work with one release must work with the next."""

import runpy
from pathlib import Path

from public_interface import SNAPSHOT, commands, interface_lines

ROOT = Path(__file__).parents[1]
PINNED = SNAPSHOT.read_text(encoding="utf-8").splitlines()


def test_nothing_public_was_removed_or_changed():
    present = interface_lines()
    assert [line for line in PINNED if line not in present] == [], "This breaks what users have written."


def test_all_that_is_public_is_pinned():
    new = [line for line in interface_lines() if line not in PINNED]
    assert new == [], "If these are here to stay, run scripts/write_interface_snapshot.py."


def test_the_command_reference_is_current():
    script = runpy.run_path(str(ROOT / "scripts" / "write_command_reference.py"))
    written = script["PAGE"].read_text(encoding="utf-8")
    assert written == script["command_reference"](), "Run scripts/write_command_reference.py."


def test_every_command_and_flag_has_help():
    lacking = [command.name for command in commands() if not command.help]
    lacking += [f"{each.name} {flag.name}" for each in commands() for flag in each.flags if not flag.help]
    assert lacking == []

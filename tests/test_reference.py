"""The reference is made from the code."""

import runpy
from pathlib import Path

SCRIPT = runpy.run_path(str(Path(__file__).parents[1] / "scripts" / "write_command_reference.py"))


def test_the_command_reference_is_current():
    written = SCRIPT["PAGE"].read_text(encoding="utf-8")
    assert written == SCRIPT["command_reference"](), "Run scripts/write_command_reference.py."


def test_every_command_and_flag_has_help():
    commands = SCRIPT["commands"]()
    lacking = [command.name for command in commands if not command.help]
    lacking += [f"{each.name} {flag.name}" for each in commands for flag in each.flags if not flag.help]
    assert lacking == []

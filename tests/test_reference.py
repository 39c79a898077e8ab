"""The reference is made from the code."""

import runpy
from pathlib import Path

SCRIPT = runpy.run_path(str(Path(__file__).parents[1] / "scripts" / "write_reference.py"))


def test_the_reference_is_current():
    written = SCRIPT["PAGE"].read_text(encoding="utf-8")
    assert written == SCRIPT["reference"](), "Run scripts/write_reference.py."


def test_every_command_and_flag_has_help():
    commands = SCRIPT["commands"]()
    lacking = [command.name for command in commands if not command.help]
    lacking += [f"{each.name} {flag.name}" for each in commands for flag in each.flags if not flag.help]
    assert lacking == []


def test_every_setting_and_public_name_has_a_docstring():
    sections = SCRIPT["settings"]().items()
    lacking = [
        f"{name}.{setting.name}" for name, listed in sections for setting in listed if not setting.help
    ]
    lacking += [name for name, value in SCRIPT["public_names"]().items() if not value.__doc__]
    assert lacking == []

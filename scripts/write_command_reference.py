"""Writes docs/commands.md from the commands' own help."""

import sys
from pathlib import Path

from bibridge.runtime.files import write_text

ROOT = Path(__file__).parents[1]
sys.path.insert(0, str(ROOT / "tests"))
from public_interface import Command, Flag, commands  # noqa: E402

PAGE = ROOT / "docs" / "commands.md"
INTRODUCTION = """\
<!-- Written by scripts/write_command_reference.py. Change the help in src/bibridge/cli, and run that again. -->
# Commands

`bibridge COMMAND --help` prints the same as this page, and `bibridge --version` the version. Results go to standard
output, and progress to standard error. A mistake in the input ends with status 2 and a message.
[Recipes](recipes.md) lists the keys of `--set`.
"""


def command_reference() -> str:
    _, *listed = commands()
    overview = ["| Command | |", "|---|---|"]
    for command in listed:
        name = command.name.split()[1]
        overview.append(f"| [`{name}`](#{name}) | {_cell(command.help.splitlines()[0])} |")
    return "\n".join([INTRODUCTION, *overview, *(line for each in listed for line in _section(each)), ""])


def _section(command: Command) -> list[str]:
    usage = [command.name, *(_usage(flag) for flag in command.flags if flag.position or flag.required)]
    return [
        f"\n## {command.name.split()[1]}\n",
        f"```sh\n{' '.join(usage)} [OPTIONS]\n```\n",
        f"{command.help}\n",
        "| | Default | |",
        "|---|---|---|",
        *(f"| `{_cell(_spelled(flag))}` | {_default(flag)} | {_cell(flag.help)} |" for flag in command.flags),
    ]


def _spelled(flag: Flag) -> str:
    return f"{flag.name} {flag.value}".strip() + "..." * flag.repeatable


def _usage(flag: Flag) -> str:
    return _spelled(flag) if flag.required else f"[{_spelled(flag)}]"


def _default(flag: Flag) -> str:
    if flag.required:
        return "required"
    if flag.default_in_words:
        return _cell(flag.default_in_words)
    return "" if flag.default is None or flag.default is False else f"`{flag.default}`"


def _cell(text: str) -> str:
    return " ".join(text.split()).replace("|", r"\|").replace("<", "&lt;")


if __name__ == "__main__":
    write_text(PAGE, command_reference())

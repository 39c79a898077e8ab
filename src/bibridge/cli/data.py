"""The commands that read data and train nothing."""

import json as json_format
from pathlib import Path
from typing import Annotated, Any, Unpack

from typer import Argument, Option

from bibridge.cli import options
from bibridge.cli.printing import show
from bibridge.runtime.errors import BibridgeError
from bibridge.runtime.signatures import with_shared_keywords

_SKIPS_SHOWN = 10


@with_shared_keywords
def inspect(
    data: options.Data = None,
    json: options.Json = False,
    out: Annotated[Path | None, Option(help="A folder for a contact sheet and the list of skips.")] = None,
    recipe: options.Recipe = None,
    set: options.Set = None,
    task: options.Task = None,
    **flags: Unpack[options.DataFlags],
) -> None:
    """Show what training would read, and what it would skip and why."""
    arguments = options.as_keywords(locals())
    from bibridge.workflows.inspect import inspect

    report = inspect(**arguments)
    show(json_format.dumps(report, indent=2) if json else _in_words(report))
    if report["problem"]:
        raise BibridgeError(report["problem"])


@with_shared_keywords
def prepare(
    data: Annotated[str, Argument(metavar="DATA", help="Captioned images, or emoji.")],
    out: Annotated[Path, Option(help="The store to write, or to finish.")],
    recipe: options.Recipe = None,
    set: options.Set = None,
    device: options.Device = None,
    **flags: Unpack[options.CaptionFlags],
) -> None:
    """Encode captioned images once, for any number of runs. Optional: train does it by itself."""
    arguments = options.as_keywords(locals())
    from bibridge.workflows.prepare import prepare

    show(prepare(**arguments))


def _in_words(report: dict[str, Any]) -> str:
    skips = report["skipped"]
    apart = ("skipped", "problem", "format_version")
    facts = {name: value for name, value in report.items() if not name.startswith(apart)}
    lines = [f"{name.replace('_', ' ').capitalize()}: {_shown(value)}" for name, value in facts.items()]
    reasons = ", ".join(f"{reason}: {count:,}" for reason, count in report["skipped_by_reason"].items())
    lines.append(f"Skipped: {len(skips):,}" + (f" ({reasons})" if skips else ""))
    named = list(dict.fromkeys(_skip_in_words(**skip) for skip in skips))
    lines += named[:_SKIPS_SHOWN]
    if len(named) > _SKIPS_SHOWN:
        lines.append(f"  and {len(named) - _SKIPS_SHOWN:,} more. --json and --out list them all.")
    return "\n".join(lines)


def _skip_in_words(item: str, reason: str, detail: str) -> str:
    return f"  {item}: {reason}" + (f" ({detail})" if detail else "")


def _shown(value: Any) -> str:
    if isinstance(value, dict):
        return ", ".join(f"{name.replace('_', ' ')} {_shown(each)}" for name, each in value.items()) or "none"
    return f"{value:,}" if isinstance(value, int) else str(value)

"""The commands that read data and train nothing."""

import json as json_format
from pathlib import Path
from typing import Annotated, Any, Unpack

import bibridge
from bibridge import keywords
from bibridge.cli.options import Data, Json
from bibridge.cli.printing import show
from bibridge.runtime.errors import BibridgeError
from bibridge.runtime.signatures import Help

_SKIPS_SHOWN = 10


def inspect(
    data: Data = None,
    *,
    json: Json = False,
    out: Annotated[Path | None, Help("A folder for a contact sheet and the list of skips.")] = None,
    **flags: Unpack[keywords.InspectKeywords],
) -> None:
    """Show what training would read, and what it would skip and why."""
    report = bibridge.inspect(data, out=out, **flags)
    show(json_format.dumps(report, indent=2) if json else _in_words(report))
    if report["problem"]:
        raise BibridgeError(report["problem"])


def prepare(
    data: Annotated[str, Help("Captioned images, or emoji.", value="DATA")],
    *,
    out: Annotated[Path, Help("The store to write, or to finish.")],
    **flags: Unpack[keywords.PrepareKeywords],
) -> None:
    """Encode captioned images once, for any number of runs. Optional: train does it by itself."""
    show(bibridge.prepare(data, out, **flags))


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

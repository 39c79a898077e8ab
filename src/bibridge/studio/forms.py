"""How a task describes its tabs. The page draws them, and holds all that the user enters."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from bibridge.model.bridge_model import BridgeModel
from bibridge.runtime.errors import BibridgeError, require_between, require_choice
from bibridge.sampling.sampling import Choices

_LONGEST_TEXT, _MOST_STEPS = 2000, 1000
_OWN = "the model's own"

Shown = dict[str, Any]
"""JSON for the page."""


@dataclass(frozen=True)
class Field:
    kind: str
    key: str
    """The job's keyword."""
    label: str
    read: Callable[[Any], Any]
    """From what the page sends to what the job takes."""
    looks: Mapping[str, Any] = field(default_factory=dict)
    """For static/fields.js. These are common to all kinds:

    value: what it starts with. hint: a line below it. slot: the name under which other tabs share its value.
    when: [key, value] of a choice that it is shown for. belongs_to: the key of a field whose change clears it.
    suggested_by: a lookup, whose answer stands in it until the user types.
    """

    def described(self) -> Shown:
        return {"kind": self.kind, "key": self.key, "label": self.label, **self.looks}


@dataclass(frozen=True)
class Job:
    work: Callable[..., Any]
    """Takes `Choices`, and then each field's value by its key."""
    fields: Sequence[Field] = ()

    def __call__(self, choices: Choices, values: Mapping[str, Any]) -> Any:
        def is_shown(each: Field) -> bool:
            return "when" not in each.looks or values.get(each.looks["when"][0]) == each.looks["when"][1]

        given = {
            each.key: each.read(values.get(each.key, each.looks.get("value"))) if is_shown(each) else None
            for each in self.fields
        }
        return self.work(choices, **given)


@dataclass(frozen=True)
class Tab:
    key: str
    title: str
    about: str
    action: str
    """What its button says."""
    job: Job
    absent: str | None = None
    """Why this model cannot serve it."""
    looks: Mapping[str, Any] = field(default_factory=dict)

    def described(self) -> Shown:
        words = {name: getattr(self, name) for name in ("key", "title", "about", "action", "absent")}
        return words | {"fields": [each.described() for each in self.job.fields], **self.looks}


@dataclass(frozen=True)
class Page:
    about: str
    tabs: Sequence[Tab]
    lookups: Mapping[str, Job] = field(default_factory=dict)
    """What the page asks for by itself, such as examples."""

    @cached_property
    def jobs(self) -> dict[str, Job]:
        return {tab.key: tab.job for tab in self.tabs} | dict(self.lookups)

    def described(self) -> Shown:
        # The page opens on a tab that works.
        tabs = sorted(self.tabs, key=lambda tab: tab.absent is not None)
        return {"about": self.about, "tabs": [tab.described() for tab in tabs]}


def text(
    key: str, label: str, kind: str = "text", longest: int | None = _LONGEST_TEXT, **looks: Any
) -> Field:
    def read(value: Any) -> str:
        if not isinstance(value, str):
            raise BibridgeError(f"{label} must be text.")
        if longest and len(value) > longest:
            raise BibridgeError(
                f"{label} has {len(value):,} letters, and the studio takes {longest:,}. Shorten it."
            )
        return value

    return Field(kind, key, label, read, {"value": ""} | looks)


def slider(
    key: str, label: str, least: float, most: float, value: float, step: float = 1, **looks: Any
) -> Field:
    def read(given: Any) -> float:
        require_between(label, given, least, most)
        return type(step)(given)

    return Field(
        "slider", key, label, read, {"min": least, "max": most, "step": step, "value": value} | looks
    )


def choice(key: str, label: str, options: Mapping[str, str], **looks: Any) -> Field:
    """`options` has the words for each value. The first is chosen at the start."""

    def read(value: Any) -> str:
        require_choice(label.lower(), value, options)
        return str(value)

    return Field(
        "choice", key, label, read, {"options": [*options.items()], "value": next(iter(options))} | looks
    )


def upload(
    kind: str, key: str, label: str, own: Callable[[str], Any], optional: bool = False, **looks: Any
) -> Field:
    """A "picture" or a "file", which the job gets as what `own` makes of its path."""

    def read(value: Any) -> Any:
        if optional and value is None:
            return None
        if not isinstance(value, dict) or not isinstance(value.get("path"), str):
            raise BibridgeError(f"Choose a {kind} first.")
        return own(value["path"])

    return Field(kind, key, label, read, looks)


def sampling_fields(model: BridgeModel, seed: int) -> list[Field]:
    return [
        text("seed", "Seed", value=str(seed)),
        choice("sampler", "Sampler", {"": _OWN} | {name: name for name in model.transport.samplers}),
        text("steps", "Steps", placeholder=_OWN),
        text("guidance", "Guidance", placeholder=_OWN),
    ]


def read_choices(settings: Mapping[str, str]) -> Choices:
    def number(key: str, kind: type) -> Any:
        typed = settings.get(key, "").strip()
        try:
            return kind(typed) if typed else None
        except ValueError:
            what = f"a {'whole ' * (kind is int)}number"
            raise BibridgeError(f"{key.capitalize()} must be {what}, not {typed[:40]!r}.") from None

    steps = number("steps", int)
    if steps is not None and steps > _MOST_STEPS:
        raise BibridgeError(f"The studio takes at most {_MOST_STEPS:,} steps, since a job cannot be stopped.")
    return Choices(
        number("seed", int) or 0, settings.get("sampler") or None, steps, number("guidance", float)
    )

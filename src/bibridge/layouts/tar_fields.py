"""Which members of a tar are the two sides, where they are not simply KEY.jpg and KEY.txt."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from bibridge.layouts.file_names import Role, is_companion, role_of, sample_key
from bibridge.layouts.sides import Sides
from bibridge.runtime.errors import BibridgeError, some_of

_ROLES: tuple[Role, Role] = ("first", "second")


class TarFields(NamedTuple):
    """In WebDataset, a field is all that follows the first dot. None stands for the modality's usual suffixes."""

    first: str | None
    second: str | None

    def place(self, name: str, sides: Sides) -> tuple[str, Role | None]:
        """The key of a member's sample, and what the member is to it."""
        role = role_of(name, sides)
        for field, own in zip(self, _ROLES, strict=True):
            if field and name.endswith(f".{field}"):
                return sample_key(name.removesuffix(field), sides), "json" if role == "json" else own
            if field and role == "first" and not sides.inline:
                # KEY.input.png for the field input, or input/KEY.png in a tar of two folders.
                if (stem := name.rpartition(".")[0]).endswith(f".{field}"):
                    return sample_key(stem, sides), own
                if f"/{field}/" in f"/{name}":
                    return sample_key(f"/{name}".replace(f"/{field}/", "/", 1)[1:], sides), own
        # JSON beside a named text is not read, so that it cannot stand in for an empty one.
        is_passed_over = (
            self.first if role == "first" else self.second and role in ("second", "json") and sides.inline
        )
        return sample_key(name, sides), None if is_passed_over else role


def by_field(names: Sequence[str]) -> list[dict[str, str]]:
    """The members of each sample."""
    samples: dict[tuple[str, str], dict[str, str]] = defaultdict(dict)
    for name in names:
        folder, _, file = name.rpartition("/")
        key, _, field = file.partition(".")
        samples[folder, key][field] = name
    return list(samples.values())


def find_fields(names: Sequence[str], sides: Sides, tar: str) -> TarFields:
    """From the flags, and from the `names` of the first members."""
    samples = by_field(names)
    counts = Counter(field for sample in samples for field in sample)
    first, second = ((side.column or "").lstrip(".") or None for side in sides.both)
    if sides.inline and second not in counts and any(role_of(name, sides) == "json" for name in names):
        second = None  # It is a key in the JSON.
    asked, known = TarFields(first, second), {*counts, *(field.rpartition(".")[0] for field in counts)}
    for side, field in zip(sides.both, asked, strict=True):
        is_absent = field and field not in (counts if sides.inline else known)
        if is_absent and len(samples) > 1 and any(len(sample) > 1 for sample in samples):
            raise BibridgeError(
                f"{tar} has no field {field!r}. Set {side.flag} to one of: {some_of(counts, 20)}."
            )
    if _pairs_any(names, asked, sides) if sides.inline else all(asked):
        return asked

    # The dots of a name such as v1.2.png or photo.cat.jpg do not start a field that most samples have.
    common = [
        field
        for field, count in counts.items()
        if count > (max(1, len(samples) / 2) if sides.inline else len(samples) / 2)
        and not (sides.inline and (field[:1].isdigit() or is_companion(f"key.{field}")))
    ]
    free = [field for field in common if not any(f"{field}.".startswith(f"{own}.") for own in asked if own)]
    firsts, seconds = (
        [own] if own else [f for f in free if side.modality.is_file(f".{f}") or f in side.modality.tar_fields]
        for side, own in zip(sides.both, asked, strict=True)
    )
    if not sides.inline and not any(asked):
        firsts, seconds = firsts[:1], seconds[1:]
    elif sides.inline and not (
        firsts and (seconds := seconds or [f for f in free if role_of(f".{f}", sides) == "json"])
    ):
        return asked
    if len(firsts) != 1 or len(seconds) != 1:
        raise BibridgeError(
            f"The samples of {tar} have the fields {some_of(common, 20)}. Name the {sides.first.name} with "
            f"{sides.first.flag}, and the {sides.second.name} with {sides.second.flag}."
        )
    return TarFields(firsts[0], seconds[0])


def _pairs_any(names: Sequence[str], fields: TarFields, sides: Sides) -> bool:
    places = [fields.place(name, sides) for name in names]
    firsts = {key for key, role in places if role == "first"}
    return any(key in firsts for key, role in places if role in ("second", "json"))

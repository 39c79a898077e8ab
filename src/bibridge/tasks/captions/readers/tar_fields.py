"""Which members of a tar are the image and the caption, where they are not simply KEY.jpg and KEY.txt."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from bibridge.runtime.errors import BibridgeError, some_of
from bibridge.tasks.captions.readers.columns import Options
from bibridge.tasks.captions.readers.file_names import Kind, is_companion, kind_of, sample_key

_BARE_FIELDS: dict[str, Kind] = {"img": "image", "image": "image", "cap": "text", "captions": "text"}


class Fields(NamedTuple):
    """In WebDataset, a field is all that follows the first dot. None stands for the usual suffixes."""

    image: str | None = None
    text: str | None = None

    def place(self, name: str) -> tuple[str, Kind | None]:
        """The key of a member's sample, and what the member is to it."""
        if self.image and name.endswith(f".{self.image}"):
            return sample_key(name.removesuffix(self.image)), "image"
        if self.text and name.endswith(f".{self.text}"):
            return sample_key(name.removesuffix(self.text)), "json" if kind_of(name) == "json" else "text"
        kind = kind_of(name)
        passed_over = (self.image and kind == "image") or (self.text and kind in ("text", "json"))
        # JSON beside a named caption is not read, so that it cannot stand in for an empty one.
        return sample_key(name), None if passed_over else kind


def find_fields(names: Sequence[str], options: Options, tar: str) -> Fields:
    """From the flags, and from the `names` of the first members."""
    samples = defaultdict(set)
    for name in names:
        folder, _, file = name.rpartition("/")
        key, _, suffix = file.partition(".")
        samples[folder, key].add(suffix)
    counts = Counter(field for fields in samples.values() for field in sorted(fields))
    image, text = ((flag or "").lstrip(".") or None for flag in (options.image_column, options.text_column))
    has_json = any(kind_of(name) == "json" for name in names)
    for flag, field in (("--image-column", image), ("--text-column", None if has_json else text)):
        if field and len(samples) > 1 and field not in counts and any(len(s) > 1 for s in samples.values()):
            raise BibridgeError(f"{tar} has no field {field!r}. Set {flag} to one of: {some_of(counts, 20)}.")
    asked = Fields(
        image, text if text in counts or not has_json else None
    )  # Or else it is a key in the JSON.
    if _pairs_any(names, asked):
        return asked
    # The dots of a name such as v1.2.png or photo.cat.jpg do not start a field that most samples have.
    common = [
        field
        for field, count in counts.items()
        if count > max(1, len(samples) / 2) and not field[:1].isdigit() and not is_companion(f"key.{field}")
    ]
    kinds = {field: _BARE_FIELDS.get(field) or kind_of(f".{field}") for field in common}
    images, texts, documents = ([f for f in common if kinds[f] == kind] for kind in ("image", "text", "json"))
    images, texts = (
        [asked.image] if asked.image else images,
        [asked.text] if asked.text else texts or documents,
    )
    if not (images and texts):
        return asked
    if images[1:] or texts[1:]:
        raise BibridgeError(
            f"The samples of {tar} have the fields {some_of(common, 20)}. "
            "Name the image with --image-column, and the caption with --text-column."
        )
    return Fields(images[0], texts[0])


def _pairs_any(names: Sequence[str], fields: Fields) -> bool:
    places = [fields.place(name) for name in names]
    images = {key for key, kind in places if kind == "image"}
    return any(key in images for key, kind in places if kind in ("text", "json"))

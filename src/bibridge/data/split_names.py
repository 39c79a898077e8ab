"""Which split a value, a file name or a folder name stands for."""

import re
import unicodedata
from collections.abc import Iterable
from functools import lru_cache

from bibridge.data.sources import Split

_NAMES: dict[str, Split] = {
    **dict.fromkeys(["train", "training", "trainval", "restval"], "train"),
    **dict.fromkeys(["validation", "validate", "val", "valid", "dev", "eval", "evaluation"], "validation"),
    **dict.fromkeys(["test", "testing", "holdout", "heldout"], "test"),
}
# Too common inside other names ("flux-dev") to count anywhere but at the start.
_WEAK_NAMES = frozenset({"dev", "eval", "evaluation", "valid", "validate"})
_FILLERS = frozenset({"set", "split", "data", "images", "imgs"})
_RANK: dict[Split | None, int] = {None: 0, "train": 1, "validation": 2, "test": 3}


class UnknownSplit(Exception):
    """The data names a split that may or may not be meant for training."""


def most_held_out(splits: Iterable[Split | None]) -> Split | None:
    return max(splits, key=_RANK.__getitem__, default=None)


def parse_split(value: object) -> Split | None:
    """The split that a cell names. None for an empty cell."""
    if value is None or value != value or not (text := str(value).strip()):  # NaN is pandas' empty cell.
        return None
    if split := _whole_name(text):
        return split
    raise UnknownSplit(f"{text[:40]!r} is not train, validation or test")


def split_of_folders(name: str) -> Split | None:
    """The split of a file that lies in a folder such as test/ or val2017/."""
    return most_held_out(map(_whole_name, name.split("/")[:-1]))


def split_of_data_file(name: str) -> Split | None:
    """The split of a table or a shard, such as train-00001.tar, captions_val2017.json or test/0.parquet."""
    words = _words(name.rpartition("/")[2])
    named = (_NAMES.get(word) for place, word in enumerate(words) if not place or word not in _WEAK_NAMES)
    return most_held_out([split_of_folders(name), *named])


@lru_cache(maxsize=1024)
def _whole_name(text: str) -> Split | None:
    return _NAMES.get("".join(word for word in _words(text) if word not in _FILLERS))


def _words(text: str) -> list[str]:
    plain = unicodedata.normalize("NFKC", text)
    return [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[^\W\d_A-Z]+", plain)]

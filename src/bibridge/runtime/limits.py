"""How much bibridge takes on. Each limit lies well above real use, and docs/reference.md lists them all."""

import math
from collections.abc import Callable, Sequence
from enum import Enum
from typing import Any

from bibridge.runtime.errors import BibridgeError, require_count


class Limit(Enum):
    """The most that is taken, and of what."""

    COUNT = 100_000, "samples for each source"
    PICTURES = 100_000, "pictures in one call"
    SHEET = 2_000, "pictures on one sheet"
    VALUES_IN_MEMORY = 4_000_000_000, "numbers in a result that is held in memory"
    VALUES_IN_FILE = 100_000_000_000, "numbers in a result that is written to a file"
    ANNOTATED_ROWS = 20_000_000, "samples in an .h5ad file"
    SAMPLING_STEPS = 100_000, "steps of a sampler"
    FRAMES = 1_000, "frames of an edit, or steps of a trace of cells"
    TIMES = 200, "times in one model of cells"
    CONDITIONS = 25_000, "conditions in one model of cells"
    TRAINING_STEPS = 1_000_000_000, "steps of training"
    TRAINING_MINUTES = 1_000_000, "minutes of training"
    BATCH = 1_000_000, "pairs in a batch"
    IMAGE_SIZE = 4_096, "pixels along the side of a model's or a judge's pictures"
    PIXELS = 500_000_000, "pixels in a picture that is read"
    WORKING_PIXELS = 16_777_216, "pixels in a picture as a model of paired pictures sees it"
    WORKERS = 256, "worker processes of a live data set"
    NETWORK_DEPTH = 1_000, "blocks in a network"
    NETWORK_WIDTH = 16_384, "channels in a network"
    NETWORK_SIZE = 1_000_000_000, "for a network's depth times the square of its width"
    SETTING = 10_000_000, "for any other whole number in a recipe, but a seed"
    COLUMNS = 1_000_000, "columns in a table"
    TABLE_BYTES = 2_000_000_000, "bytes of a gzipped table or a workbook, once it is unpacked"
    WORKSHEET_ROWS = 2_000_000, "rows in a worksheet"
    CAPTION = 50_000, "characters in a caption"
    CAPTION_FILE = 16 << 20, "bytes of a caption or JSON file, in a tar or beside an image"
    TAR_IMAGE = 1 << 30, "bytes of an image in a tar"
    PATTERN_NAMES = 1_000_000, "names that a range in braces stands for"
    NESTING = 100, "levels of nesting in JSON or TOML"

    def __init__(self, most: int, of: str) -> None:
        self.most, self.of = most, of


def require_within(limit: Limit, name: str, value: float, cure: str = "Ask for less.") -> None:
    """Refuse a `value` past the limit. `name` is what the user knows it by, as in "count is 5"."""
    if value > limit.most:
        raise BibridgeError(f"{name} is {value:,}, and the limit is {limit.most:,} {limit.of}. {cure}")


def require_amount(limit: Limit, name: str, value: Any, least: int = 1) -> None:
    """Refuse anything but a whole number from `least` to the limit."""
    require_count(name, value, least)
    require_within(limit, name, value)


def require_result(number: int, of: str, count: Any, shape: Sequence[int], streamed: bool = False) -> None:
    """The check of every verb, before its work, for `count` samples of `shape` for a `number` `of` sources.

    A shape of three axes is a picture's. A `streamed` result is written as it is drawn, and any other is held.
    """
    require_amount(Limit.COUNT, "count", count)
    samples = number * int(count)
    if len(shape) == 3:
        require_within(Limit.PICTURES, f"The number of {of} times count", samples)
    limit = Limit.VALUES_IN_FILE if streamed else Limit.VALUES_IN_MEMORY
    cure = f"Lower --count, or give fewer {of}."
    if not streamed:
        cure = "Ask for less. translate_to_file, and an --out folder, hold little at a time."
    sample = " x ".join(f"{length:,}" for length in shape)
    name = f"The size of the result ({number:,} {of} x count {count:,} x {sample} numbers)"
    require_within(limit, name, samples * math.prod(shape), cure)


def parse_nested(parse: Callable[[str], Any], text: str, name: object) -> Any:
    """`parse(text)`, for JSON or TOML from the file `name`. Parsers, and what walks their results, recurse."""
    limit = Limit.NESTING
    try:
        content = parse(text)
    except RecursionError:
        pass
    else:
        if sum(map(text.count, "[{.")) < limit.most or not _deeper_than(limit.most, content):
            return content
    raise BibridgeError(f"{name} is nested too deeply: the limit is {limit.most} {limit.of}. Flatten it.")


def _deeper_than(levels: int, content: Any) -> bool:
    level = [content]
    for _ in range(levels + 1):
        containers = [each for each in level if isinstance(each, dict | list)]
        if not containers:
            return False
        level = [
            inner for each in containers for inner in (each.values() if isinstance(each, dict) else each)
        ]
    return True

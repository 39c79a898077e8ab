"""Reading captioned images in the forms that users have them. docs/data-formats.md lists the forms."""

from bibridge.tasks.captions.readers.detect import open_source
from bibridge.tasks.captions.readers.emoji import BUILT_IN_EMOJI
from bibridge.tasks.captions.readers.pairs import Pair, read_pairs, require_enough

__all__ = ["BUILT_IN_EMOJI", "Pair", "open_source", "read_pairs", "require_enough"]

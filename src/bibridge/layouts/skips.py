"""Why a row is skipped. The modalities add reasons of their own."""

from bibridge.data.sources import Skip

MISSING_FILE = "missing file"
UNREADABLE_FILE = "unreadable file"
AMBIGUOUS_NAME = "several files have this name"
NO_PARTNER = "no partner"
HELD_OUT_COPY = "copy of a held-out pair"
UNKNOWN_SPLIT = "unknown split"
MALFORMED_ROW = "malformed row"
LARGE_FILE = "file too large"
DAMAGED_TAR = "tar cut off or damaged"
DAMAGED_PARQUET = "Parquet file cut off or damaged"
# These take the modality's noun.
UNSUPPORTED = "unsupported {} format"
LINK = "{} is a link"
COMPANION = "mask or control {}"


def too_large(size: int, limit: int) -> Skip:
    return Skip("", LARGE_FILE, f"{size:,} bytes, and the limit is {limit:,}")


def printable(name: str) -> str:
    """File names that are not UTF-8 hold characters that cannot be printed or saved."""
    return name if name.isascii() else name.encode(errors="backslashreplace").decode()

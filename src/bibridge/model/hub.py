"""From what the user calls a model to a folder on this machine."""

import re
from pathlib import Path

from bibridge.errors import BibridgeError, first_line

_HUB_ID = re.compile(r"\w[\w.-]*/\w[\w.-]*")


def locate_model(name: str | Path) -> Path:
    """A folder, or `owner/name` on the Hugging Face hub where no folder of that owner's name is here."""
    path = Path(name).expanduser()
    if isinstance(name, Path) or not _HUB_ID.fullmatch(name) or path.parent.exists():
        return path
    from huggingface_hub import snapshot_download

    try:
        return Path(snapshot_download(name, allow_patterns=["config.json", "network.safetensors", "x[01]-*"]))
    except Exception as error:  # The hub's client raises many kinds, which differ between its versions.
        raise BibridgeError(
            f"{name} is not a folder here, and could not be fetched from the hub: {first_line(error)}"
        ) from error


def locate_file(reference: str | Path) -> Path:
    """A file here, or hf://owner/repository/path on the hub."""
    text = str(reference)
    if not text.startswith("hf://"):
        if not (path := Path(text).expanduser()).is_file():
            raise BibridgeError(
                f"There is no file {text}. A file on the hub is written hf://owner/repository/path."
            )
        return path
    from huggingface_hub import hf_hub_download

    try:
        owner, repository, name = text.removeprefix("hf://").split("/", 2)
        return Path(hf_hub_download(f"{owner}/{repository}", name))
    except Exception as error:
        raise BibridgeError(
            f"Cannot fetch {text} as hf://owner/repository/path: {first_line(error)}"
        ) from error

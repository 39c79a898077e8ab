"""The two codecs of a model or a store, as files in its folder."""

import zlib
from pathlib import Path
from typing import Any

from bibridge.model.codec import Codec, Codecs, CodecState
from bibridge.runtime.errors import BibridgeError, first_line
from bibridge.runtime.files import write_text
from bibridge.runtime.registry import CODECS, stored_part
from bibridge.runtime.tensor_files import read_tensors, widened, write_tensors


def save_codecs(codecs: Codecs, folder: Path) -> dict[str, Any]:
    """Write the files, and return the description that `load_codecs` needs."""
    description = {}
    for end, codec in codecs._asdict().items():
        state = codec.state()
        write_tensors(folder / f"{end}-codec.safetensors", state.tensors)
        for name, text in state.documents.items():
            write_text(folder / f"{end}-{name}", text)
        description[end] = {
            "kind": codec.kind,
            "fingerprint": codec.fingerprint(),
            "config": state.config,
            "documents": sorted(state.documents),
            "crc32": {name: _checksum(text) for name, text in state.documents.items()},
        }
        if module := CODECS.provider(codec.kind):
            description[end]["plugin"] = module
    return description


def load_codecs(description: dict[str, Any], folder: Path) -> Codecs:
    return Codecs(*(_load_codec(end, description[end], folder) for end in Codecs._fields))


def _load_codec(end: str, description: dict[str, Any], folder: Path) -> Codec:
    kind = stored_part(CODECS, description["kind"], description.get("plugin"), folder)
    tensors = widened(read_tensors(folder / f"{end}-codec.safetensors"))
    try:
        documents = {name: (folder / f"{end}-{name}").read_text("utf-8") for name in description["documents"]}
        for name, checksum in description.get("crc32", {}).items():
            if checksum != _checksum(documents[name]):
                raise ValueError(f"{end}-{name} does not match its checksum")
        return kind.from_state(CodecState(description["config"], tensors, documents))
    except BibridgeError:
        raise
    except Exception as error:  # tokenizers raises a bare Exception for a damaged file.
        raise BibridgeError(
            f"The {end}-* codec files in {folder} are missing or damaged ({first_line(error)}). "
            "Copy or download them again."
        ) from error


def _checksum(text: str) -> int:
    """Whatever ends its lines, since git and Windows change that."""
    return zlib.crc32("\n".join(text.splitlines()).encode())

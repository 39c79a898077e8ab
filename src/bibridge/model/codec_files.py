"""The two codecs of a model or a store, as files in its folder."""

import zlib
from pathlib import Path
from typing import Any

from bibridge.model.codec import Codec, Codecs, CodecState, Encoder
from bibridge.model.privacy import without_paths
from bibridge.runtime.errors import BibridgeError, first_line
from bibridge.runtime.files import write_text
from bibridge.runtime.registry import CODECS, ENCODERS, MIGRATIONS, stored_part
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
        elif "settings" in state.config:  # They may name the files that it was fitted to.
            description[end]["config"] = state.config | {"settings": without_paths(state.config["settings"])}
        if codec.encoder is not None:
            description[end]["encoder"] = _save_encoder(end, codec.encoder, folder)
    return description


def _save_encoder(end: str, encoder: Encoder, folder: Path) -> dict[str, Any]:
    state = encoder.state
    write_tensors(folder / f"{end}-encoder.safetensors", state.tensors)
    for name, text in state.documents.items():
        write_text(folder / f"{end}-encoder-{name}", text)
    checksums = {name: _checksum(text) for name, text in state.documents.items()}
    return {
        "kind": encoder.kind,
        "config": state.config,
        "documents": sorted(state.documents),
        "crc32": checksums,
    }


def _load_encoder(end: str, description: dict[str, Any], folder: Path) -> Encoder:
    kind = stored_part(ENCODERS, description["kind"], None, folder)
    documents = _read_documents(f"{end}-encoder", description, folder)
    return kind(
        CodecState(description["config"], read_tensors(folder / f"{end}-encoder.safetensors"), documents)
    )


def load_codecs(description: dict[str, Any], folder: Path) -> Codecs:
    return Codecs(*(_load_codec(end, description[end], folder) for end in Codecs._fields))


def is_as_saved(end: str, description: dict[str, Any], folder: Path) -> bool:
    """Whether the files are those of the codec that `description` was made of. Migration does not change that."""
    tensors = read_tensors(folder / f"{end}-codec.safetensors")
    state = CodecState(description["config"], tensors, _read_documents(end, description, folder))
    return state.fingerprint(description["kind"]) == description["fingerprint"]


def _load_codec(end: str, description: dict[str, Any], folder: Path) -> Codec:
    kind, tensors = description["kind"], widened(read_tensors(folder / f"{end}-codec.safetensors"))
    try:
        state = CodecState(description["config"], tensors, _read_documents(end, description, folder))
        if description.get("needs_migration"):
            kind, state = MIGRATIONS["codec"](kind, state)
        codec = stored_part(CODECS, kind, description.get("plugin"), folder).from_state(state)
        if "encoder" in description:
            codec.encoder = _load_encoder(end, description["encoder"], folder)
        return codec
    except BibridgeError:
        raise
    except Exception as error:  # tokenizers raises a bare Exception for a damaged file.
        raise BibridgeError(
            f"The {end}-* codec files in {folder} are missing or damaged ({first_line(error)}). "
            "Copy or download them again."
        ) from error


def _read_documents(prefix: str, description: dict[str, Any], folder: Path) -> dict[str, str]:
    documents = {name: (folder / f"{prefix}-{name}").read_text("utf-8") for name in description["documents"]}
    for name, checksum in description.get("crc32", {}).items():
        if checksum != _checksum(documents[name]):
            raise ValueError(f"{prefix}-{name} does not match its checksum")
    return documents


def _checksum(text: str) -> int:
    """Whatever ends its lines, since git and Windows change that."""
    return zlib.crc32("\n".join(text.splitlines()).encode())

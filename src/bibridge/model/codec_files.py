"""The two codecs of a model or a store, as files in its folder."""

from pathlib import Path
from typing import Any, NamedTuple

from bibridge.modalities.cell.codec import CellCodec
from bibridge.modalities.image.patch_pca import PatchPCACodec
from bibridge.modalities.image.vae import VAECodec
from bibridge.modalities.table.codec import TableCodec
from bibridge.modalities.text.codec import TextCodec
from bibridge.model.codec import Codec, CodecState
from bibridge.runtime.errors import BibridgeError, first_line
from bibridge.runtime.files import write_text
from bibridge.runtime.tensor_files import read_tensors, widened, write_tensors

_KINDS: dict[str, type[Codec]] = {
    codec.kind: codec for codec in (TextCodec, PatchPCACodec, VAECodec, CellCodec, TableCodec)
}


class Codecs(NamedTuple):
    x0: Codec
    """Text, early cells or the source table."""
    x1: Codec
    """Images, late cells or the target table."""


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
        }
    return description


def load_codecs(description: dict[str, Any], folder: Path) -> Codecs:
    return Codecs(*(_load_codec(end, description[end], folder) for end in Codecs._fields))


def _load_codec(end: str, description: dict[str, Any], folder: Path) -> Codec:
    if description["kind"] not in _KINDS:
        raise BibridgeError(
            f"{folder} has a codec of the unknown kind {description['kind']!r}. Upgrade bibridge."
        )
    tensors = widened(read_tensors(folder / f"{end}-codec.safetensors"))
    try:
        documents = {name: (folder / f"{end}-{name}").read_text("utf-8") for name in description["documents"]}
        return _KINDS[description["kind"]].from_state(CodecState(description["config"], tensors, documents))
    except BibridgeError:
        raise
    except Exception as error:  # tokenizers raises a bare Exception for a damaged file.
        raise BibridgeError(
            f"The {end}-* codec files in {folder} are missing or damaged ({first_line(error)}). "
            "Copy or download them again."
        ) from error

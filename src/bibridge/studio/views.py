"""Results as HTML. Everything is escaped, and pictures are inline, so that no result becomes a file to serve."""

import io
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from PIL import Image

from bibridge.modalities.image.inline import data_uri


def view(name: str, *arguments: Any, **keywords: Any) -> str:
    """Call a macro of templates/views.html."""
    return str(getattr(_TEMPLATES.get_template("views.html").module, name)(*arguments, **keywords))


def _png(image: Image.Image) -> str:
    file = io.BytesIO()
    image.save(file, "png")
    return data_uri(file.getvalue(), "png")


def _legible(text: str) -> str:
    """A noisy state can spell control characters."""
    return "".join(letter if letter.isprintable() else "\ufffd" for letter in text)


_TEMPLATES = Environment(
    loader=PackageLoader("bibridge.studio"), autoescape=True, undefined=StrictUndefined, trim_blocks=True
)
_TEMPLATES.filters |= {"png": _png, "legible": _legible}

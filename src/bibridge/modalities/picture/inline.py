"""Pictures inside a page, as data URIs."""

import base64
import io

import numpy as np
from PIL import Image

_LARGEST_LOSSLESS_SIDE = 64


def data_uri(content: bytes, kind: str = "png") -> str:
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"


def picture_uri(pixels: np.ndarray) -> str:
    kind, file = "png" if max(pixels.shape[:2]) <= _LARGEST_LOSSLESS_SIDE else "jpeg", io.BytesIO()
    Image.fromarray(pixels).save(file, kind, quality=92)
    return data_uri(file.getvalue(), kind)

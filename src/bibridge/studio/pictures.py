"""Pictures between the page and a model: uploads, masks, and results with their Save buttons."""

import zipfile
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Annotated, Any

from PIL import Image, ImageDraw, ImageOps
from pydantic import BaseModel, TypeAdapter, ValidationError
from pydantic import Field as Bounds

from bibridge.modalities.picture.files import lossless_suffix, open_image, save_image
from bibridge.modalities.picture.sheets import captioned_sheet, save_animation, save_strip
from bibridge.runtime.errors import BibridgeError
from bibridge.studio.forms import Field, Job, Shown, slider, upload
from bibridge.studio.workbench import Workbench

EXAMPLES = 6
_LARGEST_PREVIEW = 1024


class Pictures:
    """Those of one side of a model."""

    def __init__(
        self,
        bench: Workbench,
        slot: str,
        visible: Callable[[Any], Image.Image] = open_image,
    ) -> None:
        """Tabs share the user's picture under `slot`. `visible` gives RGB of anything that `read_picture` takes."""
        self.bench, self.slot, self.visible = bench, slot, visible

    def field(self, key: str = "picture", label: str = "Picture", **looks: Any) -> Field:
        return upload("picture", key, label, self.bench.own, slot=self.slot, **looks)

    @property
    def lookups(self) -> dict[str, Job]:
        """A browser cannot show every format, and the user should hear at once of a file that is no picture."""

        def preview(_: object, picture: Path) -> Shown:
            return self._preview(picture, self.visible(picture))

        return {f"preview-{self.slot}": Job(preview, [self.field()])}

    def shown(self, image: Any, stem: str, caption: str = "") -> Shown:
        """As the page holds a picture, whether to show it, to save it or to start from it."""
        save_image(image, path := self.bench.new_path(stem + lossless_suffix(image)))
        return self._preview(path, self.visible(image)) | {"caption": caption, "save": self.bench.url(path)}

    def result(
        self,
        title: str,
        stem: str,
        images: Sequence[Any],
        captions: Sequence[str],
        animated: bool = False,
        endings: Sequence[str] = (),
    ) -> Shown:
        """Captions stand below the frames of an animation. Other sets have them only on their sheet.

        `endings` end the files' names, for pictures that differ in kind, which are then captioned too.
        """
        captioned = animated or bool(endings)
        endings = endings or [f"-{number + 1}" * (len(images) > 1) for number in range(len(images))]
        pictures = [
            self.shown(image, stem + ending, caption * captioned)
            for image, ending, caption in zip(images, endings, captions, strict=True)
        ]
        saves, visible = [], [*map(self.visible, images)]
        if animated:
            saves = self.animation(stem, visible, captions)
        elif len(images) > 1:
            sheet = partial(save_image, captioned_sheet(visible, captions, 4))
            saves = [self.bench.offer("Save as one sheet", f"{stem}.png", sheet)]
        if len(images) > 1:
            saves.append(self.bench.offer("Save all as ZIP", f"{stem}.zip", partial(_zip, pictures)))
        return {
            "kind": "pictures",
            "title": title,
            "pictures": pictures,
            "saves": saves,
            "cover": pictures[-1 if animated else 0],
        }

    def animation(self, stem: str, images: Sequence[Image.Image], captions: Sequence[str]) -> list[Shown]:
        return [
            self.bench.offer("Save the animation", f"{stem}.gif", partial(save_animation, images, captions)),
            self.bench.offer("Save as one strip", f"{stem}.png", partial(save_strip, images, captions)),
        ]

    def _preview(self, path: Path, image: Image.Image) -> Shown:
        if max(image.size) > _LARGEST_PREVIEW:
            image = ImageOps.contain(image, (_LARGEST_PREVIEW, _LARGEST_PREVIEW))
        image.save(preview := self.bench.new_path("preview.png"), compress_level=1)
        about = {"path": str(path), "name": path.name, "slot": self.slot}
        return about | {"url": self.bench.url(preview), "width": image.width, "height": image.height}


def strength_field(first: float = 0.5) -> Field:
    hint = "0 keeps the source, and 1 goes all the way."
    return slider("strength", "Strength", 0, 1, first, 0.05, hint=hint)


def _zip(pictures: Sequence[Shown], path: Path) -> None:
    with zipfile.ZipFile(path, "w") as archive:
        for picture in pictures:
            archive.write(picture["path"], picture["name"])


_Share = Annotated[float, Bounds(ge=0, le=1)]


class Stroke(BaseModel):
    width: _Share
    """Of the picture's longer side."""
    points: list[tuple[_Share, _Share]]


def mask_field(key: str, picture: str, **looks: Any) -> Field:
    """For the picture field of that key."""

    def read(value: Any) -> list[Stroke]:
        try:
            return TypeAdapter(list[Stroke]).validate_python(value or [])
        except ValidationError as error:
            raise BibridgeError("The mask is damaged. Clear it, and paint it again.") from error

    return Field("mask", key, "Mask", read, {"belongs_to": picture} | looks)


def painted(strokes: Sequence[Stroke] | None, size: tuple[int, int]) -> Image.Image | None:
    """White where the user has painted. With no strokes there is no mask, and everything may change."""
    if not strokes:
        return None
    draw = ImageDraw.Draw(mask := Image.new("L", size))
    for stroke in strokes:
        points, width = [(x * size[0], y * size[1]) for x, y in stroke.points], stroke.width * max(size)
        draw.line(points, 255, round(width))
        for x, y in points:
            draw.ellipse((x - width / 2, y - width / 2, x + width / 2, y + width / 2), 255)
    return mask

"""The commands that use a model of text and images."""

import json as json_format
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from bibridge.cli import options
from bibridge.cli.outputs import check_picture_out, write_pictures
from bibridge.errors import BibridgeError

PictureOut = Annotated[
    Path | None,
    Option(help="A picture file (a sheet, for several), or a folder.", show_default="this folder"),
]
_COLUMNS = 8


def imagine(
    prompts: Annotated[list[str], Argument(metavar="TEXT...", help="One prompt each, in quotes.")],
    out: PictureOut = None,
    count: Annotated[int, Option(help="Images for each prompt.")] = 1,
    model: options.Model = None,
    seed: options.Seed = 0,
    sampler: options.Sampler = None,
    steps: options.Steps = None,
    guidance: options.Guidance = None,
    device: options.Device = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Draw images from text."""
    check_picture_out(out, overwrite)
    pipeline = options.open_pipeline(model, device)
    images = pipeline.imagine(
        prompts, count=count, seed=seed, sampler=sampler, steps=steps, guidance=guidance
    )
    captions = [prompt for prompt in prompts for _ in range(count)]
    write_pictures(images, captions, out, count if 1 < count <= _COLUMNS else _COLUMNS)


def caption(
    images: Annotated[
        list[Path], Argument(metavar="IMAGE|FOLDER...", help="Folders are searched for images.")
    ],
    json: options.Json = False,
    model: options.Model = None,
    seed: options.Seed = 0,
    sampler: options.Sampler = None,
    steps: options.Steps = None,
    guidance: options.Guidance = None,
    device: options.Device = None,
) -> None:
    """Write captions for images."""
    paths = [path for named in images for path in _images_at(named)]
    pipeline = options.open_pipeline(model, device)
    captions = pipeline.caption(paths, seed=seed, sampler=sampler, steps=steps, guidance=guidance)
    if json:
        rows = [{"image": str(path), "caption": text} for path, text in zip(paths, captions, strict=True)]
        return print(json_format.dumps(rows, indent=2))
    alone = paths == images and len(paths) == 1
    for path, text in zip(paths, captions, strict=True):
        print(one_line(text) if alone else f"{path}\t{one_line(text)}")


def one_line(text: str) -> str:
    """A model can spell control characters, which a terminal would obey."""
    return "".join(letter if letter.isprintable() else " " for letter in text)


def _images_at(path: Path) -> list[Path]:
    """A named file must be readable. In a folder, one bad file costs only its own caption."""
    from bibridge.errors import warn
    from bibridge.images import UnreadableImage, find_images, open_image

    if not path.is_dir():
        return [path]
    readable = []
    for found in find_images(path):
        try:
            open_image(found)
            readable.append(found)
        except UnreadableImage as error:
            warn(f"Skipped {found}: {error.reason}.")
    if not readable:
        raise BibridgeError(f"There are no readable images in {path}.")
    return readable

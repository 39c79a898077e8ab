"""The commands that use a model of text and images."""

import json as json_format
from pathlib import Path
from typing import Annotated, Unpack

import bibridge
from bibridge import keywords
from bibridge.cli.options import Json, Model
from bibridge.cli.outputs import (
    check_picture_out,
    check_text_out,
    names_picture,
    write_pictures,
    write_strip_and_animation,
)
from bibridge.cli.printing import show
from bibridge.model.hub import STARTER
from bibridge.runtime.console import one_line, say
from bibridge.runtime.errors import BibridgeError, warn
from bibridge.runtime.files import require_free, write_text
from bibridge.runtime.limits import Limit, require_amount
from bibridge.runtime.signatures import Help

_COLUMNS = 8


def imagine(
    prompts: Annotated[list[str], Help("One prompt each, in quotes.", value="TEXT...")],
    *,
    out: Annotated[
        Path | None, Help("A picture file (a sheet, for several), or a folder.", "this folder")
    ] = None,
    count: Annotated[int, Help("Images for each prompt.")] = 1,
    model: Model = STARTER,
    device: keywords.Device = None,
    overwrite: keywords.Overwrite = False,
    **flags: Unpack[keywords.SamplingKeywords],
) -> None:
    """Draw images from text."""
    check_picture_out(out, overwrite, len(prompts) * count)
    from bibridge.pipeline.pipeline import as_model
    from bibridge.tasks.verbs import run_verb

    # Unlike a `Pipeline`, the verbs hand over their pictures as they are made.
    images = run_verb(
        as_model(model, device), "imagine", prompts, count, streams=not names_picture(out), **flags
    )
    captions = [prompt for prompt in prompts for _ in range(count)]
    write_pictures(images, captions, out, count if 1 < count <= _COLUMNS else _COLUMNS)


def caption(
    images: Annotated[list[Path], Help("Folders are searched for images.", value="IMAGE|FOLDER...")],
    *,
    json: Json = False,
    model: Model = STARTER,
    device: keywords.Device = None,
    **flags: Unpack[keywords.SamplingKeywords],
) -> None:
    """Write captions for images."""
    paths = [path for named in images for path in _images_at(named)]
    captions = bibridge.Pipeline.from_pretrained(model, device=device).caption(paths, **flags)
    if json:
        rows = [{"image": str(path), "caption": text} for path, text in zip(paths, captions, strict=True)]
        return show(json_format.dumps(rows, indent=2))
    alone = paths == images and len(paths) == 1
    for path, text in zip(paths, captions, strict=True):
        show(one_line(text) if alone else f"{path}\t{one_line(text)}")


def vary(
    image: Annotated[Path | None, Help("The image to vary.", value="[IMAGE]")] = None,
    *,
    text: Annotated[str | None, Help("A text to vary, in place of an image.")] = None,
    strength: Annotated[float, Help("From 0, the source itself, to 1, a whole round trip.")] = 0.5,
    count: Annotated[int, Help("How many variations.")] = 4,
    out: Annotated[Path | None, Help("A picture file or a folder; for a text, a text file.")] = None,
    model: Model = STARTER,
    device: keywords.Device = None,
    overwrite: keywords.Overwrite = False,
    **flags: Unpack[keywords.VaryKeywords],
) -> None:
    """Make variations of an image or a text."""
    if (image is None) == (text is None):
        raise BibridgeError("Give an IMAGE or --text, and not both.")
    if text is None:
        check_picture_out(out, overwrite, count, image, flags.get("mask"))
    else:
        check_text_out(out, overwrite)
    from bibridge.pipeline.pipeline import as_model
    from bibridge.tasks.verbs import run_verb, verbs_of

    if not verbs_of(bridge := as_model(model, device)).varies_to_files:
        raise BibridgeError(
            "This command needs a model of text and images, or of pictures. For others, call Pipeline.vary in Python."
        )
    variations = run_verb(
        bridge,
        "vary",
        image or text,
        strength,
        count,
        as_text=not image,
        streams=not names_picture(out),
        to_files=True,
        **flags,
    )
    if image is not None:
        return write_pictures(variations, [f"{image.stem} variation"] * count, out, _COLUMNS)
    lines = list(map(one_line, variations))
    if out is not None:
        write_text(out, "\n".join(lines) + "\n")
    show(*lines)


def edit(
    image: Annotated[Path, Help("The image to edit.")],
    *,
    frames: Annotated[int, Help("Images from the source to the full edit.")] = 5,
    out: Annotated[Path | None, Help("The strip's file, or a folder. A .gif goes beside it.")] = None,
    result: Annotated[Path | None, Help("A file for the edited picture alone.")] = None,
    model: Model = STARTER,
    device: keywords.Device = None,
    overwrite: keywords.Overwrite = False,
    **flags: Unpack[keywords.EditKeywords],
) -> None:
    """Edit an image by changing its caption, or its partner."""
    # For paired pictures, the last two are files.
    inputs = image, flags.get("mask"), flags.get("to"), flags.get("caption")
    check_picture_out(out, overwrite and (result is None or names_picture(out)), frames, *inputs)
    if result is not None:
        if not names_picture(result) or (
            out and out.resolve().with_suffix("") == result.resolve().with_suffix("")
        ):
            raise BibridgeError(
                f"--result must name a picture of its own, such as edited.png, and not {result}."
            )
        require_free(result, overwrite, inputs)
    require_amount(Limit.FRAMES, "frames", frames)
    from bibridge.pipeline.pipeline import as_model
    from bibridge.tasks.verbs import run_verb

    made = run_verb(as_model(model, device), "edit", image, frames, to_files=True, **flags)
    show(f"{one_line(made.caption)} -> {one_line(made.edited_caption)}")
    if made.unchanged:
        say("Unchanged: to the model, these two are the same.")
    if result is not None:
        write_pictures(made.images[-1:], [""], result, 1)
    write_strip_and_animation(made.images, made.frame_captions, out, image, overwrite)


def _images_at(path: Path) -> list[Path]:
    """A named file must be readable. In a folder, one bad file costs only its own caption."""
    from bibridge.layouts.two_folders import files_in
    from bibridge.modalities.picture.files import UnreadableImage, open_image
    from bibridge.tasks.captions.reading import caption_sides

    if not path.is_dir():
        return [path]
    readable = []
    for found in (path / name for name in files_in(path, caption_sides().files)):
        try:
            open_image(found)
            readable.append(found)
        except UnreadableImage as error:
            warn(f"Skipped {found}: {error.reason}.")
    if not readable:
        raise BibridgeError(f"There are no readable images in {path}.")
    return readable

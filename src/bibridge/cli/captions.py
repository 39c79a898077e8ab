"""The commands that use a model of text and images."""

import json as json_format
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from bibridge.cli import options
from bibridge.cli.outputs import (
    check_picture_out,
    check_text_out,
    names_picture,
    write_pictures,
    write_strip_and_animation,
)
from bibridge.cli.printing import show
from bibridge.runtime.console import one_line, say
from bibridge.runtime.errors import BibridgeError, warn
from bibridge.runtime.files import require_free, write_text

if TYPE_CHECKING:
    from bibridge.sampling.sampling import Choices
    from bibridge.tasks.verbs import Verbs

PictureOut = Annotated[
    Path | None,
    Option(help="A picture file (a sheet, for several), or a folder.", show_default="this folder"),
]
Mask = Annotated[
    Path | None, Option(help="A picture of the image's size: white may change, and black is kept.")
]
OfSource = Annotated[
    bool, Option("--reverse", help="Paired pictures: IMAGE is of the source side, not the target.")
]
_COLUMNS = 8


def imagine(
    prompts: Annotated[list[str], Argument(metavar="TEXT...", help="One prompt each, in quotes.")],
    out: PictureOut = None,
    count: Annotated[int, Option(help="Images for each prompt.")] = 1,
    model: options.Model = options.STARTER,
    seed: options.Seed = 0,
    sampler: options.Sampler = None,
    steps: options.Steps = None,
    guidance: options.Guidance = None,
    device: options.Device = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Draw images from text."""
    check_picture_out(out, overwrite, len(prompts) * count)
    verbs, choices = _verbs_and_choices(model, device, out, seed, sampler, steps, guidance)
    images = verbs.imagine(prompts, count, choices)
    captions = [prompt for prompt in prompts for _ in range(count)]
    write_pictures(images, captions, out, count if 1 < count <= _COLUMNS else _COLUMNS)


def caption(
    images: Annotated[
        list[Path], Argument(metavar="IMAGE|FOLDER...", help="Folders are searched for images.")
    ],
    json: options.Json = False,
    model: options.Model = options.STARTER,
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
        return show(json_format.dumps(rows, indent=2))
    alone = paths == images and len(paths) == 1
    for path, text in zip(paths, captions, strict=True):
        show(one_line(text) if alone else f"{path}\t{one_line(text)}")


def vary(
    image: Annotated[Path | None, Argument(metavar="[IMAGE]", help="The image to vary.")] = None,
    text: Annotated[str | None, Option(help="A text to vary, in place of an image.")] = None,
    strength: Annotated[float, Option(help="From 0, the source itself, to 1, a whole round trip.")] = 0.5,
    count: Annotated[int, Option(help="How many variations.")] = 4,
    out: Annotated[Path | None, Option(help="A picture file or a folder; for a text, a text file.")] = None,
    mask: Mask = None,
    reverse: OfSource = False,
    model: options.Model = options.STARTER,
    seed: options.Seed = 0,
    sampler: options.Sampler = None,
    steps: options.Steps = None,
    guidance: options.Guidance = None,
    device: options.Device = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Make variations of an image or a text."""
    if (image is None) == (text is None):
        raise BibridgeError("Give an IMAGE or --text, and not both.")
    if text is None:
        check_picture_out(out, overwrite, count, image, mask)
    else:
        check_text_out(out, overwrite)
    verbs, choices = _verbs_and_choices(model, device, out, seed, sampler, steps, guidance)
    if not verbs.varies_to_files:
        raise BibridgeError(
            "This command needs a model of text and images, or of pictures. For others, call Pipeline.vary in Python."
        )
    variations = verbs.vary(image or text or "", strength, count, text is not None, reverse, choices, mask)
    if image is not None:
        return write_pictures(variations, [f"{image.stem} variation"] * count, out, _COLUMNS)
    lines = list(map(one_line, variations))
    if out is not None:
        write_text(out, "\n".join(lines) + "\n")
    show(*lines)


def edit(
    image: Annotated[Path, Argument(help="The image to edit.")],
    to: Annotated[
        str | None, Option(help="The new caption or, for paired pictures, the changed partner.")
    ] = None,
    replace: Annotated[
        list[str] | None, Option(metavar="OLD=NEW", help="Words to change. Repeatable.")
    ] = None,
    auto: Annotated[int | None, Option(metavar="K", help="Let an instruction model change K words.")] = None,
    frames: Annotated[int, Option(help="Images from the source to the full edit.")] = 5,
    out: Annotated[Path | None, Option(help="The strip's file, or a folder. A .gif goes beside it.")] = None,
    caption: Annotated[
        str | None, Option(help="The image's caption, or its partner.", show_default="inferred")
    ] = None,
    align: Annotated[bool, Option(help="Match unchanged words, or pair tokens by position.")] = True,
    rewriter: Annotated[str | None, Option(help="The model for --auto.", show_default="SmolLM2-135M")] = None,
    mask: Mask = None,
    reverse: OfSource = False,
    result: Annotated[Path | None, Option(help="A file for the edited picture alone.")] = None,
    model: options.Model = options.STARTER,
    seed: options.Seed = 0,
    sampler: options.Sampler = None,
    steps: options.Steps = None,
    guidance: options.Guidance = None,
    device: options.Device = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Edit an image by changing its caption, or its partner."""
    inputs = image, mask, to, caption  # For paired pictures, the last two are files.
    check_picture_out(out, overwrite and (result is None or names_picture(out)), frames, *inputs)
    if result is not None:
        if not names_picture(result) or (
            out and out.resolve().with_suffix("") == result.resolve().with_suffix("")
        ):
            raise BibridgeError(
                f"--result must name a picture of its own, such as edited.png, and not {result}."
            )
        require_free(result, overwrite, inputs)
    made = options.open_pipeline(model, device).edit(
        image,
        to=to,
        replace=replace or None,
        auto=auto,
        frames=frames,
        caption=caption,
        align=align,
        rewriter=rewriter,
        mask=mask,
        reverse=reverse,
        seed=seed,
        sampler=sampler,
        steps=steps,
        guidance=guidance,
    )
    show(f"{one_line(made.caption)} -> {one_line(made.edited_caption)}")
    if made.unchanged:
        say("Unchanged: to the model, these two are the same.")
    if result is not None:
        write_pictures(made.images[-1:], [""], result, 1)
    write_strip_and_animation(made.images, made.frame_captions, out, image, overwrite)


def _verbs_and_choices(
    model: str, device: str | None, out: Path | None, *choices: Any
) -> tuple["Verbs", "Choices"]:
    """Unlike a `Pipeline`, the verbs hand over their pictures as they are made."""
    from bibridge.sampling.sampling import Choices

    verbs = options.open_pipeline(model, device)._verbs
    verbs.streams = not names_picture(out)
    return verbs, Choices(*choices)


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

"""COCO's caption files, which join a list of images to a list of annotations by id."""

from pathlib import Path
from typing import Any

from bibridge.data.sources import Skip
from bibridge.runtime.errors import BibridgeError
from bibridge.tasks.captions.readers import reasons
from bibridge.tasks.captions.readers.columns import Options, find_columns
from bibridge.tasks.captions.readers.listings import ListedRow, Listing


def is_coco(document: Any) -> bool:
    return isinstance(document, dict) and all(
        isinstance(document.get(key), list) for key in ("images", "annotations")
    )


def read_coco(path: Path, document: dict[str, Any], options: Options) -> Listing:
    images = {str(image.get("id")): image for image in document["images"] if isinstance(image, dict)}
    uncaptioned = dict.fromkeys(images)
    rows: list[ListedRow | Skip] = []
    has_captions = False

    def name_and_split(image_id: str) -> tuple[Any, Any]:
        name, _, split = find_columns(tuple(images[image_id]), options).values(images[image_id])
        return name, split

    for number, annotation in enumerate(document["annotations"], start=1):
        where = f"annotation {number}"
        if not isinstance(annotation, dict):
            rows.append(Skip(f"{path.name} {where}", reasons.MALFORMED_ROW, "not a JSON object"))
            continue
        columns = find_columns(tuple(annotation), options)
        has_captions |= bool(columns.texts)
        if (image_id := str(annotation.get("image_id"))) in images:
            uncaptioned.pop(image_id, None)
            name, split = name_and_split(image_id)
            rows.append(ListedRow(where, name, columns.values(annotation)[1], split))
        else:
            rows.append(Skip(f"{path.name} {where}", reasons.NO_IMAGE, f"no image has the id {image_id}"))
    if not has_captions:
        raise BibridgeError(
            f"{path} is a COCO file, but no annotation has a {options.text_column or 'caption'!r}. "
            "Name a captions file, such as annotations/captions_train2017.json."
        )
    rows += [ListedRow(f"image {image_id}", name_and_split(image_id)[0], None) for image_id in uncaptioned]
    return Listing(path, "COCO captions", rows)

"""A crossing as the Bridge tab shows it, whatever is at its two ends."""

from collections.abc import Sequence

from PIL import Image

from bibridge.sampling.crossing import Crossing
from bibridge.studio.forms import Shown
from bibridge.studio.pictures import Pictures

ABOUT = (
    "The model turns one thing into the other in small steps, through noise. "
    "Watch how its guess at the result sharpens on the way."
)

Readings = Sequence[str] | Sequence[Image.Image]


def crossing_result(
    title: str,
    stem: str,
    crossing: Crossing,
    columns: tuple[Readings, Readings, Readings],
    sides: tuple[Pictures, Pictures, Pictures],
) -> Shown:
    """Both tuples are of the sources, the states and the targets. A side has no part in a column of texts."""
    percents = [f"{share:.0%}" for share in crossing.progress]
    shown = [
        [
            {"text": item} if isinstance(item, str) else side.shown(item, f"{stem}-{role}-{percent[:-1]}")
            for item, percent in zip(items, percents, strict=True)
        ]
        for items, side, role in zip(columns, sides, ("source", "state", "target"), strict=True)
    ]
    frames = [sides[1].visible(state) for state in columns[1] if isinstance(state, Image.Image)]
    captions = [
        f"{percent}: {target}" if isinstance(target, str) else percent
        for percent, target in zip(percents, columns[2], strict=True)
    ]
    return {
        "kind": "crossing",
        "title": title,
        "moments": [
            {"label": f"{percent} of the way", "views": views} for percent, *views in zip(percents, *shown, strict=True)
        ],
        "headings": [
            "Where it seems to come from" if crossing.recalled else "Where it came from",
            "The noisy state",
            "Where it expects to end",
        ],
        "saves": sides[1].animation(stem, frames, captions),
        "cover": shown[1][len(frames) // 2],
    }

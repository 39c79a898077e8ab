"""A crossing as the Bridge tab shows it, whatever is at its two ends."""

from collections.abc import Sequence
from typing import Any

from bibridge.sampling.crossing import Crossing
from bibridge.studio.forms import Shown
from bibridge.studio.pictures import Pictures

ABOUT = (
    "The model turns one thing into the other in small steps, through noise. "
    "Watch how its guess at the result sharpens on the way."
)

View = str | tuple[Pictures, Any]
"""A text, or a picture with the side that it is of."""


def crossing_result(title: str, stem: str, crossing: Crossing, rows: Sequence[Sequence[View]]) -> Shown:
    """`rows` has the source, the state and the target of each moment. A state is a picture."""
    moments, frames, captions = list[Shown](), [], []
    for share, (source, state, target) in zip(crossing.progress, rows, strict=True):
        views = [
            {"text": view}
            if isinstance(view, str)
            else view[0].shown(view[1], f"{stem}-{role}-{100 * share:.0f}")
            for role, view in (("source", source), ("state", state), ("target", target))
        ]
        moments.append({"label": f"{share:.0%} of the way", "views": views})
        assert not isinstance(state, str)
        side, picture = state
        frames.append(side.visible(picture))
        captions.append(f"{share:.0%}: {target}" if isinstance(target, str) else f"{share:.0%}")
    return {
        "kind": "crossing",
        "title": title,
        "moments": moments,
        "headings": [
            "Where it seems to come from" if crossing.recalled else "Where it came from",
            "The noisy state",
            "Where it expects to end",
        ],
        "saves": side.animation(stem, frames, captions),
        # Noisy states all look alike, so the gallery shows the end that is a picture.
        "cover": next(view for view in (views[2], moments[0]["views"][1]) if "url" in view),
    }

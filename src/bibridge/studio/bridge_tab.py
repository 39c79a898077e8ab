"""A trajectory as the Bridge tab shows it, whatever is at its two ends."""

from collections.abc import Sequence
from typing import Any

from bibridge.sampling.trajectory import share_of_the_way
from bibridge.studio.forms import Shown
from bibridge.studio.pictures import Pictures

ABOUT = (
    "The model turns one thing into the other in small steps, through noise. "
    "Move the slider to follow the state, and the result that the model expects from it."
)

View = str | tuple[Pictures, Any]
"""A text, or a picture with the side that it is of."""


def trajectory_result(
    title: str,
    stem: str,
    progress: Sequence[float],
    source: View,
    states: Sequence[tuple[Pictures, Any]],
    targets: Sequence[View],
) -> Shown:
    def shown(view: View, role: str) -> Shown:
        return {"text": view} if isinstance(view, str) else view[0].shown(view[1], f"{stem}-{role}")

    start, shares = shown(source, "source"), [share_of_the_way(share) for share in progress]
    views = [
        [start, shown(state, f"state-{share[:-1]}"), shown(target, f"target-{share[:-1]}")]
        for share, state, target in zip(shares, states, targets, strict=True)
    ]
    frames = [side.visible(picture) for side, picture in states]
    captions = [
        f"{share}: {target}" if isinstance(target, str) else share
        for share, target in zip(shares, targets, strict=True)
    ]
    return {
        "kind": "trajectory",
        "title": title,
        "moments": [
            {"label": f"{share} of the way", "views": row} for share, row in zip(shares, views, strict=True)
        ],
        "headings": ["Where it came from", "The noisy state", "Where it expects to end"],
        "saves": states[-1][0].animation(stem, frames, captions),
        # Noisy states all look alike, so the gallery shows the end that is a picture.
        "cover": next(view for view in (views[-1][2], start) if "url" in view),
    }

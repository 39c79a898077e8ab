"""Edit "dark skin tone" to "light skin tone" in the emoji, given nothing but the image.

The bars, on the test rows: the first frame has pixel MSE < 0.006, and the last is nearest to the right
emoji for at least 60% of them. A row whose inferred caption lacks those words counts as a miss.
Try settings with --split train.
"""

import argparse
import re
import sys

import numpy as np
from emoji_data import Emoji, as_array

import bibridge
from bibridge.modalities.picture.sheets import captioned_sheet

OLD, NEW = "dark skin tone", "light skin tone"
_HAS_OLD = re.compile(rf"(?<![\w-]){OLD}")
_MOST_ROWS, _ROWS_SHOWN, _FRAMES = 80, 3, 5


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", default="emoji")
    parser.add_argument("--model", default="runs/emoji", help="as trained by emoji_scores.py")
    parser.add_argument("--split", default="test")
    parser.add_argument("--sampler")
    parser.add_argument("--steps", type=int)
    parser.add_argument("--guidance", type=float)
    parser.add_argument("--picture", help="a file for a few of the strips, evenly spaced among the rows")
    arguments = parser.parse_args()

    emoji, pipe = Emoji.read(arguments.data), bibridge.Pipeline.from_pretrained(arguments.model)
    row_of = {pair.text: row for row, pair in enumerate(emoji.pairs)}
    texts = {row: emoji.pairs[row].text for row in emoji.rows(arguments.split)}
    rows = [row for row, text in texts.items() if _HAS_OLD.search(text) and text.count("skin tone") == 1]
    rows = rows[:: -(-len(rows) // _MOST_ROWS)]
    sampling = {"sampler": arguments.sampler, "steps": arguments.steps, "guidance": arguments.guidance}

    edits = {}
    for row in rows:
        try:
            edits[row] = pipe.edit(emoji.pairs[row].image, replace={OLD: NEW}, frames=_FRAMES, **sampling)
        except bibridge.BibridgeError as error:
            print(f"{texts[row]}: {error}", file=sys.stderr)
    starts = np.square(
        as_array([edit.images[0] for edit in edits.values()]) - emoji.originals[list(edits)]
    ).mean(1)
    nearest = emoji.nearest([edit.images[-1] for edit in edits.values()])
    share = np.sum(nearest == [row_of[_HAS_OLD.sub(NEW, texts[row])] for row in edits]) / len(rows)

    print(f"{len(rows)} {arguments.split} rows, {len(rows) - len(edits)} of them read without {OLD!r}")
    print(f"first frame's pixel MSE: mean {starts.mean():.4f}, largest {starts.max():.4f} (bar 0.006)")
    print(f"last frame nearest to the right emoji: {share:.3f} (bar 0.60)")
    if arguments.picture:
        shown = list(edits.values())[:: -(-len(edits) // _ROWS_SHOWN)]
        images, captions = (
            [item for edit in shown for item in getattr(edit, name)] for name in ("images", "frame_captions")
        )
        captioned_sheet(images, captions, _FRAMES).save(arguments.picture)
    return int(starts.mean() >= 0.006 or share < 0.6)


if __name__ == "__main__":
    sys.exit(main())

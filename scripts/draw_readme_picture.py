"""Draw docs/images/starter.png with the built-in model: python scripts/draw_readme_picture.py

The pictures are the first samples of seed 0.
"""

from pathlib import Path

import bibridge
from bibridge.modalities.picture.sheets import captioned_sheet

PROMPTS = ["a puppy", "something to drink", "happy cat", "fast car", "christmas", "scary monster", "a doctor"]
VARIED = ("fox", "red heart")
SOURCE, EDITED = "woman farmer: dark skin tone", "woman astronaut: light skin tone"


def main() -> None:
    pipe = bibridge.Pipeline.from_pretrained("emoji")
    images, captions = [pipe.imagine(prompt)[0] for prompt in PROMPTS], list(PROMPTS)
    for name in VARIED:
        (source,) = pipe.imagine(name)
        images += [source, *pipe.vary(source, count=len(PROMPTS) - 1)]
        captions += [name, *["varied"] * (len(PROMPTS) - 1)]
    edit = pipe.edit(pipe.imagine(SOURCE)[0], to=EDITED, frames=len(PROMPTS))
    captions += [f"read as: {edit.caption}", *[""] * (len(PROMPTS) - 2), f"edited to: {EDITED}"]
    sheet = captioned_sheet([*images, *edit.images], captions, len(PROMPTS))
    sheet.save(Path(__file__).parents[1] / "docs" / "images" / "starter.png", optimize=True)


if __name__ == "__main__":
    main()

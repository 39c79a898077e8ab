"""Draw docs/images/starter.png with the built-in model: python scripts/draw_readme_picture.py

Every picture is the first sample of seed 0.
"""

from pathlib import Path

import bibridge
from bibridge.modalities.image.sheets import captioned_sheet

PROMPTS = ["a puppy", "something to drink", "happy cat", "fast car", "christmas", "scary monster", "a doctor"]
VARIED, STRENGTHS = ("fox", "red apple"), (0.4, 0.5, 0.6, 0.7, 0.8, 0.9)
SOURCE, EDITED = "woman farmer: dark skin tone", "woman astronaut: light skin tone"


def main() -> None:
    pipe = bibridge.Pipeline.from_pretrained("emoji")
    images, captions = [pipe.imagine(prompt)[0] for prompt in PROMPTS], list(PROMPTS)
    for name in VARIED:
        (source,) = pipe.imagine(name)
        images += [source, *(pipe.vary(source, strength=strength, count=1)[0] for strength in STRENGTHS)]
        captions += [name, *(f"varied by {strength}" for strength in STRENGTHS)]
    edit = pipe.edit(pipe.imagine(SOURCE)[0], to=EDITED, frames=len(PROMPTS))
    captions += [f"read as: {edit.caption}", *[""] * (len(PROMPTS) - 2), f"edited to: {EDITED}"]
    sheet = captioned_sheet([*images, *edit.images], captions, len(PROMPTS))
    sheet.save(Path(__file__).parents[1] / "docs" / "images" / "starter.png", optimize=True)


if __name__ == "__main__":
    main()

"""Draw docs/images/starter.png with the built-in model: python scripts/draw_readme_picture.py"""

from pathlib import Path

import bibridge
from bibridge.modalities.image.sheets import captioned_sheet

PROMPTS = ["fox", "pizza", "flag: Japan", "rocket", "sunflower", "panda", "woman farmer: dark skin tone"]
EDITED = "woman astronaut: light skin tone"


def main() -> None:
    pipe = bibridge.Pipeline.from_pretrained("emoji")
    drawn = pipe.imagine(PROMPTS)
    edit = pipe.edit(drawn[-1], to=EDITED, frames=len(PROMPTS))
    between = [""] * (len(PROMPTS) - 2)
    captions = [*PROMPTS, f"read as: {edit.caption}", *between, f"edited to: {EDITED}"]
    sheet = captioned_sheet([*drawn, *edit.images], captions, len(PROMPTS))
    sheet.save(Path(__file__).parents[1] / "docs" / "images" / "starter.png", optimize=True)


if __name__ == "__main__":
    main()

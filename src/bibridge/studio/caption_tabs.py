"""The tabs of a model of text and images."""

from collections import Counter
from pathlib import Path
from typing import Any

from PIL import Image

from bibridge.modalities.picture.files import open_image
from bibridge.runtime.console import one_line
from bibridge.runtime.errors import BibridgeError
from bibridge.sampling.sampling import Choices, Sampling
from bibridge.sampling.trajectory import sample_trajectory
from bibridge.studio import bridge_tab
from bibridge.studio.forms import Field, Job, Page, Shown, Tab, choice, slider, text
from bibridge.studio.known_captions import KnownCaptions
from bibridge.studio.pictures import Pictures, Stroke, mask_field, painted, strength_field
from bibridge.studio.workbench import Workbench, seeded_stem
from bibridge.tasks.captions.verbs import caption_verbs

_WORDS_SHOWN, _SMALL_VOCABULARY = 16, 64


def caption_page(bench: Workbench) -> Page:
    tabs = _Tabs(bench)
    lookups = tabs.pictures.lookups | {
        "examples": Job(tabs.known.examples, [slider("page", "Page", 0, 10**6, 0)]),
        "nearest": Job(tabs.known.nearest, [text("prompt", "Prompt")]),
        "reading": Job(tabs.read, [tabs.pictures.field()]),
    }
    return Page("between text and pictures", tabs.all(), lookups)


class _Tabs:
    def __init__(self, bench: Workbench) -> None:
        self.bench, self.pipeline, self.pictures = bench, bench.pipeline, Pictures(bench, "picture")
        self.known = KnownCaptions(self.pictures)
        self.missing = self.known.missing

    def all(self) -> list[Tab]:
        picture = self.pictures.field(examples="examples")
        varied = [
            *self._either("vary", "image", "text"),
            mask_field("mask", "picture", when=["start", "image"]),
        ]
        # Halfway along a bridge of pixels the picture is still plain to see, and variations would look alike.
        strength = strength_field(0.9) if self.bench.model.predictor.recalls else strength_field()
        read: dict[str, Any] = {} if "caption" in self.missing else {"suggested_by": ["reading", "picture"]}
        captions = [
            text("before", "Its caption", belongs_to="picture", hint="What the picture shows now.", **read),
            text("after", "New caption", hint="Change a word or two.", **read),
        ]
        return [
            Tab(
                "draw",
                "Draw",
                "Describe a picture, and the model draws it.",
                "Draw",
                Job(self.draw, [self._prompt("Prompt"), slider("count", "Pictures", 1, 8, 4)]),
                self.missing.get("imagine"),
            ),
            Tab(
                "caption",
                "Caption",
                "Give a picture, and the same model says what it shows.",
                "Caption",
                Job(self.caption, [picture, slider("count", "Tries", 1, 8, 4)]),
                self.missing.get("caption"),
            ),
            Tab(
                "vary",
                "Vary",
                "The model goes part of the way across and comes back with something similar.",
                "Vary",
                Job(self.vary, [*varied, strength, slider("count", "Variations", 1, 8, 4)]),
                self.missing.get("vary text") and self.missing.get("vary image"),
            ),
            Tab(
                "edit",
                "Edit",
                "Change a picture by changing its caption.",
                "Edit",
                Job(
                    self.edit,
                    [picture, mask_field("mask", "picture"), *captions, slider("frames", "Frames", 2, 8, 4)],
                ),
                self.missing.get("edit"),
            ),
            Tab(
                "bridge",
                "Bridge",
                bridge_tab.ABOUT,
                "Cross",
                Job(self.trace, self._either("trace", "text", "image")),
                self.missing.get("trace image") and self.missing.get("trace text"),
            ),
        ]

    def draw(self, choices: Choices, prompt: str, count: int) -> Shown:
        images = self.pipeline.imagine(prompt, count=count, **choices._asdict())
        return self.pictures.result(prompt, seeded_stem(prompt, choices), images, [prompt] * count)

    def caption(self, choices: Choices, picture: Path, count: int) -> Shown:
        captions = self.pipeline.caption([picture] * count, **choices._asdict())
        return self._texts(
            f"Captions of {picture.name}", seeded_stem(f"{picture.stem} captions", choices), captions
        )

    def read(self, choices: Choices, picture: Path) -> str:
        return one_line(self.pipeline.caption(picture, **choices._asdict())[0])

    def vary(
        self,
        choices: Choices,
        start: str,
        picture: Path,
        prompt: str,
        mask: list[Stroke],
        strength: float,
        count: int,
    ) -> Shown:
        source, name = (prompt, prompt) if start == "text" else (picture, picture.stem)
        found = self.pipeline.vary(
            source,
            strength=strength,
            count=count,
            as_text=start == "text",
            mask=_mask(mask, picture),
            **choices._asdict(),
        )
        title, stem = f"Variations of {name}", seeded_stem(f"{name} varied", choices)
        if start == "text":
            return self._texts(title, stem, found)
        return self.pictures.result(title, stem, found, [""] * count)

    def edit(
        self, choices: Choices, picture: Path, mask: list[Stroke], before: str, after: str, frames: int
    ) -> Shown:
        if not after.strip():
            raise BibridgeError("New caption is empty. Say what the picture should become.")
        done = self.pipeline.edit(
            picture,
            caption=before.strip() or None,
            to=after,
            frames=frames,
            mask=_mask(mask, picture),
            **choices._asdict(),
        )
        old, new = (one_line(caption) or "no caption" for caption in (done.caption, done.edited_caption))
        title = f"Unchanged: {old}" if done.unchanged else f"{old} \N{RIGHTWARDS ARROW} {new}"
        labels = [one_line(caption) or "no caption" for caption in done.frame_captions]
        return self.pictures.result(
            title, seeded_stem(f"{after} edit", choices), done.images, labels, animated=True
        )

    def trace(self, choices: Choices, start: str, picture: Path, prompt: str) -> Shown:
        source, name = (prompt, prompt) if start == "text" else (picture, picture.stem)
        model, (texts, images) = self.bench.model, self.bench.model.codecs
        departure = caption_verbs(model).departure(source, start == "text")
        path = sample_trajectory(Sampling.along_path(model, *choices), *departure)
        states = [(self.pictures, image) for image in images.decode(path.states)]
        targets: list[bridge_tab.View]
        if start == "text":
            targets = [(self.pictures, image) for image in images.decode(path.targets)]
        else:
            targets = [*map(one_line, texts.decode(path.targets))]
        return bridge_tab.trajectory_result(
            f"From {name} to {'a picture' if start == 'text' else 'a text'}",
            seeded_stem(f"{name} bridge", choices),
            path.progress,
            prompt if start == "text" else (self.pictures, images.decode(departure[0])[0]),
            states,
            targets,
        )

    def _texts(self, title: str, stem: str, texts: list[str]) -> Shown:
        counted = Counter(map(one_line, texts)).most_common()
        return {
            "kind": "texts",
            "title": title,
            "texts": counted,
            "tries": len(texts),
            "saves": [self.bench.offer_lines(stem, [each for each, _ in counted])],
            "cover": {"text": counted[0][0]},
        }

    def _prompt(self, label: str, **looks: Any) -> Field:
        known = getattr(self.bench.model.x0, "words", None)
        words = known.words if known and (self.known.prompts or not self.known.captions) else []
        words = words if len(words) <= _SMALL_VOCABULARY else words[:_WORDS_SHOWN]
        first = next(iter(self.known.prompts), "")
        return text(
            "prompt", label, "prompt", slot="prompt", examples="examples", words=words, value=first, **looks
        )

    def _either(self, ability: str, *kinds: str) -> list[Field]:
        """A choice between a picture and a text, as far as the model has one."""
        names = {"image": "a picture", "text": "a text"}
        offered = [kind for kind in kinds if f"{ability} {kind}" not in self.missing] or kinds
        return [
            choice("start", "Start from", {kind: names[kind] for kind in offered}),
            self.pictures.field(examples="examples", when=["start", "image"]),
            self._prompt("Text", when=["start", "text"]),
        ]


def _mask(strokes: list[Stroke] | None, picture: Path) -> Image.Image | None:
    return painted(strokes, open_image(picture).size) if strokes else None

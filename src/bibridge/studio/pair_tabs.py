"""The tabs of a model of paired pictures."""

import warnings
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image

from bibridge.core.direction import Direction
from bibridge.data.sources import Skip
from bibridge.layouts.sides import is_path
from bibridge.modalities.picture.codec import PictureCodec, picture_codecs
from bibridge.modalities.picture.files import read_picture
from bibridge.runtime.errors import refusal
from bibridge.runtime.files import file_stem
from bibridge.sampling.sampling import Choices, Sampling
from bibridge.sampling.trajectory import sample_trajectory
from bibridge.studio import bridge_tab
from bibridge.studio.forms import Field, Job, Page, Shown, Tab, choice, slider
from bibridge.studio.pictures import EXAMPLES, Pictures, Stroke, mask_field, painted, strength_field
from bibridge.studio.workbench import Workbench, seeded_stem
from bibridge.tasks.pictures.entries import Entry
from bibridge.tasks.pictures.given import Whole
from bibridge.tasks.pictures.intervals import USUAL_LEVEL, Intervals
from bibridge.tasks.pictures.reading import open_pictures
from bibridge.tasks.pictures.settings import PictureSettings
from bibridge.tasks.pictures.verbs import PictureVerbs

_MOST_ENTRIES = 500
_SLOTS = ("source", "target")
_SCALES = {
    "": "Judge by the picture",
    "1": "As it is",
    "0.5": "Half the size",
    "0.25": "A quarter of the size",
    "2": "Twice the size",
}


@dataclass(frozen=True)
class _Side:
    name: str
    codec: PictureCodec
    pictures: Pictures


def pair_page(bench: Workbench) -> Page:
    tabs = _Tabs(bench)
    source, target = tabs.sides.values()
    lookups = source.pictures.lookups | target.pictures.lookups
    for pictures in tabs.before.values():
        lookups |= pictures.lookups
    lookups["examples"] = Job(tabs.examples, [slider("page", "Page", 0, 10**6, 0)])
    return Page(f"between {source.name} and {target.name}", tabs.all(), lookups)


class _Tabs:
    def __init__(self, bench: Workbench) -> None:
        self.bench, self.pipeline, self.model = bench, bench.pipeline, bench.model
        codecs = picture_codecs(self.model.codecs)
        self.sides = {
            slot: _Side(name, codec, Pictures(bench, slot, partial(_visible, codec)))
            for slot, name, codec in zip(_SLOTS, _names(self.model.history, codecs), codecs, strict=True)
        }
        self.before = {
            slot: Pictures(bench, f"{slot}-before", side.pictures.visible)
            for slot, side in self.sides.items()
        }
        self.entries = [] if bench.data is None else _entries(bench.data, self.model.history)

    def all(self) -> list[Tab]:
        """Whether the model can vary and edit is found by trying, in one step on a blank picture."""
        source, target = (
            codec.decode(torch.zeros(1, *codec.shape, device=codec.device))[0] for codec in self.model.codecs
        )
        with warnings.catch_warnings(action="ignore"):
            cannot_vary = refusal(lambda: self.pipeline.vary(target, count=1, steps=1))
            cannot_edit = refusal(lambda: self.pipeline.edit(target, to=source, frames=1, steps=1))
        partners = [field for slot in _SLOTS for field in self._partners(slot)]
        starts = [direction.order(*_SLOTS)[0] for direction in self.model.predictor.directions]
        return [
            *map(self._translation, starts),
            Tab(
                "vary",
                "Vary",
                "The model goes part of the way to the other side and comes back with something similar.",
                "Vary",
                Job(
                    self.vary,
                    [
                        *self._either(_SLOTS[::-1], True),
                        strength_field(),
                        slider("count", "Variations", 1, 8, 4),
                    ],
                ),
                cannot_vary,
            ),
            Tab(
                "edit",
                "Edit",
                "Change a picture by giving its partner as it should be. Both must have one size.",
                "Edit",
                Job(
                    self.edit,
                    [*self._either(_SLOTS[::-1], True), *partners, slider("frames", "Frames", 2, 8, 4)],
                ),
                cannot_edit,
            ),
            Tab(
                "bridge",
                "Bridge",
                bridge_tab.ABOUT,
                "Cross",
                Job(self.trace, self._either(starts, False)),
                refusal(lambda: Sampling.along_path(self.model)),
            ),
        ]

    def examples(self, _: Choices, page: int) -> list[Shown]:
        codecs, order = (
            picture_codecs(self.model.codecs),
            np.random.default_rng(page).permutation(len(self.entries)),
        )
        form = [codec.content for codec in codecs], [codec.scale.factor for codec in codecs]
        some = (pair for place in order if not isinstance(pair := self.entries[place].load(*form), Skip))
        return [
            side.pictures.shown(picture, f"example-{page * EXAMPLES + number + 1}")
            for number, pair in enumerate(islice(some, EXAMPLES))
            for side, picture in zip(self.sides.values(), pair, strict=True)
        ]

    def translate(
        self,
        slot: str,
        choices: Choices,
        picture: Path,
        result: str,
        scale: str,
        count: int = 1,
        channel: str = "",
    ) -> Shown:
        """The verbs' own pictures keep their source's axes and calibration for saving."""
        made = self.sides[_other(slot)]
        pictures = Pictures(
            self.bench, _other(slot), partial(_visible, made.codec, channel=int(channel) if channel else None)
        )
        verbs = PictureVerbs(
            self.model,
            choices if result == "samples" else Choices(choices.seed, steps=1),
            reverse=slot == "target",
            scale=float(scale) if scale else None,
            interval=USUAL_LEVEL if result == "interval" else None,
        )
        title, stem = f"{picture.name} as {made.name}", f"{picture.stem} {made.name}"
        count = count if result == "samples" else 1
        sources = verbs.checked([picture], count)
        if result == "interval":
            (bounds,) = verbs.estimates(sources, rounded=True)
            captions = ["Expected", "Low end", "High end"]
            return pictures.result(title, file_stem(stem), bounds, captions, endings=["", "-low", "-high"])
        images = list(verbs.translations(sources, count))
        return pictures.result(title, seeded_stem(stem, verbs.choices), images, [""] * count)

    def vary(self, choices: Choices, side: str, strength: float, count: int, **given: Any) -> Shown:
        picture, options = given[side], _options(side, given[side], given[f"{side}_mask"], choices)
        images = self.pipeline.vary(picture, strength=strength, count=count, **options)
        stem = seeded_stem(f"{picture.stem} varied", choices)
        return self.sides[side].pictures.result(f"Variations of {picture.name}", stem, images, [""] * count)

    def edit(self, choices: Choices, side: str, frames: int, **given: Any) -> Shown:
        picture, partner = given[side], given[f"{side}_partner"]
        options = _options(side, picture, given[f"{side}_mask"], choices)
        done = self.pipeline.edit(
            picture, to=partner, caption=given[f"{side}_before"], frames=frames, **options
        )
        title = (
            f"Unchanged: {picture.name}"
            if done.unchanged
            else f"{picture.name}, edited to fit {partner.name}"
        )
        labels = [
            partner.name if done.unchanged else f"{share} toward {partner.name}"
            for share in done.frame_captions
        ]
        stem = seeded_stem(f"{picture.stem} edit", choices)
        return self.sides[side].pictures.result(title, stem, done.images, labels, animated=True)

    def trace(self, choices: Choices, side: str, **given: Path) -> Shown:
        """A state is read as the side that it is nearer to."""
        start, end, picture = self.sides[side], self.sides[_other(side)], given[side]
        source, direction = Whole(picture, start.codec), Direction.of(side == "target")
        path = sample_trajectory(Sampling.along_path(self.model, *choices), source.endpoint, direction)
        weights = self.model.transport.mixture(
            direction.progress(torch.tensor(path.progress).double()), direction
        )

        def view(own: _Side, state: torch.Tensor) -> tuple[Pictures, Any]:
            return own.pictures, source.decoded(state[None], own.codec)[0]

        nearer = [end if arrived else start for arrived in weights.target > weights.start]
        return bridge_tab.trajectory_result(
            f"From {picture.name} to {end.name}",
            seeded_stem(f"{picture.stem} bridge", choices),
            path.progress,
            view(start, source.endpoint[0]),
            [*map(view, nearer, path.states)],
            [view(end, target) for target in path.targets],
        )

    def _translation(self, slot: str) -> Tab:
        given, made = self.sides[slot].name, self.sides[_other(slot)].name
        results = {"samples": "Samples", "expected": "Expected"}
        if not refusal(lambda: Intervals.of(self.model, Direction.of(slot == "target"))):
            results["interval"] = f"{USUAL_LEVEL:.0%} interval"
        fields = [
            self._picture(slot, "picture"),
            choice("result", "Result", results),
            slider("count", "Pictures", 1, 8, 2, when=["result", "samples"]),
            choice("scale", "Scale", _SCALES),
        ]
        if (content := self.sides[_other(slot)].codec.content).channels > 1 and not (
            content.is_colour and content.channels == 3
        ):
            each = {str(channel): f"Channel {channel + 1}" for channel in range(content.channels)}
            fields.append(choice("channel", "Show", {"": "All channels"} | each))
        job = Job(partial(self.translate, slot), fields)
        about = f"Give a picture of one side, and the model draws the {made} that could go with it."
        about += " A sample invents detail, so measure only on the expected picture."
        return Tab(str(Direction.of(slot == "target")), f"{given} to {made}", about, "Translate", job)

    def _picture(self, slot: str, key: str, label: str = "{}", **looks: Any) -> Field:
        side, examples = self.sides[slot], "examples" if self.entries else None
        return side.pictures.field(key, label.format(side.name), examples=examples, **looks)

    def _partners(self, slot: str) -> list[Field]:
        other, shown = self.sides[_other(slot)], ["side", slot]
        return [
            self._picture(_other(slot), f"{slot}_partner", "{}, as it should be", when=shown),
            self.before[_other(slot)].field(
                f"{slot}_before",
                f"{other.name}, as it is",
                optional=True,
                when=shown,
                belongs_to=slot,
                hint="Without it, the model infers it, and may change more than you meant.",
            ),
        ]

    def _either(self, slots: Any, masked: bool) -> list[Field]:
        """A choice of side, and a picture for each."""
        fields = [choice("side", "Start from", {slot: self.sides[slot].name for slot in slots})]
        for slot in slots:
            fields.append(self._picture(slot, slot, when=["side", slot]))
            fields += [mask_field(f"{slot}_mask", slot, when=["side", slot])] * masked
        return fields


def _visible(codec: PictureCodec, picture: Any, channel: int | None = None) -> Image.Image:
    return codec.content.shown(read_picture(picture), channel)


def _other(slot: str) -> str:
    return _SLOTS[slot == "source"]


def _options(slot: str, picture: Path, strokes: list[Stroke], choices: Choices) -> dict[str, Any]:
    return {
        "reverse": slot == "source",
        "mask": painted(strokes, read_picture(picture).size),
        **choices._asdict(),
    }


def _names(history: dict[str, Any], codecs: tuple[PictureCodec, PictureCodec]) -> list[str]:
    """Those of the user's folders or columns, unless they say less than what the sides hold."""
    given, held = (
        [history.get("sides", {}).get(slot, slot) for slot in _SLOTS],
        [each.modality for each in codecs],
    )
    says_little = given[0] == given[1] or len(given[0]) < 2 or given in (["left", "right"], list(_SLOTS))
    if says_little and held[0] != held[1]:
        return held
    return given if given[0] != given[1] else list(_SLOTS)


def _entries(data: Any, history: dict[str, Any]) -> list[Entry]:
    """The data is laid out as in training: two folders within it, two columns, or both sides in each file."""
    side_by_side = history.get("recipe", {}).get("pictures", {}).get("side_by_side", False)
    named = {} if side_by_side or not is_path(data) else history.get("sides", {})
    return list(
        islice(
            open_pictures(data, PictureSettings(side_by_side=side_by_side, **named)).entries(), _MOST_ENTRIES
        )
    )

"""Score a model of the portraits on pairings of parts that it never saw.

python benchmarks/portrait_scores.py portraits.parquet --model portraits --split test --out sheets/

scripts/build_portraits.py writes the data. The judge is a small classifier, fitted to rendered training pictures
and kept beside the data. Its score on the rendered held-out pictures is the most that drawings can be shown to reach.
"""

import argparse
import io
import json
import random
import re
import sys
import time
from collections import defaultdict
from itertools import combinations
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow.parquet as pq
import torch
import torch.nn.functional as F
from PIL import Image
from torch import Tensor, nn

import bibridge
from bibridge.modalities.picture.sheets import captioned_sheet

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "scripts"))
from build_portraits import NONE, PARTS, write_caption

Parts = dict[str, Any]
"""The name of each part, or None where another part hides it."""

CLASSES = {part: [*names, None] for part, names in PARTS.items()}
WORDS = {
    next(word for word in name.split() if word != "hair"): (part, name)
    for part, names in PARTS.items()
    for name in names
    if name != NONE
}
SIZE, JUDGE_STEPS, JUDGE_BATCH = 64, 1100, 48
DRAWS, STRENGTHS, SHOWN = 4, (0.1, 0.3, 0.5, 0.7, 0.9, 1.0), 8


def picture_of(row: Parts) -> Image.Image:
    return Image.open(io.BytesIO(row["image"]["bytes"])).convert("RGB")


def pixels_of(pictures: list[Image.Image]) -> Tensor:
    """(N, 3, SIZE, SIZE) in [-1, 1]."""
    stack = np.stack([picture.convert("RGB").resize((SIZE, SIZE)) for picture in pictures])
    return torch.from_numpy(stack).permute(0, 3, 1, 2) / 127.5 - 1


def named_in(caption: str) -> list[tuple[str, str]]:
    return [WORDS[word] for word in re.findall(r"\w+", caption.lower()) if word in WORDS]


def shows(parts: Parts, caption: str) -> bool:
    return all(parts[part] == name for part, name in named_in(caption))


class Judge(nn.Sequential):
    def __init__(self) -> None:
        def block(inputs: int, outputs: int, kernel: int, stride: int) -> list[nn.Module]:
            return [
                nn.Conv2d(inputs, outputs, kernel, stride, 1, bias=False),
                nn.BatchNorm2d(outputs),
                nn.ReLU(),
            ]

        blocks = [*block(3, 16, 4, 2), *block(16, 32, 3, 2), *block(32, 48, 3, 2)]
        head = nn.Linear(48 * 64, 256), nn.BatchNorm1d(256), nn.ReLU()
        super().__init__(*blocks, nn.Flatten(), *head, nn.Linear(256, sum(map(len, CLASSES.values()))))

    def logits(self, pixels: Tensor) -> dict[str, Tensor]:
        return dict(zip(CLASSES, self(pixels).split([*map(len, CLASSES.values())], 1), strict=True))

    def fit(self, rows: list[Parts]) -> None:
        optimiser = torch.optim.AdamW(self.parameters(), fused=True)
        schedule = torch.optim.lr_scheduler.OneCycleLR(
            optimiser, 6e-3, total_steps=JUDGE_STEPS, pct_start=0.15
        )
        for step in range(JUDGE_STEPS):
            batch = [rows[(step * JUDGE_BATCH + place) % len(rows)] for place in range(JUDGE_BATCH)]
            pixels = pixels_of([*map(picture_of, batch)])
            # A little blur and tint, so that it goes by the parts and not by exact pixels.
            pixels = pixels.lerp(F.avg_pool2d(pixels, 3, 1, 1), 0.6 * torch.rand(len(batch), 1, 1, 1))
            logits = self.logits(pixels + 0.04 * torch.randn(len(batch), 3, 1, 1))
            labels = {
                part: torch.tensor([CLASSES[part].index(row[part]) for row in batch]) for part in CLASSES
            }
            optimiser.zero_grad()
            torch.stack([F.cross_entropy(logits[part], labels[part]) for part in CLASSES]).sum().backward()
            optimiser.step()
            schedule.step()

    @torch.no_grad()
    def read(self, pictures: list[Image.Image]) -> list[Parts]:
        logits = self.logits(pixels_of(pictures))
        return [
            {part: CLASSES[part][int(logits[part][row].argmax())] for part in CLASSES}
            for row in range(len(pictures))
        ]


def judge_for(data: Path) -> Judge:
    torch.manual_seed(0)
    judge, cache = Judge(), data.with_suffix(".judge.pt")
    if cache.exists() and cache.stat().st_mtime > data.stat().st_mtime:
        judge.load_state_dict(torch.load(cache, weights_only=True))
    else:
        judge.fit(pq.read_table(data, filters=[("split", "=", "train")]).to_pylist())
        torch.save(judge.state_dict(), cache)
    return judge.eval()


def share(values: Any) -> float | None:
    return round(float(np.mean(values)), 3) if (values := list(values)) else None


def pixel_change(first: Image.Image, second: Image.Image) -> float:
    """The share of pixels that visibly differ."""
    one, other = pixels_of([first, second])
    return float(((one - other).abs().amax(0) > 0.25).float().mean())


class Scores:
    def __init__(
        self, pipe: bibridge.Pipeline, judge: Judge, rows: list[Parts], out: Path, choices: Parts
    ) -> None:
        self.pipe, self.judge, self.rows, self.out, self.choices = pipe, judge, rows, out, choices
        self.pictures, self.prompts = [*map(picture_of, rows)], [row["text"] for row in rows]

    def sheet(self, name: str, pictures: list[Image.Image], captions: list[str], columns: int) -> None:
        doubled = [picture.resize((2 * picture.width,) * 2, Image.Resampling.BICUBIC) for picture in pictures]
        captioned_sheet(doubled, captions, columns).save(self.out / f"{name}.png")

    def drawings(self) -> Parts:
        drawn = self.pipe.imagine(self.prompts, **self.choices)
        self.sheet("drawings", drawn[: 4 * SHOWN], self.prompts[: 4 * SHOWN], SHOWN)
        found, by_part = self.judge.read(drawn), defaultdict(list)
        for parts, prompt in zip(found, self.prompts, strict=True):
            for part, name in named_in(prompt):
                by_part[part].append(parts[part] == name)
        start = time.perf_counter()
        for prompt in self.prompts[:5]:
            self.pipe.imagine(prompt, **self.choices)
        return {
            "seconds a drawing": round((time.perf_counter() - start) / len(self.prompts[:5]), 3),
            "all named parts": share(map(shows, found, self.prompts)),
            "the same for rendered pictures": share(map(shows, self.judge.read(self.pictures), self.prompts)),
            "by part": {part: share(hits) for part, hits in by_part.items()},
        }

    def captions(self) -> Parts:
        """Against the parts that were rendered, so no judge is needed. A caption that names none counts as wrong."""
        captions = self.pipe.caption(self.pictures)
        self.sheet("captions", self.pictures[: 4 * SHOWN], captions[: 4 * SHOWN], SHOWN)
        right = (
            bool(named_in(text)) and shows(row, text) for row, text in zip(self.rows, captions, strict=True)
        )
        return {
            "no wrong part": share(right),
            "parts named": share(len(named_in(text)) for text in captions),
            "parts named in the data": share(len(named_in(text)) for text in self.prompts),
        }

    def open_parts(self) -> Parts:
        """How often two draws of a prompt differ in a part that it leaves open, beside two such rendered pictures."""
        prompts = self.prompts[: max(SHOWN, len(self.rows) // 8)]
        drawn = self.pipe.imagine(prompts, count=DRAWS, **self.choices)
        self.sheet("draws", drawn[: DRAWS * SHOWN], [*np.repeat(prompts[:SHOWN], DRAWS)], 2 * DRAWS)
        found, scores = self.judge.read(drawn), {}
        for part in PARTS:
            differ = (
                one[part] != other[part]
                for place, prompt in enumerate(prompts)
                if part not in dict(named_in(prompt))
                for one, other in combinations(found[place * DRAWS : (place + 1) * DRAWS], 2)
            )
            real = [row[part] for row in self.rows if part not in dict(named_in(row["text"]))]
            scores[part] = {
                "drawn": share(differ),
                "rendered": share(a != b for a, b in combinations(real, 2)),
            }
        return scores

    def edits(self) -> Parts:
        rng, results, shown, labels = random.Random(0), defaultdict(list), [], []
        for row, picture in zip(self.rows[: max(SHOWN, len(self.rows) // 5)], self.pictures, strict=False):
            named = dict(named_in(row["text"]))
            if not (options := editable_parts(row, named)):
                continue
            part = rng.choice(options)
            name = rng.choice([name for name in PARTS[part] if name not in (NONE, "black", named[part])])
            to = write_caption(named | {part: name})
            (edited,) = self.pipe.edit(picture, caption=row["text"], to=to, frames=1, **self.choices).images
            before, after = self.judge.read([picture, edited])
            # A part that the change hides or uncovers has not changed.
            kept = all(
                before[each] == after[each] for each in PARTS if each != part and before[each] and after[each]
            )
            results["part changed"].append(after[part] == name)
            results["rest kept"].append(kept)
            results["both"].append(kept and after[part] == name)
            results["pixels changed"].append(pixel_change(picture, edited))
            shown += [picture, edited]
            labels += [named[part], f"to {name}"]
        self.sheet("edits", shown[: 4 * SHOWN], labels[: 4 * SHOWN], SHOWN)
        return {"edits": len(shown) // 2} | {name: share(values) for name, values in results.items()}

    def variations(self) -> Parts:
        sources = self.pictures[: max(2, len(self.rows) // 50)]
        scores, shown, labels = {}, [], []
        for strength in STRENGTHS:
            results = defaultdict(list)
            for place, source in enumerate(sources):
                varied = self.pipe.vary(source, strength=strength, count=DRAWS, seed=place, **self.choices)
                before, *after = self.judge.read([source, *varied])
                results["parts kept"] += [parts[part] == before[part] for parts in after for part in PARTS]
                results["pixels changed"] += [pixel_change(source, each) for each in varied]
                if place < 2:
                    shown += [source, *varied]
                    labels += ["source", *[f"strength {strength}"] * DRAWS]
            scores[strength] = {name: share(values) for name, values in results.items()}
        self.sheet("variations", shown, labels, 2 * (1 + DRAWS))
        return scores


def editable_parts(row: Parts, named: dict[str, str]) -> list[str]:
    """Those with other names that can be drawn without a change to the rest."""
    fixed = {
        "hair_colour": row["hair_colour"] == "black",
        "hair": "hair_colour" in named or row["hair_colour"] not in ("black", None),
        "expression": row["glasses"] == "sunglasses",
        "glasses": "expression" in named,
    }
    return [part for part in named if not fixed.get(part)]


def main() -> None:
    sections = ("drawings", "captions", "open_parts", "edits", "variations")
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--model", default="portraits")
    parser.add_argument("--split", choices=("validation", "test"), default="validation")
    parser.add_argument("--rows", type=int, default=300, help="to draw and caption; other scores take a part")
    parser.add_argument("--only", nargs="+", choices=sections, default=sections)
    parser.add_argument("--steps", type=int)
    parser.add_argument("--guidance", type=float)
    parser.add_argument(
        "--out", type=Path, default=Path("runs/portrait-sheets"), help="for the contact sheets"
    )
    options = parser.parse_args()

    options.out.mkdir(parents=True, exist_ok=True)
    rows = pq.read_table(options.data, filters=[("split", "=", options.split)]).to_pylist()[: options.rows]
    choices = {"steps": options.steps, "guidance": options.guidance}
    scores = Scores(
        bibridge.Pipeline.from_pretrained(options.model), judge_for(options.data), rows, options.out, choices
    )
    print(f"{len(rows)} rows of {options.split}, {torch.get_num_threads()} threads")
    for section in options.only:
        print(f"{section}: {json.dumps(getattr(scores, section)())}", flush=True)


if __name__ == "__main__":
    main()

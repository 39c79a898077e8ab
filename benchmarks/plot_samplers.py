"""Quality against evaluations, from the --json files of `samplers.py quality`."""

import argparse
import json
from pathlib import Path

from matplotlib.figure import Figure

PANELS = {"emoji": ("top-1", "exact", "Frechet"), "flickr": ("Frechet", "diversity", "perplexity")}
TITLES = {"emoji": "Emoji", "flickr": "Flickr8k"}
LABELS = {
    "top-1": "image top-1 (higher is better)",
    "exact": "caption exact (higher is better)",
    "Frechet": "DINOv2 Frechet (lower is better)",
    "diversity": "diversity",
    "perplexity": "perplexity (lower is better)",
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in PANELS:
        parser.add_argument(name, type=Path)
    parser.add_argument("--out", default="docs/images/samplers.png")
    options = parser.parse_args()

    figure = Figure(figsize=(11, 6), layout="constrained")
    for row, (name, scores) in zip(figure.subplots(2, 3), PANELS.items(), strict=True):
        found = json.loads(getattr(options, name).read_text())
        for axes, score in zip(row, scores, strict=True):
            for sampler in ("multistep", "bridge", "euler"):
                keys = [key.split() for key in found if len(key.split()) == 2 and key.startswith(sampler)]
                axes.plot(
                    [int(key[1]) for key in keys],
                    [found[" ".join(key)][score] for key in keys],
                    "o-",
                    label=sampler,
                )
            axes.axhline(found["paper: euler 500"][score], color="grey", linestyle="--", label="euler, 500")
            axes.set(title=f"{TITLES[name]}: {LABELS[score]}", xlabel="evaluations", xscale="log")
            axes.set_xticks([5, 10, 20, 50, 100], ["5", "10", "20", "50", "100"])
            axes.title.set_fontsize(10)
    figure.axes[0].legend(frameon=False)
    figure.savefig(options.out, dpi=90)


if __name__ == "__main__":
    main()

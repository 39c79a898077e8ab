"""Draws docs/images/mutual-information.png: Theorem 3 for Gaussian endpoints, on the paper's schedule."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

import bibridge

times = np.linspace(0, 0.999, 400)
figure = Figure(figsize=(9, 3.4), layout="constrained")
curves, margins = figure.subplots(1, 2)
from_noise = bibridge.mutual_information(times, correlation=0)
for correlation in (0.9, 0.6, 0.3, -0.6):
    information = bibridge.mutual_information(times, correlation)
    curves.plot(times, information, label=f"correlation {correlation}")
    margins.plot(times, information - from_noise)
curves.plot(times, from_noise, "k--", label="from noise")
curves.set(xlabel="t", ylabel="nats", ylim=(0, 3), title="What the state knows of the image")
curves.legend(frameon=False)
margins.axhline(0, color="black", linestyle="--")
margins.set(xlabel="t", ylabel="nats", title="The margin over noise-to-data")
figure.savefig(Path(__file__).parents[1] / "docs" / "images" / "mutual-information.png", dpi=100)

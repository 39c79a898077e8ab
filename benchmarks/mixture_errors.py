"""The samplers' own error, with the exact predictor of a Gaussian mixture in place of a network.

The bars for the default, with at most 20 evaluations: mode weights within 0.01, and spread within 2%.
"""

import sys
from pathlib import Path

import torch

from bibridge.config.recipe import SamplingSettings
from bibridge.core.direction import Direction
from bibridge.core.integrate import integrate
from bibridge.core.noise import SeededNoise
from bibridge.core.schedules import Periodic
from bibridge.core.steppers import stepper_for
from bibridge.core.times import noise_level_grid
from bibridge.core.transport import BrownianBridge

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from mixture import Mixture

ROWS, DEFAULTS = 50_000, SamplingSettings()
WAYS = [("multistep", 10), ("multistep", 20), ("bridge", 20), ("euler", 20), ("euler", 50), ("euler", 100)]


def errors(sampler: str, steps: int, direction: Direction) -> tuple[float, float]:
    mixture, bridge = Mixture.standard(), BrownianBridge(Periodic())
    grid = bridge.uniform_grid(direction, steps)
    if sampler == "multistep":
        grid = noise_level_grid(bridge, direction, steps, DEFAULTS.largest_noise, DEFAULTS.smallest_noise)
    sources, stepper = mixture.source.expand(ROWS, -1), stepper_for(bridge, sampler, DEFAULTS.fresh_noise)
    noise = SeededNoise(0, torch.arange(ROWS))
    return mixture.errors(integrate(mixture.predictor(bridge), sources, grid, stepper, noise, sources))


def main() -> int:
    worst = {
        way: [max(both) for both in zip(*(errors(*way, d) for d in Direction), strict=True)] for way in WAYS
    }
    print(f"{ROWS:,} samples, the worse of the two directions")
    for (sampler, steps), (weights, spread) in worst.items():
        print(f"{sampler:10} {steps:4}  mode weights {weights:.4f}  spread {spread:.1%}")
    weights, spread = worst[DEFAULTS.sampler, DEFAULTS.steps]
    return int(weights > 0.01 or spread > 0.02)


if __name__ == "__main__":
    sys.exit(main())

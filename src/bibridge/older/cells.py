"""Cell models of versions 1 and 2 held their training cells. These become the summaries that today's models hold."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from bibridge.core.direction import Direction
from bibridge.core.noise import Noise
from bibridge.modalities.cell.codec import codecs_in_time
from bibridge.modalities.cell.gene_space import GeneSpace
from bibridge.modalities.cell.noise import DISPERSIONS, CountNoise, noise_tensors
from bibridge.modalities.cell.population import Population
from bibridge.model.bridge_model import BridgeModel
from bibridge.model.codec import CodecState
from bibridge.runtime.errors import BibridgeError
from bibridge.runtime.tensor_files import read_tensors, widened
from bibridge.sampling.sampling import Sampling

_CLASSIFIER_STEPS, _CALIBRATION_CELLS, _CELLS_FOR_VOLATILITY = 1000, 600, 1000
_MOST_WEIGHTS_TIMES_STEPS = 3e8


def summarised(state: CodecState) -> CodecState:
    """Each summary is fitted as those versions fitted it on every use, so the results stay the same."""
    config: dict = state.config | {"is_smooth": True}
    tensors = {
        name: tensor for name, tensor in state.tensors.items() if "." not in name and "reference" not in name
    }
    documents = {name: text for name, text in state.documents.items() if name != "cells.json"}
    if not config["settings"]["rep"]:
        config["space"] = config["space"] | _totals(config["space"])
    times = {"": config} | {f"middle.{place}.": own for place, own in enumerate(config.get("middle", []))}
    for prefix, own in times.items():
        cells, labels = (state.tensors[prefix + name].numpy() for name in ("reference", "reference_labels"))
        population = Population.fit(cells, labels, len(own["label_names"]), _CLASSIFIER_STEPS)
        tensors |= {f"{prefix}population.{name}": tensor for name, tensor in population.tensors().items()}
        if f"{prefix}noise.units" in state.tensors:
            space = GeneSpace.from_state(CodecState(config["space"], tensors, documents))
            measured = (
                state.tensors[f"{prefix}noise.{name}"] for name in ("endpoints", "units", "variances")
            )
            noise = _count_noise(space, *(tensor.double().numpy() for tensor in measured))
            tensors |= {f"{prefix}noise.{name}": tensor for name, tensor in noise_tensors(noise).items()}
    return CodecState(config, tensors, documents)


def _totals(space: dict) -> dict:
    """They kept only the median total. A power of ten shows that every cell had it."""
    if not (total := space["cell_total"]):
        return {}
    if space["scale"] == "counts" or np.isclose(total, 10 ** np.round(np.log10(total)), rtol=1e-3):
        return {"log_base": 1.0, "total_range": [total, total]}
    return {"total_range": [total / 5, total * 5]}


def _count_noise(
    space: GeneSpace, endpoints: np.ndarray, units: np.ndarray, variances: np.ndarray
) -> CountNoise:
    noise, random = (
        CountNoise.of_depths(endpoints, np.log(units), len(variances), 0.0),
        np.random.default_rng(0),
    )
    cells = random.permutation(len(units))[:_CALIBRATION_CELLS]
    smooth, units = space.decode(endpoints[cells]), units[cells]
    drawn = (noise.draw(smooth, np.log(units), kind, random) for kind in range(len(DISPERSIONS)))
    misfits = [np.abs(np.log1p(units[:, None] * counts).var(0) - variances) for counts in drawn]
    return replace(noise, dispersions=np.argmin(misfits, 0))


def add_volatility(model: BridgeModel, folder: Path) -> None:
    """Between two times they followed a Brownian bridge, as noisy as the training cells' displacements differed.

    Measuring that samples the network, which for one of the paper's size would take hours at every opening.
    """
    codecs = codecs_in_time(model.codecs)
    weights = sum(weight.numel() for weight in model.predictor.parameters())
    if weights * model.config.sampling.steps > _MOST_WEIGHTS_TIMES_STEPS:
        return
    first, last = (widened(read_tensors(folder / f"{end}-codec.safetensors")) for end in ("x0", "x1"))
    middle = [last[f"middle.{place}.reference"] for place in range(len(codecs) - 2)]
    references, contexts = [first["reference"], *middle, last["reference"]], len(codecs[0].context_names)
    volatility = torch.zeros(len(Direction), len(codecs) - 1, codecs[0].width)
    with suppress(BibridgeError):  # A model that cannot be sampled must still open.
        for direction in model.predictor.directions:
            for gap in range(len(codecs) - 1):
                cells = references[direction.order(gap, gap + 1)[0]]
                cells = cells[:: -(-len(cells) // _CELLS_FOR_VOLATILITY)]
                label = codecs[-1].spans.index((gap, gap + 1)) * max(1, contexts)
                labels = label + torch.arange(len(cells)) % max(1, contexts) if middle or contexts else None
                moves = Sampling.of(model).cross(cells, direction, label=labels) - cells
                volatility[int(direction is Direction.REVERSE), gap] = moves.std(0, correction=0)
        codecs[-1].volatility = volatility


def brownian_path(
    cells: Tensor, arrived: Tensor, start: float, end: int, volatility: Tensor, noise: Noise
) -> Callable[[float], Tensor]:
    """Gives the cells at places from `start` to `end`, which are asked for in that order (Eq. 44)."""
    own = volatility[int(end < start), end - (start < end)].to(cells.device)

    def at(place: float) -> Tensor:
        nonlocal cells, start
        share = (place - start) / (end - start)
        spread = own * (abs(place - start) * (1 - share)) ** 0.5
        cells, start = torch.lerp(cells, arrived, share) + spread * noise.normal(cells), place
        return cells

    return at

"""The U-Net that draws pictures, as pixels or as latents. It is told its source as channels or as a text."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from itertools import pairwise
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from bibridge.config.recipe import NetworkSettings
from bibridge.core.direction import Direction
from bibridge.core.transport import Transport
from bibridge.networks.base import Network, NetworkInput, NetworkOutput
from bibridge.networks.convolutions import Convolution, Downsample, ResidualBlock, Upsample, as_cells, unfold
from bibridge.networks.layers import linear, normalise
from bibridge.networks.sketcher import Sketcher

_TIME_FREQUENCIES, _TIME_STEP = 8, 100
_LOCAL_CELL, _LOWEST_SIDE = 16, 4
_LAYOUT_CHANNELS = 32
_OUTPUT_GAIN = 0.3
# AdamW moves a weight by about the learning rate a step, which is too slow for a map of positions.
_POSITION_GAIN = 4.0


class GlobalMixer(nn.Module):
    """An MLP over the whole of the lowest level, through which far places agree and a prompt lays out a picture."""

    def __init__(self, width: int, places: int, context: int, hidden: int) -> None:
        super().__init__()
        flat = places * _LAYOUT_CHANNELS
        self.squeeze, self.expand = (
            linear(width, _LAYOUT_CHANNELS),
            linear(_LAYOUT_CHANNELS, width, zero=True),
        )
        self.mlp = nn.Sequential(linear(flat + context, hidden), nn.SiLU(), linear(hidden, flat))

    def forward(self, h: Tensor, context: Tensor) -> Tensor:
        squeezed = self.squeeze(normalise(h))
        return h + self.expand(self.mlp(torch.cat([squeezed.flatten(1), context], 1)).view_as(squeezed))


class UNet(Network):
    """The first level has cells of `patch` pixels a side, and each further level doubles them.

    A level has `depth` blocks on each way. Its width grows with the log of its cell, and is `width` at 4 pixels.
    With a `source_mlp` the network is for whole pictures of one size: it knows each place, and goes down to a side
    of 4. Without one it is local, stops at cells of 16 pixels, and takes pictures of any size.
    """

    ranks = (3,)
    aligns = reads_features = True
    least_width_for_bfloat16 = 32

    @staticmethod
    def options_from(codecs: Any, transport: Transport) -> dict[str, Any]:
        return {"reader_of": codecs.x0.reader}

    @staticmethod
    def tokens(settings: NetworkSettings, shape: Sequence[int]) -> int:
        return max(1, math.prod(shape[1:]) // settings.patch**2)

    def __init__(
        self,
        settings: NetworkSettings,
        shape: Sequence[int],
        directions: Sequence[Direction],
        reader_of: Callable[[int], nn.Module | None] = lambda _: None,
    ) -> None:
        """`reader_of` builds what reads x0 into a vector of the given size, unless x0 is shown as channels."""
        super().__init__()
        self.settings, self.directions, patch = settings, list(directions), settings.patch
        whole = settings.source_mlp > 0
        lowest = max(shape[1:]) / _LOWEST_SIDE if whole else _LOCAL_CELL
        cells = [patch * 2**level for level in range(1 + max(0, math.ceil(math.log2(lowest / patch))))]
        widths = [max(4, round(settings.width * max(1, math.log2(cell)) / 2)) for cell in cells]
        channels, context = shape[0] * patch**2, settings.width * (4 if whole else 1)
        self._multiple = cells[-1]

        self.reader = reader_of(context) if Direction.FORWARD in directions else None
        self._read = Direction.FORWARD if self.reader else None
        shown = [direction for direction in directions if direction is not self._read]
        self.sketcher = Sketcher(shape, context, settings.source_mlp) if self.reader and whole else None
        self.sketch_in = linear(channels, widths[0]) if self.sketcher else None
        self.time_in = nn.ModuleList(linear(2 * _TIME_FREQUENCIES, context) for _ in directions)
        self.context_mixer = linear(context, context)
        self.inputs = nn.ModuleList(
            Convolution(channels * (1 + (direction in shown)), widths[0]) for direction in directions
        )
        self.outputs = nn.ModuleList(Convolution(widths[0], channels, zero=True) for _ in directions)
        self.log_variances = nn.ModuleList(
            linear(widths[0], channels, zero=True) for _ in directions if settings.outputs > 1
        )
        # Where the target is much like the source, this carries the detail past the narrow levels.
        carried = directions if self.sketcher else shown
        self.shortcuts = nn.ModuleDict(
            {f"{way}_way": linear(channels, channels, zero=True) for way in carried}
        )

        def level(width: int) -> list[nn.Module]:
            return [ResidualBlock(width, context) for _ in range(settings.depth)]

        down = [block for pair in pairwise(widths) for block in (*level(pair[0]), Downsample(*pair))]
        up = [block for pair in pairwise(widths[::-1]) for block in (Upsample(*pair), *level(pair[1]))]
        down, up = down + level(widths[-1]), level(widths[-1]) + up
        self.blocks, self._bottom = nn.ModuleList(down + up), len(down)
        self.positions = self.mixer = None
        if whole:
            sides = [-(-side // cells[-1]) for side in shape[1:]]
            self.positions = nn.Parameter(
                torch.zeros(*(side * cells[-1] // patch for side in sides), widths[0])
            )
            self.mixer = GlobalMixer(widths[-1], math.prod(sides), context, settings.source_mlp)
        self.repa_head = linear(widths[-1], settings.repa_width) if settings.repa_width else None

    def forward(self, inputs: NetworkInput) -> NetworkOutput:
        way, state = self.directions.index(inputs.direction), inputs.state
        cells = partial(as_cells, patch=self.settings.patch, multiple=self._multiple)
        h, source, sketch, prompts = cells(state), None, None, self._prompts(inputs)
        context = self._context(inputs, prompts)
        if inputs.direction is not self._read:
            source = (
                torch.zeros_like(h) if inputs.condition is None else cells(inputs.dropped(inputs.condition))
            )
            h = torch.cat([h, source], dim=-1)
        h = self.inputs[way](h)
        if prompts is not None and self.sketcher and self.sketch_in:
            sketch = self.sketcher(prompts)
            source = cells(F.interpolate(sketch, state.shape[2:]))
            h = h + self.sketch_in(source)
        if self.positions is not None:
            h = h + (_POSITION_GAIN * self.positions).to(h.dtype)

        skips, aligned = [], None
        for index, block in enumerate(self.blocks):
            if index == self._bottom:
                h = h if self.mixer is None else self.mixer(h, context)
                aligned = self._aligned(h, state) if inputs.align else None
            if isinstance(block, Downsample):
                skips.append(h)
            h = block(h, skips.pop()) if isinstance(block, Upsample) else block(h, context)

        parts = [self.outputs[way](_OUTPUT_GAIN * h)]
        if source is not None:
            parts[0] = parts[0] + self.shortcuts[f"{inputs.direction}_way"](source)
        parts += [self.log_variances[way](h)] if self.log_variances else []
        height, width = state.shape[2:]
        pictures = [
            unfold(part, self.settings.patch)[:, :height, :width].permute(0, 3, 1, 2) for part in parts
        ]
        return NetworkOutput(torch.cat(pictures, dim=1).contiguous(), aligned, sketch=sketch)

    def _prompts(self, inputs: NetworkInput) -> Tensor | None:
        """(B, context) where the source is read as a text, with zeros for the null condition."""
        if not self.reader or inputs.direction is not self._read:
            return None
        if inputs.condition is None:
            return inputs.state.new_zeros(len(inputs.state), self.context_mixer.in_features)
        read = partial(self.reader, inputs.condition, inputs.features)
        return inputs.dropped(
            read() if inputs.memo is None else inputs.memo.once("text", inputs.condition, read)
        )

    def _context(self, inputs: NetworkInput, prompts: Tensor | None) -> Tensor:
        """(B, context), of the time and any text."""
        # Slow features carry over to noise levels that training seldom visits.
        steps = torch.arange(1, _TIME_FREQUENCIES + 1, device=inputs.time.device)
        angles = _TIME_STEP * inputs.time[:, None] * steps
        time_in = self.time_in[self.directions.index(inputs.direction)]
        context = time_in(torch.cat([angles.cos(), angles.sin()], dim=1)).expand(len(inputs.state), -1)
        context = context if prompts is None else context + prompts
        return F.silu(context + self.context_mixer(F.silu(context)))

    def _aligned(self, h: Tensor, state: Tensor) -> Tensor:
        """(B, patches, feature width): the lowest level's view of each cell of the first."""
        assert self.repa_head is not None
        sides = [side // self.settings.patch for side in state.shape[2:]]
        return F.interpolate(self.repa_head(h).permute(0, 3, 1, 2), sides, mode="bilinear").flatten(2).mT

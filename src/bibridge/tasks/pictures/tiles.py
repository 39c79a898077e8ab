"""Drawing pictures of any size in bounded memory.

Each tile is drawn with a margin that is then cut off, and from noise that follows each pixel's place in the picture.
The margin covers what the network sees around a pixel, so neighbours agree where they meet.
"""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import groupby, islice, product
from typing import NamedTuple

import numpy as np
import torch

from bibridge.core.noise import Noise, PlacedNoise, SeededNoise
from bibridge.modalities.picture.codec import PictureCodec
from bibridge.modalities.picture.picture import Size
from bibridge.runtime.console import progress_bar
from bibridge.sampling.sampling import Sampling
from bibridge.tasks.pictures.given import Given
from bibridge.tasks.pictures.paths import rows_per_batch

# The margin is a training crop's side, within these bounds.
_MARGINS = (64, 128)
_LARGEST_SIDE, _NUMBERS_PER_TILE = 768, 2**22


class Span(NamedTuple):
    """Along one axis, in the pixels that the model sees."""

    drawn: slice
    kept: slice


def spans(length: int, side: int, margin: int) -> list[Span]:
    if length <= side + 2 * margin:
        return [Span(slice(0, length), slice(0, length))]
    kept = (slice(start, min(length, start + side)) for start in range(0, length, side))
    return [Span(slice(max(0, own.start - margin), min(length, own.stop + margin)), own) for own in kept]


class _Canvas:
    """One result, as its tiles come in."""

    def __init__(self, given: Given, row: int, target: PictureCodec) -> None:
        self.given, self.row, self.size = given, row, given.size_on(target)
        self.factor = 1 if given.is_resampled else target.scale.factor
        self.extent = [length - length % self.factor for length in given.working[::-1]]
        # Tiles start on the network's coarsest grid, and on whole pixels of both sides.
        unit = math.lcm(target.multiple, given.codec.scale.factor, target.scale.factor)
        side = min(_LARGEST_SIDE, math.isqrt(_NUMBERS_PER_TILE // target.shape[0]))
        margin = min(max(target.shape[1], _MARGINS[0]), _MARGINS[1])
        side, margin = (-(-length // unit) * unit for length in (side, margin))
        side = side if target.is_local else max(self.extent)
        rows, columns = (spans(length, side, margin) for length in self.extent)
        self.tiles = list(product(range(len(given.slices)), rows, columns))
        self.left, self.layers = len(self.tiles), list[np.ndarray]()

    def put(self, place: int, rows: slice, columns: slice, blocks: list[np.ndarray]) -> None:
        shape = len(self.given.slices), *(length // self.factor for length in self.extent)
        self.layers = self.layers or [np.empty((*shape, block.shape[2]), block.dtype) for block in blocks]
        top, left = rows.start // self.factor, columns.start // self.factor
        for layer, block in zip(self.layers, blocks, strict=True):
            layer[place, top : top + block.shape[0], left : left + block.shape[1]] = block
        self.left -= 1


class _Tile(NamedTuple):
    canvas: _Canvas
    place: int
    rows: Span
    columns: Span

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(span.drawn.stop - span.drawn.start for span in (self.rows, self.columns))


@dataclass(frozen=True)
class Tiling:
    sampling: Sampling
    target: PictureCodec
    draw: Callable[[np.ndarray, Noise], np.ndarray]
    """From the sources' pixels (B, H, W, channels) to planes (B, H, W, planes) of the target."""
    finish: Callable[[Given, np.ndarray, Size | None], list[np.ndarray]]
    """From such planes, which are NaN where the source is missing, to the values of each layer of a result."""

    def results(self, sources: Iterable[Given], total: int) -> Iterator[tuple[Given, list[np.ndarray]]]:
        """Each source with its layers (*stack, H, W, channels). Tiles of one size share a batch."""
        canvases = (_Canvas(given, row, self.target) for row, given in enumerate(sources))
        tiles = (_Tile(canvas, *tile) for canvas in canvases for tile in canvas.tiles)
        with progress_bar() as bar:
            task = bar.add_task("Translating", total=total)
            for shape, alike in groupby(tiles, lambda tile: tile.shape):
                while batch := list(islice(alike, rows_per_batch(self.sampling, math.prod(shape)))):
                    for tile, planes in zip(batch, self._drawn(batch), strict=True):
                        self._put(tile, planes)
                        bar.advance(task, 1 / len(tile.canvas.tiles))
                        if not tile.canvas.left:
                            yield tile.canvas.given, self._layers(tile.canvas)

    def _drawn(self, batch: list[_Tile]) -> np.ndarray:
        pixels = np.stack(
            [tile.canvas.given.pixels(tile.place, tile.rows.drawn, tile.columns.drawn) for tile in batch]
        )
        rows = torch.tensor([tile.canvas.row + (tile.place << 32) for tile in batch])
        corners = torch.tensor([(tile.rows.drawn.start, tile.columns.drawn.start) for tile in batch])
        seed = self.sampling.seed
        noise = PlacedNoise(seed, rows, corners) if self.target.is_local else SeededNoise(seed, rows)
        planes, missing = self.draw(pixels, noise), np.isnan(pixels).all(3, keepdims=True)
        return np.where(missing, np.float32("nan"), planes) if missing.any() else planes

    def _put(self, tile: _Tile, planes: np.ndarray) -> None:
        canvas, place, *both = tile
        kept = tuple(
            slice(span.kept.start - span.drawn.start, span.kept.stop - span.drawn.start) for span in both
        )
        planes = self.target.content.reduced(planes[kept], canvas.factor)
        # What must be resampled is finished once it is whole.
        blocks = [planes] if canvas.given.is_resampled else self.finish(canvas.given, planes, None)
        canvas.put(place, tile.rows.kept, tile.columns.kept, blocks)

    def _layers(self, canvas: _Canvas) -> list[np.ndarray]:
        layers, canvas.layers = canvas.layers, []
        if canvas.given.is_resampled:
            slices = [self.finish(canvas.given, planes, canvas.size) for planes in layers[0]]
            layers = [np.stack(each) for each in zip(*slices, strict=True)]
        return [layer.reshape(*canvas.given.picture.stack, *layer.shape[1:]) for layer in layers]

"""DiTXA, the diffusion transformer with cross-attention of appendix H."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from bibridge.config.recipe import NetworkSettings
from bibridge.core.direction import Direction
from bibridge.networks.base import Network, NetworkInput, NetworkOutput
from bibridge.networks.layers import (
    CrossAttention,
    SelfAttention,
    feed_forward,
    frequencies,
    linear,
    modulate,
    normalise,
    normalise_and_modulate,
    time_features,
    two_layers,
)
from bibridge.networks.patches import patchify, unpatchify

_TIME_FEATURES = 256


class Source(NamedTuple):
    """The condition, embedded. All None is the null condition."""

    added: Tensor | None = None
    """(B, T, D), for the input tokens."""
    memory: Tensor | None = None
    """(distinct sources, T, D), for cross-attention."""
    rows: Tensor | None = None
    """(B,): each row's place in the memory, where sources repeat."""


class Block(nn.Module):
    def __init__(self, settings: NetworkSettings) -> None:
        super().__init__()
        width, heads = settings.width, settings.heads
        self.attention = SelfAttention(width, heads)
        self.cross_attention = CrossAttention(width, heads) if settings.cross_attention else None
        self.mlp = feed_forward(width, settings.mlp_ratio)
        # (shift, scale, gate) for attention, [cross-attention's queries, its memory,] and the MLP.
        # The memory's gate is never used. It is kept so that the authors' weights fit.
        self.chunks = 12 if settings.cross_attention else 6
        self.modulation = linear(width, self.chunks * width, zero=True)

    def forward(self, h: Tensor, source: Source, context: Tensor, attended: bool = False) -> Tensor:
        """h is (B, T, D) and context (B or 1, D). `attended` says that h has been through `self_attend`."""
        m = self.modulations(context)
        if not attended:
            h = self.self_attend(h, m)
        if self.cross_attention is not None:
            if source.memory is None:
                read = self.cross_attention.of_constant(m[6])
            else:
                queries = normalise_and_modulate(h, m[3], m[4])
                read = self.cross_attention(queries, modulate(source.memory, m[6], m[7]), source.rows)
            h = torch.addcmul(h, m[5], read)
        return torch.addcmul(h, m[-1], self.mlp(normalise_and_modulate(h, m[-3], m[-2])))

    def modulations(self, context: Tensor) -> tuple[Tensor, ...]:
        return self.modulation(context)[:, None].chunk(self.chunks, dim=-1)

    def self_attend(self, h: Tensor, m: tuple[Tensor, ...]) -> Tensor:
        return torch.addcmul(h, m[2], self.attention(normalise_and_modulate(h, m[0], m[1])))


class SourceMLP(nn.Module):
    """The whole source -> a first guess for every patch.

    Its weights are used once a row, not once a patch, so it holds far more per operation than a block.
    """

    def __init__(self, shape: Sequence[int], hidden: int, payload: int, width: int) -> None:
        super().__init__()
        size, self.payload = math.prod(shape), payload
        self.guess = nn.Sequential(
            linear(size, hidden),
            nn.LayerNorm(hidden),
            nn.GELU(),
            linear(hidden, size, zero=True),
        )
        self.embed = linear(payload, width)

    def forward(self, source: Tensor) -> Tensor:
        """(B, C, H, H) -> (B, T, D)"""
        tokens = self.embed(self.guess(source.flatten(1)).unflatten(1, (-1, self.payload))).float()
        # Unbounded, it soon drowns the state, and samples of one source lose their spread.
        return F.rms_norm(tokens, tokens.shape[-1:], eps=1.0)


class DiTXA(Network):
    """Maps a (B, C, H, H) state to a grid of the same size.

    With cross-attention alone it is the authors' network. Small ones learn much sooner when the source
    is added to the input tokens instead, patch by patch and through a `SourceMLP`.
    """

    ranks = (3,)
    aligns = compiles_on_cpu = True

    @staticmethod
    def tokens(settings: NetworkSettings, shape: Sequence[int]) -> int:
        return math.prod(shape[1:]) // settings.patch**2

    def __init__(
        self, settings: NetworkSettings, shape: Sequence[int], directions: Sequence[Direction]
    ) -> None:
        super().__init__()
        self.settings = settings
        width, patch = settings.width, settings.patch
        channels, self.height, _ = shape
        payload = channels * patch**2

        self.positions = nn.Parameter(position_table(self.height // patch, width), requires_grad=False)
        self.state_in = linear(payload, width)
        self.source_in = nn.ModuleList(linear(payload, width) for _ in Direction)
        self.source_mlps = nn.ModuleDict(
            {
                f"{direction}_mlp": SourceMLP(shape, settings.source_mlp, payload, width)
                for direction in directions
            }
            if settings.source_mlp
            else {}
        )
        self.time_in = _time_embedder(width)
        self.source_time_in = _time_embedder(width)
        self.label_in = nn.Embedding(settings.label_rows, width) if settings.labels else None
        if self.label_in is not None:
            nn.init.normal_(self.label_in.weight, std=0.02)
        self.blocks = nn.ModuleList(Block(settings) for _ in range(settings.depth))
        self.out_modulation = linear(width, 2 * width, zero=True)
        self.out = linear(width, settings.outputs * payload, zero=True)
        self.repa_heads = nn.ModuleDict(
            {f"{direction}_head": _repa_head(width, settings.repa_width) for direction in directions}
            if settings.repa_width
            else {}
        )
        for direction, embedder in zip(Direction, self.source_in, strict=True):
            embedder.requires_grad_(direction in directions)

    def forward(self, inputs: NetworkInput) -> NetworkOutput:
        settings, memo = self.settings, inputs.memo
        if inputs.condition is None:
            source = Source()
        elif memo is None or inputs.keep is not None:
            source = self._embed(inputs, inputs.condition)
        else:
            source = memo.once("source", inputs.condition, lambda: self._embed_distinct(inputs))
        # With cross-attention alone, the branches of guidance part only after the first self-attention.
        shares_opening = memo is not None and not (settings.source_as_input or settings.source_mlp)
        if memo is not None and shares_opening:
            h, context = memo.once("opening", inputs.state, lambda: self._attended_opening(inputs))
        else:
            h, context = self._opening(inputs)
        if source.added is not None:
            h = h + source.added

        aligned = None
        for index, block in enumerate(self.blocks):
            h = block(h, source, context, shares_opening and index == 0)
            if inputs.align and index == settings.repa_block:
                aligned = self.repa_heads[f"{inputs.direction}_head"](h)
        shift, scale = self.out_modulation(context)[:, None].chunk(2, dim=-1)
        patches = self.out(normalise_and_modulate(h, shift, scale))
        return NetworkOutput(unpatchify(patches, settings.patch, self.height), aligned)

    def _opening(self, inputs: NetworkInput) -> tuple[Tensor, Tensor]:
        """The state's tokens (B, T, D) and the context (B or 1, D)."""
        h = self.state_in(patchify(inputs.state, self.settings.patch)) + self.positions
        return h, F.silu(self._time_and_label(inputs))

    def _attended_opening(self, inputs: NetworkInput) -> tuple[Tensor, Tensor]:
        (h, context), first = self._opening(inputs), self.blocks[0]
        assert isinstance(first, Block)
        return first.self_attend(h, first.modulations(context)), context

    def _embed(self, inputs: NetworkInput, condition: Tensor) -> Source:
        settings, embedder = self.settings, self.source_in[list(Direction).index(inputs.direction)]
        tokens = embedder(patchify(condition, settings.patch))
        added = tokens if settings.source_as_input else None
        if settings.source_mlp:
            guess = self.source_mlps[f"{inputs.direction}_mlp"](condition)
            added = guess if added is None else added + guess
        # The null condition is zero after the positions are added.
        memory = normalise(inputs.dropped(tokens + self.positions)) if settings.cross_attention else None
        return Source(None if added is None else inputs.dropped(added), memory)

    def _embed_distinct(self, inputs: NetworkInput) -> Source:
        """Several samples of one source lie side by side, and share its embedding, keys and values."""
        condition = inputs.condition
        assert condition is not None and inputs.keep is None
        is_new = F.pad((condition[1:] != condition[:-1]).flatten(1).any(1), (1, 0), value=True)
        if inputs.label is not None or is_new.all():
            return self._embed(inputs, condition)
        source, rows = self._embed(inputs, condition[is_new]), is_new.cumsum(0) - 1
        return Source(None if source.added is None else source.added[rows], source.memory, rows)

    def _time_and_label(self, inputs: NetworkInput) -> Tensor:
        # Under the null condition, the source's time is the only sign of the direction.
        source_time = inputs.time.new_full((1,), inputs.direction.start_time)
        context = (
            self.time_in(time_features(inputs.time, _TIME_FEATURES))
            + self.source_time_in(time_features(source_time, _TIME_FEATURES))
        ) / 2
        if self.label_in is None:
            return context
        label = source_time.new_zeros(1, dtype=torch.long) if inputs.label is None else inputs.label
        return context + self.label_in(label)


def position_table(side: int, width: int) -> Tensor:
    """(1, side * side, width): the sines and cosines of each patch's column, then of its row."""
    index = torch.arange(side * side)
    rates = frequencies(width // 4)
    column, row = (index % side)[:, None] * rates, (index // side)[:, None] * rates
    return torch.cat([column.sin(), column.cos(), row.sin(), row.cos()], dim=1)[None]


def _time_embedder(width: int) -> nn.Sequential:
    embedder = two_layers(_TIME_FEATURES, width, width)
    for name, parameter in embedder.named_parameters():
        if name.endswith("weight"):
            nn.init.normal_(parameter, std=0.02)
    return embedder


def _repa_head(width: int, feature_width: int) -> nn.Sequential:
    return nn.Sequential(*two_layers(width, width, width), nn.SiLU(), linear(width, feature_width))

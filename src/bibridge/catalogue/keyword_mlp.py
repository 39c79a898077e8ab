"""One MLP for both directions and the state-only drift, which first makes up its mind about a keyword."""

from collections.abc import Sequence
from typing import Any, ClassVar, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from bibridge.catalogue.meaning import MeaningCodec
from bibridge.catalogue.meaning_head import MEANING_WIDTH
from bibridge.catalogue.whole_picture import CODE, WholeImageCodec
from bibridge.config.recipe import NetworkSettings
from bibridge.core.direction import Direction
from bibridge.core.noise import SeededNoise
from bibridge.core.transport import Transport
from bibridge.model.codec import Codecs
from bibridge.networks.base import Network, NetworkInput, NetworkOutput
from bibridge.networks.layers import linear
from bibridge.runtime.devices import full_precision
from bibridge.runtime.errors import BibridgeError

# AdamW moves a weight by about the learning rate a step, which is too slow for a word that is seldom seen.
_EVIDENCE_GAIN, _PRIOR_GAIN, _NORM_GAIN, _EMBEDDING_GAIN = 12.0, 1.5, 96.0, 12.0
_FREQUENCY_GAIN = 8.0
_SPREAD = 3.0
"""The variance of a coordinate among the pairs of one keyword, as far as the classifier trusts it."""
_FADING_NOISE = 4.0
"""Above this noise level a side's view of the state fades, so the network need not learn to ignore it."""
_CANDIDATES, _SHARE_TOLD = 8, 0.8
_TEMPERATURE, _PRIOR_SHARPNESS = 0.3, 2.0
_FIRST_LOG_VARIANCE = -2.0


class Keywords(NamedTuple):
    true: Tensor
    """(B,) int64"""
    told: Tensor
    """(B,) bool: whether the network may use it, or must go by its own guess."""


class GatedLayer(nn.Module):
    def __init__(self, width: int, hidden: int) -> None:
        super().__init__()
        self.up, self.down = nn.Linear(width, 2 * hidden), linear(hidden, width, zero=True)

    def forward(self, h: Tensor) -> Tensor:
        gate, value = self.up(F.rms_norm(h, h.shape[-1:], eps=1e-6)).chunk(2, dim=1)
        return h + self.down(F.silu(gate) * value)


class KeywordMLP(Network):
    """Squared error takes very long to teach that a state is a fox or a wolf, and never half of each.

    Cross-entropy teaches it at once. So a linear classifier names the rarest word of the pair's caption, from
    the source and from what the state shows of each side, and the MLP gets that word's embedding. Since
    E[target | state] is the sum over words of P(word | state) E[target | state, word], most training rows
    can be told the true word.

    It has no context labels. A `label` (B, K) names keywords that the state-only drift must avoid, or -1.
    """

    loss_weights: ClassVar = {"keywords": 0.1}
    gains: Tensor

    @staticmethod
    def options_from(codecs: Codecs, transport: Transport) -> dict[str, Any]:
        return {"codecs": codecs, "transport": transport}

    @staticmethod
    def hints(codecs: Any, stored: tuple[Tensor, Tensor], noise: SeededNoise) -> Keywords:
        true = codecs.x0.keywords(stored[0])
        return Keywords(true, (noise.uniform() < _SHARE_TOLD).to(true.device))

    def __init__(
        self,
        settings: NetworkSettings,
        shape: Sequence[int],
        directions: Sequence[Direction],
        codecs: Codecs,
        transport: Transport,
    ) -> None:
        super().__init__()
        text, picture = codecs
        if (
            not (isinstance(text, MeaningCodec) and isinstance(picture, WholeImageCodec))
            or settings.output != "endpoint"
            or settings.labels
        ):
            raise BibridgeError(
                "The network keyword-mlp needs captioned images, compact.whole = true and "
                "network.output = endpoint. For anything else, use --recipe laptop."
            )
        size, width, keywords = shape[0], settings.width, text.keyword_count
        self.directions, self.transport = list(directions), transport
        self.gists = slice(0, MEANING_WIDTH), slice(size - CODE, size)
        """The coordinates of each side that say what an item is."""
        self.register_buffer("gains", torch.stack([torch.ones(size), picture.gains.cpu()]), persistent=False)
        sizes = [gist.stop - gist.start for gist in self.gists]
        self.evidence = nn.ModuleList(linear(gist, keywords, zero=True) for gist in sizes)
        self.prior = linear(sizes[0], keywords, zero=True)
        self.norms = nn.Parameter(torch.zeros(2, keywords))
        self.frequencies = nn.Parameter(torch.zeros(keywords))
        # Shared, they would learn the captions, whose gradients are larger, and hardly the pictures.
        self.embeddings = nn.ParameterList(0.002 * torch.randn(keywords, width) for _ in directions)
        self.state_in = nn.ModuleList(nn.Linear(read, width) for read in (size, sizes[1]))
        self.source_in = nn.ModuleList(nn.Linear(read, width) for read in (size, sizes[1]))
        self.time_in = nn.Sequential(nn.Linear(8, 64), nn.SiLU(), nn.Linear(64, width))
        hidden = 2 * settings.mlp_ratio * width // 3
        self.layers = nn.Sequential(*(GatedLayer(width, hidden) for _ in range(settings.depth)))
        outputs = [linear(width, 2 * size, zero=True) for _ in directions]
        self.outputs = nn.ModuleList(outputs)
        for direction, output in zip(directions, outputs, strict=True):
            # From a zero matrix, an embedding could learn only the few directions that the matrix had found.
            nn.init.orthogonal_(
                output.weight.data[:size][direction.order(slice(None), self.gists[1])[1]], 0.7
            )
            output.bias.data[size:] = _FIRST_LOG_VARIANCE * (direction is Direction.FORWARD)

    def forward(self, inputs: NetworkInput) -> NetworkOutput:
        assert inputs.t is not None
        shown, forward = inputs.state.flatten(1), inputs.direction is Direction.FORWARD
        kept = inputs.dropped(shown.new_full((len(shown), 1), float(inputs.condition is not None)))
        source = torch.zeros_like(shown) if inputs.condition is None else kept * inputs.condition.flatten(1)
        of_source, of_target, deviation = (
            weight.reshape(-1, 1).to(shown).expand_as(kept)
            for weight in self.transport.mixture(inputs.t, inputs.direction)
        )
        # A source that is given has been taken out of the state.
        shares, variance = inputs.direction.order((1 - kept) * of_source, of_target), deviation**2 + 1e-8
        rest = shown * (shares[0] ** 2 + shares[1] ** 2 + variance).sqrt()

        reads, side = (slice(None), self.gists[1]), int(not forward)
        h = self.source_in[side]((source * self.gains[side])[:, reads[side]])
        for share, read, state_in in zip(shares, reads, self.state_in, strict=True):
            h = h + state_in(shown[:, read] * share * (share**2 + variance / _FADING_NOISE**2).rsqrt())
        ratio = inputs.direction.order(-1, 1)[1] * ((of_target + 1e-5) / (of_source + 1e-5)).log()
        waves = [wave(ratio * rate) for rate in (0.5, 1.0) for wave in (torch.sin, torch.cos)]
        h = h + self.time_in(
            torch.cat([ratio / 4, *waves, kept * forward, kept * (not forward), 1 - kept], 1)
        )

        with full_precision(shown.device):
            evidence = self._evidence(rest, shares, variance, None if forward else (source, kept))
        if inputs.label is None or inputs.condition is not None:
            evidence = evidence + _FREQUENCY_GAIN * self.frequencies
        else:  # A variation goes by likeness alone, or most would end on the commonest keywords.
            evidence = F.pad(evidence, (1, 0)).scatter(1, inputs.label + 1, -torch.inf)[:, 1:]
        prior = _PRIOR_GAIN * kept * self.prior(source[:, self.gists[0]]) if forward else None
        embedded, losses = self._keyword(inputs, evidence.float(), prior, kept[:, 0])
        h = self.layers(h / 2 + embedded)
        output = self.outputs[self.directions.index(inputs.direction)](F.rms_norm(h, h.shape[-1:], eps=1e-6))
        own = None if losses is None else {"keywords": losses}
        return NetworkOutput(output.reshape(len(h), -1, *inputs.state.shape[2:]), losses=own)

    def keywords_of(self, endpoints: Tensor, side: int) -> Tensor:
        """(B,): what the classifier makes of endpoints of x0 (side 0) or of x1."""
        one = endpoints.new_ones(len(endpoints), 1)
        with full_precision(endpoints.device):
            evidence = self._evidence(endpoints.flatten(1), [one * (1 - side), one * side], one, None)
        return (evidence + _FREQUENCY_GAIN * self.frequencies).argmax(1)

    def _evidence(
        self, rest: Tensor, shares: Sequence[Tensor], variance: Tensor, picture: tuple[Tensor, Tensor] | None
    ) -> Tensor:
        """(B, keywords). For a Gaussian class of mean m it is precision (u . m - |m|^2 / 2) on each side."""
        weights = [share / (variance + _SPREAD * share**2) for share in shares]
        views = [weight * rest[:, gist] for weight, gist in zip(weights, self.gists, strict=True)]
        precisions = [weight * share for weight, share in zip(weights, shares, strict=True)]
        if picture is not None:  # A picture that is the source is the same view, without noise.
            views[1] = views[1] + picture[0][:, self.gists[1]] / _SPREAD
            precisions[1] = precisions[1] + picture[1] / _SPREAD
        products = self.evidence[0](_EVIDENCE_GAIN * views[0]) + self.evidence[1](_EVIDENCE_GAIN * views[1])
        return torch.addmm(products, _NORM_GAIN * torch.cat(precisions, dim=1), self.norms)

    def _keyword(
        self, inputs: NetworkInput, evidence: Tensor, prior: Tensor | None, kept: Tensor
    ) -> tuple[Tensor, Tensor | None]:
        """The expected embedding (B, width), and in training the classifier's losses (B,)."""
        losses = None
        if inputs.hints is None:
            # Sampling is sharper than the posterior, so that a path settles on one thing, and a likely one.
            logits = (evidence if prior is None else evidence + _PRIOR_SHARPNESS * prior) / _TEMPERATURE
        else:
            logits = evidence if prior is None else evidence + prior
            losses = F.cross_entropy(logits, inputs.hints.true, reduction="none")
            if prior is not None:  # The state soon gives the word away, so the prompt is also asked alone.
                losses = losses + kept * F.cross_entropy(prior.float(), inputs.hints.true, reduction="none")
        best, words = logits.detach().topk(_CANDIDATES)
        if inputs.hints is not None:
            words = torch.where(inputs.hints.told[:, None], inputs.hints.true[:, None], words)
        mixed = (
            best.softmax(1)[..., None]
            * F.embedding(words, self.embeddings[self.directions.index(inputs.direction)])
        ).sum(1)
        return _EMBEDDING_GAIN * mixed, losses

"""Pairs whose expected target is known exactly: the target is a Gaussian mixture."""

from dataclasses import dataclass

import torch


@dataclass
class Mixture:
    weights: torch.Tensor
    means: torch.Tensor
    spreads: torch.Tensor
    source: torch.Tensor

    @classmethod
    def standard(cls):
        generator = torch.Generator().manual_seed(0)
        means, source = 0.7 * torch.randn(3, 16, generator=generator), torch.randn(16, generator=generator)
        return cls(torch.tensor([0.6, 0.3, 0.1]), means, torch.logspace(-1.301, 0, 16), source)

    def draw(self, rows, seed=1):
        generator = torch.Generator().manual_seed(seed)
        modes = torch.multinomial(self.weights, rows, replacement=True, generator=generator)
        return self.means[modes] + self.spreads * torch.randn(rows, 16, generator=generator)

    def posterior_mean(self, rest, gain, noise_variance):
        """E[y | rest = gain * y + noise]."""
        variances = gain**2 * self.spreads**2 + noise_variance + 1e-30
        errors = rest[:, None] - gain * self.means
        shares = (self.weights.log() - (errors**2 / variances).sum(-1) / 2).softmax(-1)
        return (shares[..., None] * (self.means + gain * self.spreads**2 / variances * errors)).sum(1)

    def predictor(self, transport):
        """With no condition, the source is taken to be independent unit noise."""

        def predict(state, t, direction, condition):
            seen = transport.without_source if condition is None else transport.given_source
            a, b, c = map(float, seen(t, direction))
            return self.posterior_mean(state if condition is None else state - a * condition, b, c**2)

        return predict

    def errors(self, samples):
        """The total variation of the mode weights, and the mean relative error of the spreads."""
        modes = (
            self.weights.log() - ((samples[:, None] - self.means) / self.spreads).square().sum(-1) / 2
        ).argmax(1)
        weights = torch.bincount(modes, minlength=3) / len(samples)
        spreads = (samples - self.means[modes]).std(0)
        return float((weights - self.weights).abs().sum() / 2), float(
            (spreads / self.spreads - 1).abs().mean()
        )

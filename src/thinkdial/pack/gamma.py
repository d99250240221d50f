"""The predicted remaining length L: a Gamma distribution over ln(L + 1).

L counts the next token and the closer, so it is 1 for the closer itself.
"""

from functools import cache
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

NODES = 48
SPREADS = 10.0


@cache
def _quadrature() -> tuple[Tensor, Tensor]:
    nodes, weights = np.polynomial.legendre.leggauss(NODES)
    return torch.from_numpy((nodes + 1) / 2), torch.from_numpy(weights / 2)


class Gamma(NamedTuple):
    shape: Tensor
    rate: Tensor

    @classmethod
    def around(cls, mean: Tensor, shape: Tensor) -> Gamma:
        return cls(shape, shape / mean)

    def sharpened(self, factor: Tensor | float) -> Gamma:
        """The same mean, with the variance divided by `factor`."""
        return Gamma(self.shape * factor, self.rate * factor)

    def log_density(self, y: Tensor) -> Tensor:
        shape, rate = self
        return shape * rate.log() + (shape - 1) * y.log() - rate * y - shape.lgamma()

    def log_cdf(self, y: Tensor | float) -> Tensor:
        """Finite however small the chance is."""
        shape, x = self.shape.double(), self.rate.double() * y
        chance = torch.special.gammainc(shape, x)
        if chance.min() > 1e-300:
            return chance.log()
        # Where even float64 underflows, the lower tail's series is all but geometric.
        tail = shape * x.log() - x - (shape + 1).lgamma() - torch.log1p(-x / (shape + 1))
        return torch.where(chance > 1e-300, chance.log(), tail)

    def log_survival(self, y: Tensor) -> Tensor:
        """By quadrature, since PyTorch's incomplete gamma has no gradient for the shape."""
        nodes, weights = (part.to(self.shape) for part in _quadrature())
        with torch.no_grad():
            mean, spread = self.shape / self.rate, self.shape.sqrt() / self.rate
            low = torch.maximum(y, mean - SPREADS * spread)
            width = torch.maximum(y, mean) + SPREADS * spread - low
        widened = Gamma(self.shape[..., None], self.rate[..., None])
        densities = widened.log_density(low[..., None] + width[..., None] * nodes)
        return (densities + weights.log()).logsumexp(-1) + width.log()

    def log_likelihood(self, remaining: Tensor, censored: Tensor) -> Tensor:
        """A censored trace was cut off, so `remaining` is only a lower bound."""
        y = remaining.to(self.shape.dtype).log1p()
        return torch.where(censored, self.log_survival(y), self.log_density(y))

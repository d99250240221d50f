"""Sampling whose randomness depends only on a key, the position and the token.

So a reply does not depend on its batch, and reweighting the candidates changes the draw only
where the new weights call for it.
"""

import math
import random
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from thinkdial.errors import ModelError
from thinkdial.penalties import Penalties

# Tokens this many nats under the best hold less than 1e-5 of the probability between them.
NEGLIGIBLE = 24.0

Weighted = tuple[NDArray[np.int64], NDArray[np.float32]]
"""Tokens and their logits."""


@dataclass(frozen=True)
class Sampling:
    temperature: float = 0.0
    top_p: float = 1.0
    top_k: int = 0
    key: int = 0
    min_p: float = 0.0
    penalties: Penalties | None = None
    """The engine applies them first, so guidance sees their effect."""

    @property
    def reach(self) -> float:
        """No token further under the best logit is ever drawn."""
        nats = min(NEGLIGIBLE, -math.log(self.min_p)) if self.min_p else NEGLIGIBLE
        return nats * self.temperature

    def weigh(self, logits: NDArray[np.float32]) -> tuple[NDArray[np.int64], NDArray[np.float64]]:
        """The indices that can be drawn, and their unnormalised log-probabilities."""
        best = int(logits.argmax())
        if not np.isfinite(logits[best]):
            raise ModelError("the model's output is not finite; try precision bf16 or fp32")
        if self.temperature == 0:
            return np.array([best]), np.zeros(1)
        kept = np.flatnonzero(logits >= logits[best] - self.reach)
        scaled = (logits[kept] - logits[best]).astype(np.float64) / self.temperature
        if self.top_k > 0 or self.top_p < 1:
            order = np.argsort(-scaled)[: max(self.top_k, 0) or None]
            mass = np.exp(scaled[order]).cumsum()
            order = order[: np.searchsorted(mass, self.top_p * mass[-1]) + 1]
            kept, scaled = kept[order], scaled[order]
        return kept, scaled

    def draw(
        self, logits: NDArray[np.float32], position: int, tokens: NDArray[np.int64] | None = None
    ) -> int:
        """One token by the Gumbel-max trick. `tokens` names the logits if they are a subset."""
        kept, scaled = self.weigh(logits)
        if tokens is not None:
            kept = tokens[kept]
        if len(kept) == 1:
            return int(kept[0])
        bits = _scramble(_scramble(kept.astype(np.uint64) + (position << 32)) ^ np.uint64(self.key))
        uniform = ((bits >> 12) + 0.5) / 2.0**52
        return int(kept[np.argmax(scaled - np.log(-np.log(uniform)))])

    def redraw(self, token: int, drawn_from: Weighted, wanted: Weighted, position: int) -> int:
        """A draw from `wanted` that keeps `token`, a draw from `drawn_from`, as often as can be."""
        old, new = self._chances(*drawn_from), self._chances(*wanted)
        dice = random.Random(f"{self.key} {position}")
        if dice.random() * old.get(token, 0) <= new.get(token, 0):
            return token
        gains = [max(chance - old.get(other, 0), 0) for other, chance in new.items()]
        return dice.choices(list(new), gains)[0]

    def _chances(self, tokens: NDArray[np.int64], logits: NDArray[np.float32]) -> dict[int, float]:
        kept, scaled = self.weigh(logits)
        chances = np.exp(scaled - np.logaddexp.reduce(scaled))
        return dict(zip(tokens[kept].tolist(), chances.tolist(), strict=True))


def _scramble(bits: NDArray[np.uint64]) -> NDArray[np.uint64]:
    """SplitMix64's output function; NumPy's generators cannot be indexed by token."""
    bits = bits + np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> 30)) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> 27)) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))

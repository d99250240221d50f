"""The steering part of a pack: strategies, their SAE features, and the router."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from thinkdial.pack.router import Router
from thinkdial.program import Steer
from thinkdial.strategies import Strategy

MOST_CACHED = 8


@dataclass(eq=False)
class Feature:
    """An SAE feature. Without a direction it is the baseline that boosts a strategy's keywords."""

    strategy: str
    index: int | None
    direction: NDArray[np.float32] | None
    tokens: NDArray[np.int64]
    """The tokens that it lifts most, in that order."""
    lifts: NDArray[np.float32]
    """Their change in logit at strength 1, for an engine that has no weights at hand."""
    facts: dict[str, Any] = field(default_factory=dict)
    """What fitting found: `strengths` for each kind of steering, `effect` and so on."""
    _steers: dict[tuple[float, float | None], Steer] = field(default_factory=dict, repr=False)

    def steer(self, strength: float, within: float | None = None) -> Steer:
        """One object for equal requests, so that they share their tokens and the engine's work."""
        if (steer := self._steers.get((strength, within))) is None:
            if len(self._steers) >= MOST_CACHED:
                self._steers.clear()
            steer = Steer(self.direction, self.tokens, self.lifts, strength, within)
            self._steers[strength, within] = steer
        return steer


@dataclass(frozen=True)
class Steering:
    strategies: dict[str, Strategy]
    features: list[Feature]
    """Within a strategy, the one that corrects most comes first."""
    boosts: list[Feature]
    router: Router
    facts: dict[str, Any]

    def best(self, count: int | None) -> list[Feature]:
        """The first `count` features of each strategy."""
        groups = ([f for f in self.features if f.strategy == name] for name in self.strategies)
        return [feature for group in groups for feature in group[:count]]

    @torch.inference_mode()
    def route(self, residual: Tensor, among: Sequence[Feature]) -> Feature:
        directions = torch.from_numpy(np.array([feature.direction for feature in among]))
        return among[int(self.router(residual.float().cpu()[None], directions).argmax())]

    def pack_up(self) -> tuple[dict[str, Any], dict[str, Tensor]]:
        tensors = {f"router.{name}": value for name, value in self.router.state_dict().items()}
        entries = []
        for number, feature in enumerate([*self.features, *self.boosts]):
            entries.append({"strategy": feature.strategy, "index": feature.index, **feature.facts})
            for name in "direction", "tokens", "lifts":
                if (array := getattr(feature, name)) is not None:
                    tensors[f"features.{number}.{name}"] = torch.tensor(array)
        strategies = {name: s.model_dump(mode="json") for name, s in self.strategies.items()}
        return self.facts | {"strategies": strategies, "features": entries}, tensors

    @classmethod
    def unpack(cls, section: dict[str, Any], tensors: dict[str, Tensor]) -> Steering:
        facts, found = dict(section), []
        for number, entry in enumerate(map(dict, facts.pop("features"))):
            strategy, index = entry.pop("strategy"), entry.pop("index")
            tokens, lifts = (tensors[f"features.{number}.{n}"].numpy() for n in ("tokens", "lifts"))
            direction = None if index is None else tensors[f"features.{number}.direction"].numpy()
            found.append(Feature(strategy, index, direction, tokens, lifts, entry))
        router = Router(len(tensors["router.centre"]))
        router.load_state_dict({name: tensors[f"router.{name}"] for name in router.state_dict()})
        strategies = {name: Strategy(**s) for name, s in facts.pop("strategies").items()}
        features, boosts = ([f for f in found if (f.index is None) == b] for b in (False, True))
        return cls(strategies, features, boosts, router, facts)

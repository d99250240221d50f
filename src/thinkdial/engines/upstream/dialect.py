"""What every kind of server is asked for, and what it gives back."""

from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from thinkdial.engines.upstream.client import Client
from thinkdial.sampling import Sampling

# vLLM's default limit.
TOP = 20


@dataclass(frozen=True)
class Ask:
    context: list[int]
    limit: int
    sampling: Sampling
    bias: Mapping[int, float] = field(default_factory=dict)
    top: int = 0
    """How many of the first tokens must come with their rivals."""
    pauses: bool = False
    """Whether the program is likely to want the rivals at paragraph starts."""
    ahead: int | None = None
    """The most tokens that the program is likely to take."""

    @property
    def common(self) -> dict[str, Any]:
        """What the servers spell alike. All is stated, since each has defaults of its own."""
        return {name: getattr(self.sampling, name) for name in ("temperature", "top_p", "min_p")}

    @property
    def seed(self) -> int:
        """Each restart needs other dice, or it would repeat the draws of the last one."""
        return hash((self.sampling.key, len(self.context), len(self.bias))) % 2**31


class Step(NamedTuple):
    token: int
    top: dict[int, float] | None = None
    """The likeliest tokens' log-probabilities, before temperature and bias."""


class Dialect(ABC):
    name: str
    slots: int | None = None
    """The most requests that the server runs at once, if more would evict each other's cache."""

    def __init__(self, client: Client, card: dict[str, Any]) -> None:
        """`card` is the model's entry in /v1/models."""
        self.client, self.model = client, card["id"]
        self.context: int | None = card.get("max_model_len")

    def tokenize(self, text: str) -> list[int]:
        body = {"model": self.model, "prompt": text, "add_special_tokens": False}
        return list(self.client.wait_for("/tokenize", body)["tokens"])

    @abstractmethod
    def generate(self, ask: Ask) -> AsyncIterator[list[Step]]:
        """At least one token in all. It may stop before the limit, and is then asked again."""

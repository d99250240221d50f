"""llama.cpp, through its native /completion.

Its streams lose the tokens that end inside a character, while a restart costs it nothing. So it is
asked for short, whole runs.
"""

from collections.abc import AsyncIterator
from typing import Any

from thinkdial.engines.upstream.client import Client
from thinkdial.engines.upstream.dialect import Ask, Dialect, Step

LONGEST_RUN = 32
TOP = 64
# Its default order cuts the tail before it applies the temperature.
SAMPLERS = ["temperature", "top_k", "top_p", "min_p"]
# Some builds parse each run as a chat message, and fail one that starts inside a character.
NO_PARSER = '{"parsers": [{"type": "epsilon"}], "rules": {}, "root": 0}'


class LlamaCpp(Dialect):
    name = "llama.cpp"

    def __init__(self, client: Client, card: dict[str, Any]) -> None:
        super().__init__(client, card)
        facts = client.wait_for("/props")
        self.context = facts["default_generation_settings"]["n_ctx"]
        self.slots = facts["total_slots"]

    def tokenize(self, text: str) -> list[int]:
        return list(self.client.wait_for("/tokenize", {"content": text})["tokens"])

    async def generate(self, ask: Ask) -> AsyncIterator[list[Step]]:
        body = ask.common | {
            "prompt": ask.context,
            # It sorts the whole vocabulary for each token that comes with its rivals.
            "n_predict": min(ask.top or ask.ahead or ask.limit, ask.limit, LONGEST_RUN),
            "n_probs": TOP if ask.top else 0,
            "stop": ["\n\n"] if ask.pauses else [],
            "seed": ask.seed,
            "top_k": max(ask.sampling.top_k, 0),
            "samplers": SAMPLERS,
            "logit_bias": list(ask.bias.items()),
            "chat_parser": NO_PARSER,
            "return_tokens": True,
            "response_fields": ["tokens", "completion_probabilities"],
        }
        found = await self.client.fetch("/completion", body)
        yield _with_rivals(found["tokens"], found.get("completion_probabilities") or [])


def _with_rivals(tokens: list[int], entries: list[Any]) -> list[Step]:
    """A token that ends inside a character has no entry."""
    steps = []
    for token in tokens:
        rivals = entries.pop(0)["top_logprobs"] if entries and entries[0]["id"] == token else ()
        steps.append(Step(token, {rival["id"]: rival["logprob"] for rival in rivals} or None))
    return steps

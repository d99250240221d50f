"""Asks, on a side branch, what the model would answer if it had to stop now."""

import math
from collections.abc import Generator
from typing import Any, NamedTuple

from thinkdial.chat.format import ThinkingFormat
from thinkdial.program import Instruction, Probe

# The brace is left to the model, whose tokenizer often joins it to what follows.
CUE = "**Final Answer**\n\\boxed"
MOST_TOKENS = 24


class TrialAnswer(NamedTuple):
    text: str
    """What the box holds; empty if the model did not finish one."""
    confidence: float
    """The geometric mean of its tokens' probabilities."""


def probe_answer(form: ThinkingFormat) -> Generator[Instruction, Any, TrialAnswer]:
    def is_complete(tokens: list[int]) -> bool:
        return boxed(form.decode(tokens)) is not None

    probed = yield Probe(form.encode(CUE), MOST_TOKENS, is_complete)
    confidence = math.exp(sum(probed.logprobs) / len(probed.logprobs)) if probed.tokens else 0.0
    return TrialAnswer(boxed(form.decode(probed.tokens)) or "", confidence)


def boxed(text: str) -> str | None:
    """What lies between the first brace and its partner."""
    depth = 0
    for at, character in enumerate(text):
        depth += (character == "{") - (character == "}")
        if character == "}" and depth == 0:
            return text[text.index("{") + 1 : at].strip()
    return None

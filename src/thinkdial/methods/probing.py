"""Asks, on a side branch, what the model would answer if it had to stop now."""

import math
import re
from collections.abc import Generator
from typing import Any, NamedTuple

from thinkdial.chat.boxes import boxed
from thinkdial.chat.trace import Trace
from thinkdial.program import Instruction, Probe

# Reasoning models open their last paragraph of thinking with this.
FINAL_HEADING = "**Final Answer**\n"
# The brace is left to the model, whose tokenizer often joins it to what follows.
CUE = FINAL_HEADING + "\\boxed"
MOST_TOKENS = 24
RECENT_TOKENS = 200
NUMBER = re.compile(r"\d+(?:,\d{3})*(?:\.\d+)?")


class TrialAnswer(NamedTuple):
    text: str
    """What the box holds; empty if the model did not finish one."""
    confidence: float
    """The geometric mean of its tokens' probabilities."""
    stated: bool
    """Whether its numbers are in the recent thinking, as opposed to guessed ahead of the work."""


def probe_answer(
    trace: Trace, back: int = 0, most: int = MOST_TOKENS
) -> Generator[Instruction, Any, TrialAnswer]:
    form = trace.form

    def is_complete(tokens: list[int]) -> bool:
        return boxed(form.decode(tokens)) is not None

    gap = "" if trace.starts_line(len(trace) - back) else "\n\n"
    probed = yield Probe(form.encode(gap + CUE), most, is_complete, back)
    confidence = math.exp(sum(probed.logprobs) / len(probed.logprobs)) if probed.tokens else 0.0
    text = boxed(form.decode(probed.tokens)) or ""
    return TrialAnswer(
        text, confidence, is_stated(text, form.decode(trace.tokens[-RECENT_TOKENS:]))
    )


def is_stated(answer: str, thinking: str) -> bool:
    def numbers(text: str) -> set[float]:
        return {float(number.replace(",", "")) for number in NUMBER.findall(text)}

    return numbers(answer) <= numbers(thinking)

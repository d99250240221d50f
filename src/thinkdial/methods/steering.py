"""How one added turn starts, and how its first tokens are steered."""

import itertools
from collections.abc import Callable
from typing import Any

from thinkdial.chat.trace import Trace
from thinkdial.methods.loops import echoes
from thinkdial.pack.features import Feature
from thinkdial.program import Generate, Insert, Program, never

OPENER = "Wait"
# Gated steering rests once it has written one of this many top tokens.
GATE_TOKENS = 30
# Its first few rests end with the sentence, and later ones with the line.
EAGER_TIMES = 4
# It draws among tokens this near to the unsteered best. A sentence can start in many more ways.
GATE_NATS, OPENING_NATS = 7.0, 10.0


def open_turn(trace: Trace) -> Program:
    yield Insert(trace.form.encode(trace.paragraph_break + OPENER))


def steer(trace: Trace, feature: Feature, kind: str, strength: float, count: int) -> Program:
    """Write `count` tokens, or fewer if the thinking ends."""
    start, end = len(trace), len(trace) + count
    own = frozenset(feature.tokens[:GATE_TOKENS].tolist())

    def is_over() -> bool:
        return not trace.is_thinking or len(trace) >= end

    def is_stuck() -> bool:
        at_break = trace.starts_sentence(len(trace))
        return at_break and echoes(trace.thinking_text(start + 1))

    def write(until: Callable[[], bool], **settings: Any) -> Program:
        if not (is_over() or until()):
            yield Generate(end - len(trace), until=lambda: is_over() or until(), **settings)

    if kind != "gated":
        yield from write(never, steer=feature.steer(strength))
        return
    yield Generate(1)  # The opener's comma.
    for times in itertools.count():
        if is_over() or is_stuck():
            break
        is_eager = times < EAGER_TIMES
        yield Generate(1, steer=feature.steer(strength, OPENING_NATS if is_eager else GATE_NATS))
        push = feature.steer(strength, GATE_NATS)
        yield from write(lambda: trace.tokens[-1] in own or is_stuck(), steer=push)
        if times + 1 < EAGER_TIMES:
            yield from write(lambda: trace.starts_sentence(len(trace)))
        else:
            yield from write(lambda: trace.starts_line(len(trace)) or is_stuck())
    # A model that has been pushed to say a thing twice would go on saying it.
    yield from write(never, banned=own)

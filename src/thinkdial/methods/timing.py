"""Turns a budget in seconds into one in tokens, at the rate that the engine gives this reply."""

from time import perf_counter

from thinkdial.methods.draft import Draft
from thinkdial.program import Peek, Probe, Program

TIMED_TOKENS = 8


def within_seconds(draft: Draft, seconds: float, reply: Program) -> Program:
    """The clock starts now, so waiting for a place and reading the prompt count."""
    start = perf_counter()

    def timed() -> Program:
        # Where the probe would be much of the thinking, there is nothing left to limit.
        if draft.thinking_room > 2 * TIMED_TOKENS:
            yield Peek()
            read = perf_counter()
            count = len((yield Probe([], TIMED_TOKENS)).tokens)
            now, draft.probe_tokens = perf_counter(), draft.probe_tokens + count
            rate, left = max(count, 1) / (now - read), max(seconds - (now - start), 0)
            draft.lower_budget(tokens := int(rate * left))
            draft.decide("budget", f"{tokens:,} tokens fit in {left:.1f} s, at {rate:.1f} a second")
        yield from reply

    return timed()

"""Notices thinking that repeats itself exactly. Rows that merely look alike are no loop."""

from collections.abc import Sequence

CHECK_EVERY = 16
WINDOW = 2048
# A loop is at least this many tokens long, and has come round at least this many times.
LEAST_SPAN = 256
LEAST_REPEATS = 4


def is_looping(tokens: Sequence[int]) -> bool:
    if len(tokens) < LEAST_SPAN or len(tokens) % CHECK_EVERY:
        return False
    tail = "".join(map(chr, tokens[-WINDOW:]))
    needle = tail[-LEAST_SPAN * 3 // 4 :]
    if (earlier := tail.rfind(needle, 0, -1)) < 0:
        return False
    period = len(tail) - len(needle) - earlier
    span = max(LEAST_SPAN, LEAST_REPEATS * period)
    return span <= len(tail) and tail[-span:-period] == tail[period - span :]

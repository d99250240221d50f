"""Notices thinking that repeats itself exactly. Rows that merely look alike are no loop."""

import re
from collections.abc import Sequence
from itertools import groupby

CHECK_EVERY = 16
WINDOW = 2048
# A loop is at least this many tokens long, and has come round at least this many times.
LEAST_SPAN = 256
LEAST_REPEATS = 4
# In a short text: up to four words said four times running, or too few runs of words that are new.
STAMMER = re.compile(r"(?<![\w\\])((?:[^\W\d_]{2,}[\s,.?!]+){1,4})\1{3}", re.IGNORECASE)
# Or one sentence three times running, in any script. LaTeX's commands are not its letters.
SENTENCE_END = re.compile(r"[.?!\u3002\uff01\uff1f\n]+\s*")
LETTER = re.compile(r"\\[a-zA-Z]+|([^\W\d_])")
LEAST_LETTERS = 8
WORD = re.compile(r"[^\W\d_]{2,}\W?")
RUN_WORDS, LEAST_RUNS, LEAST_NEW = 4, 16, 0.5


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


def _is_prose(sentence: str) -> bool:
    return len("".join(LETTER.findall(sentence))) >= LEAST_LETTERS


def echoes(text: str) -> bool:
    """Whether the last sentence of a short text has been said before in it."""
    *earlier, last = SENTENCE_END.split(text.casefold().rstrip(".?!\n "))
    return last in earlier and _is_prose(last)


def repeats(text: str) -> bool:
    """Whether a short text stammers or goes in circles. Arithmetic, however regular, does not."""
    runs_of_one = ((said, len(list(run))) for said, run in groupby(SENTENCE_END.split(text)))
    if STAMMER.search(text) or any(count >= 3 and _is_prose(said) for said, count in runs_of_one):
        return True
    words = text.casefold().split()
    runs = zip(*(words[start:] for start in range(RUN_WORDS)), strict=False)
    prose = [run for run in runs if sum(bool(WORD.fullmatch(word)) for word in run) > RUN_WORDS / 2]
    return len(prose) >= LEAST_RUNS and len(set(prose)) < LEAST_NEW * len(prose)

"""Every grader, by name."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

from thinkdial.grading import short
from thinkdial.grading.code import is_right_code
from thinkdial.grading.maths import MathGrader
from thinkdial.grading.sandbox import Sandbox

Grade = Callable[[str, str], bool | None]
"""From the gold and the answer to a verdict, or to None if the grader failed."""

SHORT: dict[str, Grade] = {
    "choice": short.is_right_choice,
    "label": short.is_right_label,
    "text": short.is_right_text,
}


@contextmanager
def grader(name: str) -> Iterator[Grade]:
    with MathGrader() as maths:
        graders: dict[str, Grade] = {"maths": maths.grade, **SHORT}
        if name == "code":
            yield partial(is_right_code, Sandbox())
        elif name == "auto":
            yield lambda gold, answer: graders[grader_for(gold)](gold, answer)
        else:
            yield graders[name]


def grader_for(gold: str) -> str:
    if re.fullmatch(r"[A-J]|\([A-J]\)", gold):
        return "choice"
    if gold.casefold() in short.LABELS:
        return "label"
    is_formula = re.search(r"[\\^=]", gold) or not re.search(r"[^\W\d]{3}", gold)
    return "maths" if is_formula and re.search(r"[\d\\^=+]", gold) else "text"

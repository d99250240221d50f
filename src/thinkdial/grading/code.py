"""Grades a program against test cases in LiveCodeBench's layout."""

import json
import re
from decimal import Decimal, InvalidOperation
from typing import Any

from thinkdial.grading.sandbox import Sandbox, SandboxError

BLOCK = re.compile(r"```[ \t]*(?:py(?:thon)?3?)?[ \t]*\r?\n(.*?)```|```.*?```", re.DOTALL | re.I)
# Contest sites import these for the contestant.
MODULES = ("bisect", "collections", "functools", "heapq", "itertools", "math", "string", "typing")
PRELUDE = (
    f"import sys, re, {', '.join(MODULES)}\n"
    + "".join(f"from {module} import *\n" for module in MODULES)
    + "from builtins import pow\nexit = quit = sys.exit\nsys.setrecursionlimit(50000)\n"
)
CALL = """
import json as _json
_result = Solution().{function}(*map(_json.loads, sys.stdin.read().splitlines()))
print("\\n" + _json.dumps(_result))
"""


def is_right_code(sandbox: Sandbox, gold: str, answer: str) -> bool | None:
    """`gold` is JSON: `tests`, each with `input` and `output`, and `function` if one is called."""
    if not (blocks := [code for code in BLOCK.findall(answer) if code.strip()]):
        return False
    wanted = json.loads(gold)
    # Compiled apart, so that the program may start with a __future__ import.
    source = f"{PRELUDE}exec({blocks[-1]!r})\n"
    read = _words
    if function := wanted["function"]:
        source, read = f'__name__ = "solution"\n{source}{CALL.format(function=function)}', _value
    try:
        return all(
            (printed := sandbox.run(source, test["input"])) is not None
            and read(printed) == read(test["output"])
            for test in wanted["tests"]
        )
    except SandboxError:
        return None


def _words(text: str) -> Any:
    return [list(map(_number_or_word, line.split())) for line in text.strip().splitlines()]


def _number_or_word(word: str) -> Decimal | str:
    try:
        number = Decimal(word)
    except InvalidOperation:
        return word
    # Leading zeros mark a string of digits, such as a bit mask.
    return number if number.is_finite() and not re.match(r"0\d", word) else word


def _value(text: str) -> Any:
    last = text.strip().rpartition("\n")[2]
    try:
        return json.loads(last)
    except ValueError, RecursionError:
        return last

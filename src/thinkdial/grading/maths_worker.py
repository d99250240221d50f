"""The maths grader's child process: a JSON pair of gold and answer in, a verdict out."""

import json
import logging
import re
import signal
import sys

from math_verify import parse, verify

from thinkdial.grading.short import STATED

COLUMN = re.compile(r"\\begin\{[pb]matrix\}([^&]*?)\\end\{[pb]matrix\}")


def _columns_as_tuples(text: str) -> str:
    return COLUMN.sub(lambda column: "(" + column[1].replace("\\\\", ",").strip(", \n") + ")", text)


def is_right(gold: str, answer: str) -> bool:
    gold, answer = map(_columns_as_tuples, (gold, answer))
    if "\\boxed" in answer:
        answer = answer[answer.rindex("\\boxed") :]
    elif stated := STATED.findall(answer):
        answer = stated[-1].replace("**", "")
    gold = re.sub(r"^0+(?=\d+$)", "", gold.strip().strip("$"))
    expected = parse(f"\\boxed{{{gold}}}", parsing_timeout=None)
    given = parse(answer, parsing_timeout=None)
    # The default rounding to six places would make all tiny numbers equal.
    return bool(verify(expected, given, numeric_precision=60, timeout_seconds=None))


def main() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    logging.disable()
    print("ready", flush=True)
    for line in sys.stdin:
        try:
            verdict: bool | None = is_right(*json.loads(line))
        except Exception:  # SymPy raises all kinds.
            verdict = None
        print(json.dumps(verdict), flush=True)


if __name__ == "__main__":
    main()

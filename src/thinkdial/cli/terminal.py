"""Text for a terminal."""

import os
import re
import sys

CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def printable(text: str) -> str:
    """Spell out control characters, so that a model's text cannot drive the terminal."""
    return CONTROLS.sub(lambda control: f"\\x{ord(control[0]):02x}", text)


def aside(text: str, end: str = "\n") -> None:
    """Write dimly to standard error, which leaves standard output to the answer."""
    text = printable(text)
    if sys.stderr.isatty() and not os.environ.get("NO_COLOR"):
        text = f"\x1b[2m{text}\x1b[0m"
    print(text, end=end, file=sys.stderr, flush=True)

"""The right answer in a row of data."""

from typing import Any

from thinkdial.chat.boxes import last_box
from thinkdial.files.questions import first_filled

GOLD_COLUMNS = ("answer", "expected_answer", "final_answer", "gold", "label", "target", "solution")


def gold_answer(row: dict[str, Any]) -> str | None:
    """The short answer: GSM8K puts it after ####, and MATH in its solution's last box."""
    if (given := first_filled(row, GOLD_COLUMNS)) is None:
        return None
    text = ", ".join(map(str, given)) if isinstance(given, list) else str(given)
    return last_box(text) or text.rpartition("####")[2].strip()

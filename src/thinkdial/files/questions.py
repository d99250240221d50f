"""Finds the question, and what goes with it, in each row of a table."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from thinkdial.errors import InputError
from thinkdial.files.tables import PLAIN, Row, no_question_column, read_rows, tidy

# A later tier is used only where no earlier one is present.
QUESTION_COLUMNS = (
    ("question", "problem", "prompt", "query", "instruction", "input"),
    ("messages", "questions", "problems", "prompts", "question_text", "question_content"),
    ("text", PLAIN),
)
ID_COLUMNS = ("id", "uuid", "unique_id", "question_id")


@dataclass(frozen=True)
class QuestionRow:
    number: int
    """Counts from 1, over the rows that are not empty."""
    id: str | int
    question: Any
    fields: dict[str, Any]
    fault: InputError | None = None


def read_questions(
    path: Path, column: str | None = None, also: Sequence[str] = ()
) -> list[QuestionRow]:
    """`also` names further columns that the caller will read from `fields`."""
    names = [name for tier in _tiers(column) for name in tier if name != PLAIN]
    rows = read_rows(path, names, wanted=[*names, *ID_COLUMNS, *also])
    try:
        return find_questions(rows, column)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def find_questions(rows: Sequence[Row], column: str | None) -> list[QuestionRow]:
    readable = [row for row in rows if not isinstance(row, InputError)]
    if not readable:
        raise InputError(
            f"no row can be read; {rows[0]}" if rows else "there are no questions in it"
        )
    columns = dict.fromkeys(name for row in readable for name in row)
    for tier in _tiers(column):
        if present := [name for name in tier if any(_is_filled(r.get(name)) for r in readable)]:
            break
    else:
        if empty := [name for tier in _tiers(column) for name in tier if name and name in columns]:
            raise InputError(f"the column {empty[0]} is empty in every row")
        raise no_question_column(columns)
    if any(sum(_is_filled(row.get(name)) for name in present) > 1 for row in readable):
        raise InputError(
            f"{' and '.join(present)} could each be the question; choose with --column"
        )
    return [_question_row(number, row, present) for number, row in enumerate(rows, 1)]


def _tiers(column: str | None) -> Sequence[Sequence[str]]:
    return QUESTION_COLUMNS if column is None else [[tidy(column)]]


def _is_filled(value: object) -> bool:
    return (
        value is not None and value == value and bool(str(value).strip())
    )  # NaN is unequal to itself.


def first_filled(row: dict[str, Any], names: Iterable[str]) -> Any:
    return next((row[name] for name in names if _is_filled(row.get(name))), None)


def id_of(row: dict[str, Any], number: int) -> str | int:
    given = first_filled(row, ID_COLUMNS)
    return number if given is None else given if isinstance(given, int) else str(given)


def _question_row(number: int, row: Row, columns: Sequence[str]) -> QuestionRow:
    if isinstance(row, InputError):
        return QuestionRow(number, number, None, {}, row)
    question = first_filled(row, columns)
    fault = InputError("it has no question") if question is None else None
    return QuestionRow(number, id_of(row, number), question, row, fault)

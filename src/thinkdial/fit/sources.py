"""Problems to collect, from the user's files or from hub data sets."""

import random
import sys
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain, islice, zip_longest
from pathlib import Path
from typing import Any

from thinkdial.errors import InputError
from thinkdial.files.hub import load_table
from thinkdial.files.questions import QuestionRow, find_questions, read_questions
from thinkdial.files.tables import SUFFIXES, as_row
from thinkdial.fit.problem import Problem
from thinkdial.grading.gold import GOLD_COLUMNS, gold_answer
from thinkdial.options import FitOptions

DEFAULT_DATA = ("DigitalLearningGmbH/MATH-lighteval", "openai/gsm8k:main")
TRACE_COLUMN = "generations"
# Guided thinking often starts briskly, so one problem in this many is also collected that way.
BRISK_ONE_IN = 4


def load_problems(options: FitOptions) -> list[Problem]:
    """A seeded sample that takes from each source in turn. A higher limit extends it."""
    sources = [list(_problems(name, options)) for name in options.data or DEFAULT_DATA]
    in_turn = filter(None, chain.from_iterable(zip_longest(*sources)))
    distinct = {problem.key: problem for problem in in_turn}
    problems = list(distinct.values())[: options.limit]
    again = problems[BRISK_ONE_IN - 1 :: BRISK_ONE_IN]
    return problems + [replace(problem, brisk=True) for problem in again if problem.reply is None]


def _problems(name: str, options: FitOptions) -> Iterator[Problem]:
    path = Path(name).expanduser()
    if path.is_file() or path.suffix.lower() in SUFFIXES - {""}:
        source, rows = (
            path.name,
            read_questions(path, options.column, [*GOLD_COLUMNS, TRACE_COLUMN]),
        )
        random.Random(options.seed).shuffle(rows)
    else:
        source, rows = path.name if path.is_dir() else name, _hub_rows(name, options)
    for row in rows:
        traces = row.fields.get(TRACE_COLUMN) or [None]
        if isinstance(traces, str):
            traces = [traces]
        if row.fault or not _are_traces(traces):
            reason = row.fault or f"{TRACE_COLUMN} should be a list of texts"
            print(f"Skipped {source}, row {row.number}: {reason}", file=sys.stderr)
            continue
        for trace in traces:
            yield Problem(source, str(row.id), row.question, gold_answer(row.fields), trace)


def _are_traces(traces: Any) -> bool:
    return isinstance(traces, list) and all(isinstance(trace, str | None) for trace in traces)


def _hub_rows(name: str, options: FitOptions) -> list[QuestionRow]:
    table = load_table(name)
    numbered = table.add_column("row_number", range(1, len(table) + 1)).shuffle(seed=options.seed)
    rows = [as_row({"id": row["row_number"], **row}) for row in islice(numbered, options.limit)]
    try:
        return find_questions(rows, options.column)
    except InputError as error:
        raise InputError(f"{name}: {error}") from None

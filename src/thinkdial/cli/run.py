"""The command that answers a file of questions."""

import hashlib
import json
import sys
from argparse import Namespace
from collections import Counter
from collections.abc import Iterable
from typing import Any

from thinkdial.cli.ask import open_model
from thinkdial.cli.flags import read_flags
from thinkdial.cli.terminal import aside, printable
from thinkdial.errors import InputError
from thinkdial.files.questions import QuestionRow, read_questions
from thinkdial.options import AskOptions, LoadOptions
lazy from thinkdial.files.records import RecordFile
lazy from thinkdial.progress import SlowWorkBar


def run(arguments: Namespace) -> int:
    """Answer a file of questions in batches. Run it again to go on after an interruption."""
    options, loading = read_flags(arguments, AskOptions), read_flags(arguments, LoadOptions)
    rows = read_questions(arguments.file, arguments.column)
    if arguments.out.exists() and arguments.out.samefile(arguments.file):
        raise InputError("--out is the file of questions; choose another")
    model = open_model(loading)

    with RecordFile(arguments.out, model.made_with(options)) as records:
        todo = _unanswered(rows, records.finished())
        failed = 0
        bar = SlowWorkBar(total=len(rows), initial=len(rows) - len(todo), unit="row")

        def report(row: QuestionRow, error: Exception) -> None:
            nonlocal failed
            failed += 1
            bar.write(printable(f"{arguments.file}, row {row.number}: {error}"), file=sys.stderr)
            bar.update()

        with bar:
            for row in todo:
                if row.fault:
                    report(row, row.fault)
            requests = ((row, row.question, options) for row in todo if not row.fault)
            for row, outcome in model.as_completed(requests, lambda: bar.update(0)):
                if isinstance(outcome, Exception):
                    report(row, outcome)
                else:
                    records.add(
                        row.id, {"row": row.number, "question": row.question, **outcome.to_dict()}
                    )
                    bar.update()
    aside(f"{len(rows) - failed} of {len(rows)} rows are answered in {arguments.out}")
    return 1 if failed else 0


def _key(row_id: object, question: object) -> tuple[str, bytes]:
    return str(row_id), hashlib.sha256(json.dumps(question, default=str).encode()).digest()


def _unanswered(rows: list[QuestionRow], records: Iterable[dict[str, Any]]) -> list[QuestionRow]:
    answered = Counter(_key(record["id"], record["question"]) for record in records)
    todo = []
    for row in rows:
        if answered[key := _key(row.id, row.question)]:
            answered[key] -= 1
        else:
            todo.append(row)
    stale = {row_id for row_id, _ in +answered}
    if clash := next((row for row in todo if str(row.id) in stale), None):
        raise InputError(
            f"--out has a record for id {clash.id} with another question; choose another"
        )
    return todo

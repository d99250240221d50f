"""The command that answers a file of questions."""

import hashlib
import json
import sys
from argparse import Namespace
from collections import Counter
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from thinkdial.cli.ask import open_model
from thinkdial.cli.flags import read_flags
from thinkdial.cli.terminal import aside, printable
from thinkdial.errors import InputError
from thinkdial.files.questions import QuestionRow, read_questions
from thinkdial.files.records import RecordFile
from thinkdial.options import AskOptions, LoadOptions
from thinkdial.progress import SlowWorkBar

if TYPE_CHECKING:
    from thinkdial.api import Model


def run(arguments: Namespace) -> int:
    """Answer a file of questions in batches. Run it again to go on after an interruption."""
    options, loading = read_flags(arguments, AskOptions), read_flags(arguments, LoadOptions)
    rows = read_questions(arguments.file, arguments.column)
    if arguments.out.exists() and arguments.out.samefile(arguments.file):
        raise InputError("--out is the file of questions; choose another")
    model = open_model(loading)

    with RecordFile(arguments.out, _made_with(model, options)) as records:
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
            questions = ((row, row.question) for row in todo if not row.fault)
            for row, outcome in model.as_completed(questions, options, lambda: bar.update(0)):
                if isinstance(outcome, Exception):
                    report(row, outcome)
                else:
                    records.add(
                        row.id, {"row": row.number, "question": row.question, **outcome.to_dict()}
                    )
                    bar.update()
    aside(f"{len(rows) - failed} of {len(rows)} rows are answered in {arguments.out}")
    return 1 if failed else 0


def _made_with(model: "Model", options: AskOptions) -> dict[str, Any]:
    """Everything that shapes a reply. Defaults are left out, so that new options break no file."""
    made_with = options.model_dump(mode="json", exclude_defaults=True)
    made_with["method"] = options.chosen_method
    if options.chosen_method == "guided" and options.limit:
        made_with["pack"] = model.pack.digest
    if model.options.markers:
        made_with["markers"] = list(model.options.markers)
    weights = model.driver.checkpoint.identity.fingerprint
    return made_with | {"model_fingerprint": weights, "precision": model.driver.plan.precision}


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

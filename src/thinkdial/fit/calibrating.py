"""The calibrate stage: what each budget buys `auto`, on problems that the pack has not seen."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from itertools import islice
from pathlib import Path
from statistics import fmean
from typing import Any

from tabulate import tabulate

from thinkdial.api import Model
from thinkdial.driver import Driver
from thinkdial.errors import ThinkdialError
from thinkdial.files.records import RecordFile
from thinkdial.fit.problem import Problem, question_of, questions_in
from thinkdial.fit.sources import load_problems
from thinkdial.fit.store import TraceStore
from thinkdial.grading.graders import grader
from thinkdial.options import FIXED_DATE, AskOptions, FitOptions
from thinkdial.pack.calibration import LEAST_BUDGET, Level
from thinkdial.progress import SlowWorkBar

HALVINGS = 4


def unseen_problems(store: TraceStore, options: FitOptions, driver: Driver) -> list[Problem]:
    """The next ones in the data's order that have a right answer and are not in the store."""

    def can_be_asked(problem: Problem) -> bool:
        try:
            driver.set_up(problem.question, AskOptions())
        except ThinkdialError as error:
            print(f"Skipped {problem.source} {problem.id}: {error}", file=sys.stderr)
            return False
        return True

    seen = set(questions_in(store.keys()))
    enough = options.model_copy(update={"limit": len(seen) + options.calibration_problems})
    by_question = {question_of(problem.key): problem for problem in load_problems(enough)}
    fresh = [p for name, p in by_question.items() if name not in seen and p.gold is not None]
    return list(islice(filter(can_be_asked, fresh), options.calibration_problems))


def calibrate(
    model: Model, problems: Sequence[Problem], folder: Path, options: FitOptions
) -> dict[str, Any]:
    """Each reply is recorded in `folder`. The budgets share the tokens that they agree on."""
    halves = (options.thinking_cap >> count for count in range(HALVINGS + 1))
    budgets = sorted({LEAST_BUDGET - 1, *(half for half in halves if half >= LEAST_BUDGET)})
    common = {"method": "auto", "thrift": 0, "seed": options.seed, "date": FIXED_DATE}
    common["max_answer_tokens"] = options.answer_cap
    settings = {budget: AskOptions.parse(common | {"budget": budget}) for budget in budgets}
    with ExitStack() as stack:
        path = folder / f"{model.pack.digest}-{options.seed}-{options.answer_cap}.jsonl"
        file, grade = stack.enter_context(RecordFile(path, {})), stack.enter_context(grader("auto"))
        done = {record["id"]: record for record in file.finished()}
        wanted = {f"{question_of(p.key)} {b}": (p, b) for p in problems for b in budgets}
        missing = [name for name in wanted if name not in done]

        def requests() -> Iterator[tuple[str, Any, AskOptions]]:
            for name in missing:
                problem, budget = wanted[name]
                yield name, problem.question, settings[budget]

        with SlowWorkBar(desc="Calibrating", total=len(missing), unit="reply") as bar:
            for name, reply in model.as_completed(requests(), lambda: bar.update(0)):
                if isinstance(reply, Exception):
                    raise reply
                is_right = bool(grade(str(wanted[name][0].gold), reply.answer))
                done[name] = {"correct": is_right, "total_tokens": reply.total_tokens}
                file.add(name, done[name])
                bar.update()

    def level(budget: int) -> Level:
        records = [done[name] for name, (_, own) in wanted.items() if own == budget]
        right, tokens = (fmean(r[name] for r in records) for name in ("correct", "total_tokens"))
        return Level(budget, round(100 * right, 1), round(tokens, 1))

    levels = list(map(level, budgets))
    print(f"auto on {len(problems)} held-out problems\n{tabulate(levels, 'keys')}\n")
    return {"problems": len(problems), "levels": [level._asdict() for level in levels]}

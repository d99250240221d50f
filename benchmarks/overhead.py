"""The share of decoding time that guidance takes while the model thinks, alone and in a batch."""

import argparse
import sys
import time
from contextlib import ExitStack
from unittest.mock import patch

import results

import thinkdial
from thinkdial.engines.local.request import Request
from thinkdial.evals.problems import load_problems
from thinkdial.methods import guided
from thinkdial.options import EvalOptions


class Stopwatch:
    def __init__(self) -> None:
        self.seconds = 0.0

    def around(self, function):
        def timed(*args):
            start = time.perf_counter()
            try:
                return function(*args)
            finally:
                self.seconds += time.perf_counter() - start

        return timed


def guidance_share(model, questions: list[str], budget: int) -> float:
    guidance, steps = Stopwatch(), Stopwatch()
    with ExitStack() as stack:
        for owner, name, watch in (
            (Request, "_pause", guidance),
            (guided, "reweigh", guidance),
            (model.driver.plan.engine, "step", steps),
        ):
            stack.enter_context(patch.object(owner, name, watch.around(getattr(owner, name))))
        model.ask_many(questions, budget=budget, seed=0, max_answer_tokens=1)
    return round(guidance.seconds / steps.seconds, 5)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("problems", help="a file of questions and answers")
    parser.add_argument("--budget", type=int, default=384)
    arguments = parser.parse_args()

    problems = load_problems(arguments.problems, EvalOptions(limit=64), sys.exit).problems
    questions, model = [problem.question for problem in problems], thinkdial.load()
    model.ask("Warm up.", budget=4, max_answer_tokens=1)
    shares = {
        n: guidance_share(model, questions[:n], arguments.budget) for n in (1, len(questions))
    }
    results.save("overhead", {"budget": arguments.budget, "share_by_requests": shares})


if __name__ == "__main__":
    main()

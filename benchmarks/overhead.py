"""The share of decoding time that guidance and steering take, alone and in a batch."""

import sys
import time
from contextlib import ExitStack, contextmanager
from unittest.mock import patch

import numpy as np

import thinkdial
from thinkdial.engines.local.request import Request
from thinkdial.evals.problems import load_problems
from thinkdial.methods import guided
from thinkdial.methods.steering import GATE_NATS
from thinkdial.options import AskOptions, EvalOptions
from thinkdial.pack.features import Feature
from thinkdial.program import Generate

BUDGET, STEERED_TOKENS = 384, 24


class Stopwatch:
    def __init__(self, function) -> None:
        self.function, self.seconds, self.calls = function, 0.0, 0

    def timed(self):
        def call(*args):
            start = time.perf_counter()
            try:
                return self.function(*args)
            finally:
                self.seconds += time.perf_counter() - start
                self.calls += 1

        return call


@contextmanager
def timing(*places):
    watches = [Stopwatch(getattr(owner, name)) for owner, name in places]
    with ExitStack() as stack:
        for (owner, name), watch in zip(places, watches, strict=True):
            stack.enter_context(patch.object(owner, name, watch.timed()))
        yield watches


def guidance(model, questions: list[str], budget: int) -> dict:
    places = (Request, "_pause"), (guided, "reweigh"), (model.driver.plan.engine, "step")
    with timing(*places) as (pauses, weighing, steps):
        replies = model.ask_many(questions, budget=budget, seed=0, max_answer_tokens=1)
    seconds, tokens = pauses.seconds + weighing.seconds, sum(r.total_tokens for r in replies)
    return {
        "guidance": seconds / steps.seconds,
        "tokens_a_pause": tokens / pauses.calls,
        "milliseconds_a_pause": 1000 * seconds / pauses.calls,
        "tokens_a_second": tokens / steps.seconds,
    }


def steering(model, questions: list[str]) -> dict:
    """The time that choosing a token gains when every token is steered, over a step's time."""
    driver, width = model.driver, model.driver.checkpoint.config.hidden_size
    direction = np.random.default_rng(0).normal(size=width).astype(np.float32)
    feature = Feature("any", 0, direction / np.linalg.norm(direction), np.zeros(0, int), direction)

    def seconds(steer) -> tuple[float, float]:
        """Of choosing and of stepping, from the point when every prompt has been read."""

        def program():
            yield Generate(10**6, banned=driver.form.end_ids, steer=steer)

        jobs = [driver.set_up(q, AskOptions(seed=0)).job(program()) for q in questions]
        engine = driver.plan.engine
        for job in jobs:
            engine.submit(job)
        while not all(job.trace.tokens for job in jobs):
            engine.step()
        with timing((Request, "_sample"), (engine, "step")) as (choosing, steps):
            for _ in range(STEERED_TOKENS):
                engine.step()
        for job in jobs:
            engine.release(job)
        return choosing.seconds, steps.seconds

    plain, steps = seconds(None)
    kinds = {"gated": feature.steer(0.4, GATE_NATS), "constant": feature.steer(0.15)}
    return {kind: (seconds(push)[0] - plain) / steps for kind, push in kinds.items()}


def measure(arguments) -> dict:
    problems = load_problems(arguments.problems, EvalOptions(limit=64), sys.exit).problems
    questions = [problem.question for problem in problems]
    model = thinkdial.load(arguments.model, pack=arguments.pack)
    guidance(model, questions[:1], 4)
    found = {
        n: guidance(model, questions[:n], BUDGET) | steering(model, questions[:n])
        for n in (1, len(questions))
    }
    return {"budget": BUDGET, "by_requests": found}

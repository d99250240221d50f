"""Runs steered turns from stored contexts. Each is recorded, so none is ever run twice."""

import hashlib
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from thinkdial.chat.trace import Trace
from thinkdial.driver import Driver
from thinkdial.files.records import RecordFile
from thinkdial.fit.steering.contexts import Context
from thinkdial.grading.graders import Grade
from thinkdial.methods import steering
from thinkdial.methods.probing import probe_answer
from thinkdial.pack.features import Feature
from thinkdial.program import Generate, Job, Program
from thinkdial.progress import SlowWorkBar
from thinkdial.sharing import run_sharing

Outcome = dict[str, Any]


class Trial(NamedTuple):
    context: Context
    feature: Feature | None
    """None for the unsteered turn."""
    kind: str
    strength: float
    tokens: int
    is_graded: bool = False
    """A graded turn is sampled and then asked for its answer. Any other is greedy."""

    @property
    def key(self) -> str:
        push = "wait"
        if feature := self.feature:
            source = feature.tokens if feature.direction is None else feature.direction
            push = (
                f"{hashlib.sha256(source.tobytes()).hexdigest()[:12]} {self.kind} {self.strength}"
            )
        return (
            f"{self.context.name} {push} {self.tokens} {'graded' if self.is_graded else 'greedy'}"
        )


class Trials:
    def __init__(self, driver: Driver, file: RecordFile, grade: Grade) -> None:
        self._driver, self._file, self._grade = driver, file, grade
        self._done = {record["id"]: record for record in file.finished()}

    def run(self, trials: Sequence[Trial], title: str) -> list[Outcome]:
        """Each turn's `text`, and `correct` if it is graded."""
        missing = {trial.key: trial for trial in trials if trial.key not in self._done}
        # Neighbours with one context fork its cache.
        ordered = sorted(missing.values(), key=lambda trial: trial.context.name)

        def jobs() -> Iterator[tuple[tuple[str, Outcome], Job]]:
            for trial in ordered:
                context, outcome = trial.context, dict[str, Any]()
                sampling = replace(
                    self._driver.checkpoint.sampling, key=zlib.crc32(context.name.encode())
                )
                if not trial.is_graded:
                    sampling = replace(sampling, temperature=0)
                program = self._turn(trial, trace := context.trace.copy(), outcome)
                yield (trial.key, outcome), Job(context.prompt, trace, program, sampling)

        with SlowWorkBar(desc=title, total=len(ordered), unit="turn", leave=False) as bar:
            for (key, outcome), error in run_sharing(self._driver, jobs(), lambda: bar.update(0)):
                if error:
                    raise error
                self._file.add(key, outcome)
                self._done[key] = outcome
                bar.update()
        return [self._done[trial.key] for trial in trials]

    def _turn(self, trial: Trial, trace: Trace, outcome: Outcome) -> Program:
        start = len(trace)
        yield from steering.open_turn(trace)
        if trial.feature:
            yield from steering.steer(
                trace, trial.feature, trial.kind, trial.strength, trial.tokens
            )
        else:
            yield Generate(trial.tokens, until=lambda: not trace.is_thinking)
        outcome["text"] = trace.thinking_text(start)
        if trial.is_graded:
            answer = yield from probe_answer(trace, back=len(trace) - trace.thinking_end)
            gold = str(trial.context.gold)
            outcome["correct"] = bool(self._grade(gold, f"\\boxed{{{answer.text}}}"))

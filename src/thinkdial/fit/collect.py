"""The collect stage: one program for each problem, whose states and probes go to the store."""

import sys
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from thinkdial.chat.trace import Kind, Trace
from thinkdial.driver import Driver, Setup
from thinkdial.errors import ThinkdialError
from thinkdial.fit.problem import Problem
from thinkdial.fit.recording import Recording
from thinkdial.fit.store import AUGMENTED, TraceStore
from thinkdial.grading.graders import Grade, grader
from thinkdial.methods.draft import Draft
from thinkdial.methods.frame import write_answer, write_thinking
from thinkdial.methods.landing import opening_tokens
from thinkdial.methods.probing import probe_answer
from thinkdial.options import FIXED_DATE, AskOptions, FitOptions
from thinkdial.program import Generate, Insert, Job, Peek, Program, Rewind
from thinkdial.progress import SlowWorkBar


def probe_gap(position: int) -> int:
    """Probes are densest early on, where most budgets end."""
    return max(96, position // 5)


class Collector:
    """Writes or reads one reply, then reads its answer again as if it were the thinking."""

    def __init__(self, problem: Problem, setup: Setup, grade: Grade, states: bool) -> None:
        self.problem, self._draft, self._grade = problem, setup.draft, grade
        self._trace, self._form = setup.draft.trace, setup.draft.trace.form
        self._recording = Recording(self._trace, problem.key)
        self._probes: list[dict[str, Any]] = []
        self.facts: dict[str, Any] = {"opened": self._trace.is_thinking}
        self.tensors: dict[str, Tensor] = {"prompt": torch.tensor(setup.prompt)}
        self.job = setup.job(self._run())
        self.job.observer = self._recording if states else None

    def _run(self) -> Program:
        draft, trace, problem = self._draft, self._trace, self.problem
        if problem.reply is None:
            yield from write_thinking(draft, self._think_with_probes)
            # After a forced close comes more reasoning: costly, and no sample of an answer.
            if draft.cut_at is None and not problem.brisk:
                yield from write_answer(draft)
            else:
                yield from self._catch_up()
        else:
            yield from self._read(problem.reply)
        reply = draft.finish()
        if problem.brisk:
            reply = replace(reply, answer="")  # At most its first token was written.
        self.tensors["tokens"] = torch.tensor(trace.tokens)
        if self.job.observer:
            self.tensors |= self._recording.tensors(draft.cut_at)
            self.tensors["residuals"] = self._recording.residuals()
        self.facts |= {
            "request": draft.request,
            "own_from": self._recording.start,
            "cut_at": draft.cut_at,
            "source": problem.source,
            "id": problem.id,
            "gold": problem.gold,
            "generated": problem.reply is None,
            "correct": self._verdict(reply.answer) if reply.answer else None,
            "probes": [p for p in self._probes if p["position"] <= (draft.cut_at or len(trace))],
            **reply.to_dict(),
        }
        if self.job.observer and reply.answer and not trace.ended_in_thinking:
            yield from self._read_as_thinking(reply.answer, is_whole=not reply.truncated)

    def _catch_up(self) -> Program:
        """Inserted tokens have no states until the model is next asked for something."""
        if self.job.observer:
            yield Peek()

    def _verdict(self, answer: str) -> bool | None:
        return None if self.problem.gold is None else self._grade(self.problem.gold, answer)

    def _is_probe_due(self, trace: Trace, position: int) -> bool:
        last = self._probes[-1]["position"] if self._probes else 0
        is_far_enough = position - last >= probe_gap(last)
        return self.problem.gold is not None and is_far_enough and trace.starts_paragraph(position)

    def _probe(self) -> Program:
        trial = yield from probe_answer(self._trace)
        correct = self._verdict(f"\\boxed{{{trial.text}}}")
        self._probes.append({"position": len(self._trace), **trial._asdict(), "correct": correct})

    def _think_with_probes(self, draft: Draft) -> Program:
        trace = draft.trace
        if self.problem.brisk and not trace.thinking_tokens:
            yield Insert(opening_tokens(trace))
            draft.brisk, self._recording.start = True, len(trace)
        while True:
            yield Generate(draft.room, until=lambda: self._is_probe_due(trace, len(trace)))
            yield from self._probe()

    def _opened(self, thinking: str) -> list[int]:
        """The tokens that start a reply whose block begins with `thinking`."""
        if self._trace.is_thinking:
            return self._form.encode(thinking.lstrip())
        return [*self._form.opener, *self._form.encode(thinking)]

    def _read(self, text: str) -> Program:
        draft, trace, form = self._draft, self._trace, self._form
        thinking, closer, answer = (
            text.strip().removeprefix(form.opener_text).partition(form.closer_text)
        )
        tokens = self._opened(thinking if thinking[:1].isspace() else "\n" + thinking)
        is_whole = bool(closer) and len(tokens) <= draft.limits.ceiling
        whole = Trace(form, trace.is_thinking, tokens[: draft.limits.ceiling])
        for position, kind in enumerate(whole.kinds):
            if kind is Kind.THINKING and self._is_probe_due(whole, position):
                yield Insert(whole.tokens[len(trace) : position])
                yield from self._probe()
        yield Insert(whole.tokens[len(trace) :])
        if is_whole:
            ending = [*form.encode(answer), min(form.end_ids)]
            yield Insert([*form.closer, *ending[: min(draft.limits.answer, draft.room // 2)]])
        else:
            draft.ended, draft.cut_at = "forced", len(trace)
        yield from self._catch_up()

    def _read_as_thinking(self, answer: str, is_whole: bool) -> Program:
        """The paper's augmentation, which shows the predictor the model's concise style."""
        # The model puts a space or a line break after its opener. The copy keeps that choice.
        lead = " " if next(filter(None, self._trace.pieces), "")[:1] == " " else "\n"
        yield Rewind(0)
        self.job.observer = recording = Recording(self._trace, self.problem.key)
        yield Insert([*self._opened(f"{lead}{answer}\n"), *self._form.closer])
        yield Peek()
        end = None if is_whole else len(self._trace) - len(self._form.closer)
        self.tensors |= {AUGMENTED + name: t for name, t in recording.tensors(end).items()}


def collect(
    driver: Driver, problems: Sequence[Problem], store: TraceStore, settings: FitOptions
) -> None:
    """Add the problems that the store lacks."""
    options = AskOptions(
        method="cut",
        budget=settings.thinking_cap,
        max_answer_tokens=settings.answer_cap,
        seed=settings.seed,
        date=FIXED_DATE,
    )
    brisk_options = options.model_copy(update={"budget": settings.thinking_cap // 2})
    missing = [problem for problem in problems if problem.key not in store]
    collectors: dict[str, Collector] = {}
    has_states = store.has_states

    def jobs(grade: Grade) -> Iterator[tuple[Problem, Job | Exception]]:
        for problem in missing:
            try:
                setup = driver.set_up(problem.question, brisk_options if problem.brisk else options)
            except ThinkdialError as error:
                yield problem, error
            else:
                collectors[problem.key] = Collector(problem, setup, grade, has_states)
                yield problem, collectors[problem.key].job

    done = len(problems) - len(missing)
    bar = SlowWorkBar(desc="Collecting", total=len(problems), initial=done, unit="trace")
    with grader("auto") as grade, bar:
        for problem, error in driver.run(jobs(grade), on_step=lambda: bar.update(0)):
            collector = collectors.pop(problem.key, None)
            if collector and not error:
                store.add(problem.key, collector.facts, collector.tensors)
            else:
                bar.write(f"Skipped {problem.source} {problem.id}: {error}", file=sys.stderr)
            bar.update()

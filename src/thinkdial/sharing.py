"""Runs several methods on one question so that the tokens they agree on are generated once.

Jobs with the same prompt and dice ride on one job, the trunk. A rider that wants another token
leaves for a new trunk, whose cache the engine forks from the old one. No method can tell.
"""

from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing
from dataclasses import replace
from itertools import groupby, islice
from typing import Any

from thinkdial.driver import Driver
from thinkdial.program import (
    Choose,
    Generate,
    Insert,
    Instruction,
    Job,
    Peek,
    Probe,
    Program,
    Rewind,
    token_by_token,
)

MOST_RIDERS = 64


class _Rider[Label]:
    def __init__(self, label: Label, job: Job) -> None:
        self.label, self.job = label, job
        self._steps = token_by_token(job)
        self.wish: Instruction | None = None
        self.advance()

    def advance(self, result: Any = None) -> None:
        """The wish is None once the program has ended."""
        try:
            self.wish = self._steps.send(result)
        except StopIteration:
            self.wish = None
        except Exception as error:  # One method's fault must not end the others.
            self.wish, self.job.error = None, error

    def would_write(self, tokens: list[int]) -> bool:
        """A choice stands once drawn, since an upstream's dice might fall otherwise."""
        if isinstance(wish := self.wish, Choose):
            token = self.job.sampling.draw(wish.scores, len(self.job.trace), wish.candidates)
            self.wish = Insert([token])
        return isinstance(self.wish, Insert) and list(self.wish.tokens) == tokens


class _Trunk[Label]:
    def __init__(
        self, riders: list[_Rider[Label]], branches: list[_Trunk[Label]], family: object
    ) -> None:
        self.riders, self._branches, self.family = riders, branches, family
        first = riders[0].job
        self.job = replace(first, trace=first.trace.copy(), program=self._run())

    def _run(self) -> Program:
        trace = self.job.trace
        while True:
            for rider in self.riders:
                while isinstance(rider.wish, Peek | Probe):
                    rider.advance((yield rider.wish))
            wishes = [rider.wish for rider in self.riders if rider.wish]
            if not wishes:
                return
            lead = next((wish for wish in wishes if isinstance(wish, Generate)), wishes[0])
            before = len(trace)
            yield lead
            self._follow(lead, trace.tokens[before:])

    def _follow(self, lead: Instruction, written: list[int]) -> None:
        leaving = []
        for rider in self.riders:
            is_same = rider.wish is lead or (
                isinstance(lead, Generate | Rewind) and lead == rider.wish
            )
            if is_same or (written and rider.would_write(written)):
                if len(self.job.trace) < len(rider.job.trace):
                    rider.job.trace.rewind(len(self.job.trace))
                rider.job.trace.extend(written)
                rider.advance()
            elif rider.wish:
                leaving.append(rider)
        if leaving:
            self.riders = [rider for rider in self.riders if rider not in leaving]
            self._branches.append(_Trunk(leaving, self._branches, self.family))


class _Queue[Label]:
    """Branches start before new questions, while their prefix is still cached."""

    def __init__(self, jobs: Iterable[tuple[Label, Job | Exception]]) -> None:
        self._branches: list[_Trunk[Label]] = []
        self._roots = self._group(jobs)
        self.last_ended: object = None

    def _group(
        self, jobs: Iterable[tuple[Label, Job | Exception]]
    ) -> Iterator[tuple[Label | _Trunk[Label], Job | Exception]]:
        for _, alike in groupby(jobs, _start):
            while group := list(islice(alike, MOST_RIDERS)):
                if len(group) == 1:
                    yield group[0]
                else:
                    riders = [_Rider(label, job) for label, job in group if isinstance(job, Job)]
                    trunk = _Trunk(riders, self._branches, family=object())
                    yield trunk, trunk.job

    def __iter__(self) -> _Queue[Label]:
        return self

    def __next__(self) -> tuple[Label | _Trunk[Label], Job | Exception]:
        if not self._branches:
            return next(self._roots)
        # The trunk that has just ended stays cached for its longest branch, and that for the rest.
        orphans = [branch for branch in self._branches if branch.family is self.last_ended]
        trunk = max(orphans, key=lambda branch: len(branch.job.trace), default=self._branches[0])
        self._branches.remove(trunk)
        return trunk, trunk.job


def _start(entry: tuple[Any, Job | Exception]) -> object:
    _, job = entry
    return (job.prompt, job.sampling, list(job.trace.tokens)) if isinstance(job, Job) else object()


def run_sharing[Label](
    driver: Driver,
    jobs: Iterable[tuple[Label, Job | Exception]],
    on_step: Callable[[], object] | None = None,
) -> Generator[tuple[Label, Exception | None]]:
    """As `Driver.run`, but neighbouring jobs that start alike share their work."""
    queue = _Queue(jobs)
    with closing(driver.run(queue, on_step)) as finished:
        for ended, error in finished:
            if isinstance(ended, _Trunk):
                queue.last_ended = ended.family
                for rider in ended.riders:
                    yield rider.label, error if rider.wish else rider.job.error
            else:
                yield ended, error

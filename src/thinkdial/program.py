"""The contract between methods and engines.

A method is a generator that yields instructions. An engine carries each one out on the job's
trace and sends back the result. Neither knows anything else about the other.
"""

from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from thinkdial.chat.trace import Trace
from thinkdial.sampling import Sampling


def never() -> bool:
    return False


@dataclass(frozen=True, eq=False)
class Steer:
    """Add `direction` to the last layer's output, at `strength` times that output's norm.

    With no direction, add `strength` times `lifts` to the logits of `tokens`.
    """

    direction: NDArray[np.float32] | None
    tokens: NDArray[np.int64]
    lifts: NDArray[np.float32]
    strength: float
    within: float | None = None
    """Draw only among tokens within this many nats of the unsteered best."""


@dataclass(frozen=True)
class Generate:
    """Sample up to `limit` tokens, stopping once `until()` holds or the sequence ends."""

    limit: int
    until: Callable[[], bool] = never
    banned: frozenset[int] = frozenset()
    steer: Steer | None = None
    restrict: Callable[[NDArray[np.float32]], None] | None = None
    """Rules out, in place, the tokens that a grammar does not allow next."""
    ahead: int | None = field(default=None, compare=False)
    """The most tokens that are worth writing in advance, if that is not `limit`."""


@dataclass(frozen=True)
class Peek:
    """Look at the next token without writing it. Gives a `Pause`; None offers every token."""

    candidates: int | None = 64


@dataclass(frozen=True)
class Choose:
    """Sample one of `candidates`, with `scores` in place of the model's logits."""

    candidates: NDArray[np.int64]
    scores: NDArray[np.float32]


@dataclass(frozen=True)
class Insert:
    tokens: Sequence[int]


@dataclass(frozen=True)
class Rewind:
    """Drop all but the first `length` tokens of the reply."""

    length: int


@dataclass(frozen=True)
class Probe:
    """On a side branch, write `tokens` and go on greedily. Gives `Probed`, and drops the branch."""

    tokens: Sequence[int]
    limit: int
    until: Callable[[list[int]], bool] = lambda _: False
    back: int = 0
    """How many of the trace's last tokens the branch leaves out. They may yet be rewound."""


@dataclass(frozen=True)
class Pause:
    candidates: NDArray[np.int64]
    """The likeliest next tokens, and the closer's first if the engine has its chance."""
    logprobs: NDArray[np.float32]
    state: Callable[[Sequence[int]], Tensor]
    """Gives the named layers' outputs at the last token, before the final norm: [layers, width].

    Counted from the end, the token's embedding comes before the first layer.
    """


@dataclass(frozen=True)
class Probed:
    tokens: list[int]
    logprobs: list[float]


Instruction = Generate | Peek | Choose | Insert | Rewind | Probe
Program = Generator[Instruction, Any]


class Observer(Protocol):
    def __call__(self, position: int, states: Tensor) -> None:
        """See the states [tokens, layers, width] that predict the reply from `position` on.

        A position may come again, after a rewind or when a cache is rebuilt.
        """


@dataclass(eq=False)
class Job:
    prompt: list[int]
    trace: Trace
    program: Program
    sampling: Sampling
    observer: Observer | None = None
    done: bool = False
    error: Exception | None = None


def token_by_token(job: Job) -> Program:
    """The job's program, with each `Generate` split into single tokens."""
    result = None
    while True:
        try:
            instruction = job.program.send(result)
        except StopIteration:
            return
        if isinstance(instruction, Generate):
            result, ahead = None, instruction.ahead or instruction.limit
            rules = instruction.banned, instruction.steer, instruction.restrict
            for written in range(instruction.limit):
                yield Generate(1, never, *rules, max(ahead - written, 1))
                if instruction.until() or job.trace.is_finished:
                    break
        else:
            result = yield instruction

"""Carries out one job's instructions, pausing whenever the model has to run."""

from abc import ABC, abstractmethod
from collections.abc import Generator
from typing import Any

from thinkdial.program import (
    Choose,
    Generate,
    Insert,
    Instruction,
    Job,
    Pause,
    Peek,
    Probe,
    Probed,
    Rewind,
    token_by_token,
)

type Steps[Result] = Generator[None, Any, Result]


class Interpreter(ABC):
    """An engine supplies the instructions that need its model."""

    def __init__(self, job: Job) -> None:
        self.job = job
        self._steps = self._run()

    def resume(self, news: Any = None) -> bool:
        """Run the program until it needs the model again. False once it has ended."""
        try:
            self._steps.send(news)
        except StopIteration:
            return False
        except Exception as error:  # One job's fault must not end the others.
            self.job.error = error
            return False
        return True

    def _run(self) -> Steps[None]:
        program, result = token_by_token(self.job), None
        while True:
            try:
                instruction = program.send(result)
            except StopIteration:
                return
            result = yield from self._carry_out(instruction)

    def _carry_out(self, instruction: Instruction) -> Steps[Any]:
        match instruction:
            case Peek(count):
                return (yield from self._peek(count))
            case Probe():
                return (yield from self._probe(instruction))
            case Generate():
                self._write((yield from self._generate(instruction)))
            case Choose():
                self._write(self._choose(instruction))
            case Insert(tokens):
                for token in tokens:
                    self._write(token)
            case Rewind(length):
                self._rewind(length)
        return None

    def _choose(self, choice: Choose) -> int:
        return self.job.sampling.draw(choice.scores, len(self.job.trace), choice.candidates)

    @abstractmethod
    def _peek(self, count: int | None) -> Steps[Pause]: ...

    @abstractmethod
    def _probe(self, probe: Probe) -> Steps[Probed]: ...

    @abstractmethod
    def _generate(self, instruction: Generate) -> Steps[int]:
        """One token."""

    @abstractmethod
    def _write(self, token: int) -> None: ...

    @abstractmethod
    def _rewind(self, length: int) -> None: ...

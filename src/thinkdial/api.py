"""The model that `thinkdial.load` returns."""

from collections.abc import Callable, Generator, Iterable, Iterator, Mapping
from contextlib import closing
from functools import cached_property
from typing import Any, Self

from thinkdial.chat.prompt import Question
from thinkdial.driver import Driver, Label, Setup
from thinkdial.errors import InputError, ThinkdialError
from thinkdial.methods.catalog import program_for
from thinkdial.methods.draft import Draft
from thinkdial.methods.estimate import estimate_length
from thinkdial.options import AskOptions, EstimateOptions, LoadOptions
from thinkdial.pack.finding import find_pack
from thinkdial.pack.pack import Pack
from thinkdial.program import Job
from thinkdial.progress import SlowWorkBar
from thinkdial.reply import Chunk, Estimate, Reply


class Model:
    """Keyword options are those of `AskOptions`. Calls from several threads share one batch."""

    def __init__(self, options: LoadOptions) -> None:
        self.options = options
        self.driver = Driver(options)
        if options.pack:
            _ = self.pack

    def load_weights(self) -> Self:
        """Otherwise they are loaded once the first question has passed its checks."""
        _ = self.driver.plan.engine
        return self

    @cached_property
    def pack(self) -> Pack:
        folder = find_pack(self.driver.checkpoint, self.options.pack)
        return Pack.load(folder, self.driver.plan.device)

    def ask(self, question: Question, **options: Any) -> Reply:
        *_, last = self.stream(question, **options)
        assert last.reply is not None
        return last.reply

    def stream(self, question: Question, **options: Any) -> Generator[Chunk, None, None]:
        """The thinking, the answer, then a `done` chunk. Closing the stream cancels the reply."""
        setup = self.driver.set_up(question, AskOptions.parse(options))
        return self._chunks(setup.draft, self._job(setup))

    def ask_many(self, questions: Iterable[Question], **options: Any) -> list[Reply]:
        """Replies in the order of the questions, all of which are checked before any is run."""
        if isinstance(questions, str | Mapping):
            raise InputError("ask_many takes a list of questions; use ask for one")
        checked, questions = AskOptions.parse(options), list(questions)
        for number, question in enumerate(questions, 1):
            try:
                self.driver.set_up(question, checked)
            except ThinkdialError as error:
                raise type(error)(f"question {number}: {error}") from None
        replies: dict[int, Reply] = {}
        with closing(self.as_completed(enumerate(questions), checked)) as outcomes:
            bar = SlowWorkBar(outcomes, total=len(questions), unit="reply")
            for index, outcome in bar:
                if isinstance(outcome, Exception):
                    raise outcome
                replies[index] = outcome
        return [replies[index] for index in range(len(questions))]

    def as_completed(
        self,
        questions: Iterable[tuple[Label, Question]],
        options: AskOptions,
        on_step: Callable[[], object] | None = None,
    ) -> Generator[tuple[Label, Reply | Exception], None, None]:
        """Each label with its reply, or with the error that its question met, as they finish."""

        def jobs() -> Iterator[tuple[tuple[Label, Draft | None], Job | Exception]]:
            for label, question in questions:
                try:
                    setup = self.driver.set_up(question, options)
                except ThinkdialError as error:
                    yield (label, None), error
                else:
                    yield (label, setup.draft), self._job(setup)

        with closing(self.driver.run(jobs(), on_step)) as finished:
            for (label, draft), error in finished:
                yield label, error or draft.finish()  # type: ignore[union-attr]

    def estimate(self, question: Question, **options: Any) -> Estimate:
        """How long the model would think with no budget. Takes `system` and `date`."""
        checked = EstimateOptions.parse(options)
        setup = self.driver.set_up(question, AskOptions(**checked.model_dump()))
        if setup.draft.ended == "off":
            return Estimate(0, 0, 0)
        found: list[Estimate] = []
        program = estimate_length(
            setup.draft.trace, self.pack.predictor, setup.sampling, found.append
        )
        for _, error in self.driver.run([(None, setup.job(program))]):
            if error:
                raise error
        return found[0]

    def _job(self, setup: Setup) -> Job:
        return setup.job(program_for(setup.draft, lambda: self.pack))

    def _chunks(self, draft: Draft, job: Job) -> Generator[Chunk, None, None]:
        with closing(self.driver.steps(job, draft.take_chunks)) as steps:
            for chunks in steps:
                yield from chunks
        reply = draft.finish()
        yield from draft.take_chunks()
        yield Chunk("done", reply=reply)

"""The model that `thinkdial.load` returns."""

import zlib
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping
from contextlib import closing
from functools import cached_property
from typing import Any, Self

from thinkdial.chat.prompt import Question
from thinkdial.driver import Driver, Setup
from thinkdial.engines.workers import dismiss_workers
from thinkdial.errors import InputError, ThinkdialError
from thinkdial.methods.catalog import program_for
from thinkdial.methods.draft import Draft
from thinkdial.methods.estimate import estimate_length
from thinkdial.options import AskOptions, EstimateOptions, LoadOptions
from thinkdial.pack.finding import find_pack
from thinkdial.pack.pack import Pack
from thinkdial.program import Job, Program
from thinkdial.progress import SlowWorkBar
from thinkdial.reply import Chunk, Estimate, Reply
from thinkdial.sharing import run_sharing

type Requests[Label] = Iterable[tuple[Label, Question, AskOptions]]


class Model:
    """Keyword options are those of `AskOptions`. Calls from several threads share one batch."""

    def __init__(self, options: LoadOptions, driver: Driver | None = None) -> None:
        self.options = options
        self.driver = driver or Driver(options)
        if options.pack:
            _ = self.pack

    def load_weights(self) -> Self:
        """Otherwise they are loaded once the first question has passed its checks."""
        _ = self.driver.plan.engine
        dismiss_workers()
        return self

    @cached_property
    def pack(self) -> Pack:
        plan = self.driver.plan
        return find_pack(self.driver.checkpoint, self.options.pack, plan.device, plan.has_states)

    @property
    def strategies(self) -> list[str]:
        """Those that added turns can take here."""
        if not (steering := self.pack.features):
            return ["wait"]
        pickers = ["routed", "random"] if self.driver.plan.has_states else ["random"]
        return ["wait", *pickers, *dict.fromkeys(f.strategy for f in steering.features)]

    def ask(self, question: Question, **options: Any) -> Reply:
        *_, last = self.stream(question, **options)
        assert last.reply is not None
        return last.reply

    def stream(self, question: Question, **options: Any) -> Generator[Chunk]:
        """The thinking, the answer, then a `done` chunk. Closing the stream cancels the reply."""
        setup = self.driver.set_up(question, AskOptions.parse(options))
        return self._chunks(setup.draft, self.job_for(setup))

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
        with closing(
            self.as_completed((n, q, checked) for n, q in enumerate(questions))
        ) as outcomes:
            bar = SlowWorkBar(outcomes, total=len(questions), unit="reply")
            for index, outcome in bar:
                if isinstance(outcome, Exception):
                    raise outcome
                replies[index] = outcome
        return [replies[index] for index in range(len(questions))]

    def as_completed[Label](
        self, requests: Requests[Label], on_step: Callable[[], object] | None = None
    ) -> Generator[tuple[Label, Reply | Exception]]:
        """Each label with its reply, or with the error that its question met, as they finish.

        Neighbours with the same question and seed share the tokens that they agree on.
        """
        return self._outcomes(requests, lambda s: (self.job_for(s), s.draft.finish), on_step)

    def estimate(self, question: Question, **options: Any) -> Estimate:
        """How long the model would think with no budget. Takes `system` and `date`."""
        checked = AskOptions(**EstimateOptions.parse(options).model_dump())
        ((_, outcome),) = self.estimates([(None, question, checked)])
        if isinstance(outcome, Exception):
            raise outcome
        return outcome

    def estimates[Label](
        self, requests: Requests[Label], on_step: Callable[[], object] | None = None
    ) -> Generator[tuple[Label, Estimate | Exception]]:
        """As `as_completed`, for estimates."""

        def start(setup: Setup) -> tuple[Job, Callable[[], Estimate]]:
            found: list[Estimate] = []
            estimating = estimate_length(setup.draft, self.pack.predictor, setup.sampling)

            def program() -> Program:
                found.append((yield from estimating))

            return setup.job(program()), found.pop

        return self._outcomes(requests, start, on_step)

    def made_with(self, options: AskOptions) -> dict[str, Any]:
        """All that shapes a reply. Defaults are left out, so that new options break no file."""
        made_with = options.model_dump(mode="json", exclude_defaults=True)
        made_with["method"] = options.chosen_method
        if options.is_guided:
            made_with |= {"predictor": self.pack.predictor.config.kind, "pack": self.pack.digest}
        if options.chosen_method == "auto" and options.chosen_thrift and self.pack.levels:
            made_with["calibration"] = zlib.crc32(repr(self.pack.levels).encode())
        if options.steers:
            made_with["features"] = self.pack.steering.facts["digest"]
        if self.options.markers:
            made_with["markers"] = list(self.options.markers)
        weights = self.driver.checkpoint.identity.fingerprint
        return made_with | {"model_fingerprint": weights, "precision": self.driver.plan.precision}

    def _outcomes[Label, Outcome](
        self,
        requests: Requests[Label],
        start: Callable[[Setup], tuple[Job, Callable[[], Outcome]]],
        on_step: Callable[[], object] | None,
    ) -> Generator[tuple[Label, Outcome | Exception]]:
        def jobs() -> Iterator[tuple[tuple[Label, Any], Job | Exception]]:
            for label, question, options in requests:
                try:
                    setup = self.driver.set_up(question, options)
                except ThinkdialError as error:
                    yield (label, None), error
                else:
                    job, finish = start(setup)
                    yield (label, finish), job

        with closing(run_sharing(self.driver, jobs(), on_step)) as finished:
            for (label, finish), error in finished:
                yield label, error or finish()

    def job_for(self, setup: Setup) -> Job:
        has_states = self.driver.plan.has_states
        return setup.job(program_for(setup.draft, lambda: self.pack, setup.sampling, has_states))

    def _chunks(self, draft: Draft, job: Job) -> Generator[Chunk]:
        with closing(self.driver.steps(job, draft.take_chunks)) as steps:
            for chunks in steps:
                yield from chunks
        yield from draft.last_chunks()

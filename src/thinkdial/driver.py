"""Turns questions into jobs and runs them. Every interface, and fitting too, goes through here."""

import hashlib
import json
import secrets
from collections.abc import Callable, Generator, Iterable
from dataclasses import dataclass, replace

from thinkdial.chat.format import ThinkingFormat
from thinkdial.chat.grammar import Grammars
from thinkdial.chat.prompt import Prompt, Question, as_messages, render
from thinkdial.chat.trace import Trace
from thinkdial.checkpoint import Checkpoint
from thinkdial.engines.choosing import choose
from thinkdial.engines.contract import Plan
from thinkdial.errors import OptionError, UpstreamDownError
from thinkdial.methods.draft import Draft
from thinkdial.methods.limits import Limits
from thinkdial.options import AskOptions, LoadOptions
from thinkdial.penalties import Penalties
from thinkdial.program import Job, Program
from thinkdial.sampling import Sampling


@dataclass(frozen=True)
class Setup:
    """A checked question, ready for a program."""

    prompt: list[int]
    draft: Draft
    sampling: Sampling

    def job(self, program: Program) -> Job:
        return Job(self.prompt, self.draft.trace, program, self.sampling)


class Driver:
    """Cheap to make: questions can be checked before `engine` loads the weights."""

    def __init__(self, options: LoadOptions, chosen: tuple[Checkpoint, Plan] | None = None) -> None:
        self.checkpoint, self.plan = chosen or choose(options)
        tokenizer, end_ids = self.checkpoint.tokenizer, self.checkpoint.end_ids
        self.form = ThinkingFormat(tokenizer, end_ids, options.markers)
        self._grammars = Grammars(self.form, self.checkpoint.config.vocab_size)

    def set_up(self, question: Question, options: AskOptions) -> Setup:
        messages, context = as_messages(question, options.system), self.plan.context

        def prompt_for(think: bool) -> Prompt:
            return render(self.form, messages, context, think, options.date, options.functions)

        system = [message for message in messages if message["role"] == "system"]
        request = "\n".join(message["content"] for message in (*system, messages[-1]))
        return self.set_up_prompt(prompt_for, options, request, messages)

    def set_up_prompt(
        self, prompt_for: Callable[[bool], Prompt], options: AskOptions, request: str, salt: object
    ) -> Setup:
        """`prompt_for` is told whether to leave thinking on. `salt` is the question, as JSON."""

        def prepare(think: bool) -> tuple[Prompt, Limits]:
            prompt, sizes = prompt_for(think), (self.plan.context, self.plan.capacity)
            rooms = (size - len(prompt.tokens) for size in sizes)
            return prompt, Limits.plan(options, self.form, *rooms)

        prompt, limits = prepare(think=options.chosen_method != "off" and options.budget != 0)
        if not limits.ceiling and not prompt.closes_thinking:
            prompt, limits = prepare(think=False)
        seed = secrets.randbelow(2**31) if options.seed is None else options.seed
        draft = Draft(Trace(self.form, prompt.opens_thinking), limits, options, seed, request)
        draft.shape = self._grammars.shape_for(options)
        if prompt.closes_thinking:
            draft.ended = "off"

        # With the question in the key, one seed does not give every question the same dice.
        digest = hashlib.sha256(json.dumps([seed, salt], default=str).encode()).digest()
        given = options.model_dump(
            include={"temperature", "top_p", "top_k", "min_p"}, exclude_none=True
        )
        given["penalties"] = self._penalties(options, prompt)
        sampling = replace(self.checkpoint.sampling, key=int.from_bytes(digest[:8]), **given)
        return Setup(prompt.tokens, draft, sampling)

    def _penalties(self, options: AskOptions, prompt: Prompt) -> Penalties | None:
        size, bias = self.checkpoint.config.vocab_size, options.bias
        if any(token >= size for token, _ in bias):
            raise OptionError(f"logit_bias: this model's token ids end at {size - 1}")
        amounts = options.presence_penalty, options.frequency_penalty, options.repetition_penalty
        if amounts != (0, 0, 1) and not self.plan.has_penalties:
            raise OptionError(
                f"{self.plan.name} cannot apply presence_penalty, frequency_penalty or "
                "repetition_penalty to a reply that it writes in parts"
            )
        is_plain = amounts == (0, 0, 1) and not bias
        return None if is_plain else Penalties(*amounts, bias, frozenset(prompt.tokens))

    def steps[Seen](self, job: Job, look: Callable[[], Seen]) -> Generator[Seen]:
        """Run one job, yielding `look()` after each step. Closing the generator cancels the job."""
        engine = self.plan.engine
        try:
            engine.submit(job)
            while not job.done:
                # Another thread's step may be rewinding this job's trace.
                with engine.lock:
                    engine.step()
                    seen = look()
                yield seen
        finally:
            engine.release(job)
        if job.error:
            raise job.error

    def run[Label](
        self,
        jobs: Iterable[tuple[Label, Job | Exception]],
        on_step: Callable[[], object] | None = None,
    ) -> Generator[tuple[Label, Exception | None]]:
        """Yield each label as its job ends, with the error if any. Holds one batch at a time."""
        upcoming = iter(jobs)
        live: dict[Job, Label] = {}
        try:
            while True:
                while len(live) < self.plan.batch_size and (entry := next(upcoming, None)):
                    label, job = entry
                    if isinstance(job, Exception):
                        yield label, job
                    else:
                        live[job] = label
                        self.plan.engine.submit(job)
                if not live:
                    return
                self.plan.engine.step()
                if on_step:
                    on_step()
                ended = [job for job in live if job.done]
                outages = [job.error for job in ended if isinstance(job.error, UpstreamDownError)]
                for done in ended:
                    if done.error not in outages:
                        yield live.pop(done), done.error
                if outages:
                    raise outages[0]
        finally:
            for unfinished in live:
                self.plan.engine.release(unfinished)

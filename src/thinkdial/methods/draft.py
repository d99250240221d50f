"""A reply in progress, and its text as it becomes final."""

from dataclasses import replace
from typing import Any

from thinkdial.chat.grammar import Shape
from thinkdial.chat.text import TextFilter
from thinkdial.chat.trace import Kind, Trace
from thinkdial.methods.limits import Limits
from thinkdial.options import AskOptions
from thinkdial.reply import Chunk, Ending, Forecast, Reply


class Draft:
    def __init__(
        self, trace: Trace, limits: Limits, options: AskOptions, seed: int, request: str
    ) -> None:
        self.trace, self.limits, self.options, self.seed = trace, limits, options, seed
        self.request = request
        """The system prompt and the last message."""
        self.ended: Ending = "natural"
        self.probe_tokens = 0
        self.turns_to_come = options.turns if options.extends else 0
        self.decisions: list[dict[str, Any]] = []
        self.turns: list[dict[str, Any]] = []
        self.brisk = self.led_in = self.short_answer = False
        self.predictor: str | None = None
        self.settled_answer: str | None = None
        """A probed answer that stands in for the written one."""
        self.cut_at: int | None = None
        """Where the model's own thinking was cut off, if it was."""
        self.hold_from: int | None = None
        """Tokens from here on may yet be rewound, so they are not shown."""
        self.thinking, self.answer = TextFilter(), TextFilter(options.stop)
        self.shape = Shape()
        self.tool_calls: list[dict[str, str]] = []
        self._marks: dict[int, str] = {}
        self.settled = 0
        """Tokens before this have been shown."""
        self._mark = ""
        self._chunks: list[Chunk] = []

    @property
    def room(self) -> int:
        return self.limits.total - len(self.trace) - self.probe_tokens

    @property
    def kept(self) -> int:
        """Thinking tokens that are set aside for turns yet to come."""
        return self.turns_to_come and self.turns_to_come * self.options.turn_share(
            self.limits.ceiling
        )

    @property
    def budget_left(self) -> int:
        """Thinking tokens to the budget, or to the ceiling if that is nearer."""
        budget = self.limits.ceiling if self.options.limit is None else self.options.limit
        return max(min(budget, self.limits.ceiling) - self.kept - self.trace.thinking_tokens, 0)

    @property
    def thinking_room(self) -> int:
        """Thinking tokens to the ceiling, or to the answer's reserve if that is nearer."""
        by_ceiling = self.limits.ceiling - self.trace.thinking_tokens
        by_reserve = self.limits.before_answer - self.probe_tokens - len(self.trace)
        return min(by_ceiling, by_reserve) - self.kept

    @property
    def answer_room(self) -> int:
        return min(self.room, self.limits.answer - self.trace.kinds.count(Kind.ANSWER))

    @property
    def is_calling(self) -> bool:
        return self.shape.call is not None and self.trace.call_start is not None

    def lower_ceiling(self, tokens: int) -> None:
        self.limits = replace(self.limits, ceiling=min(self.limits.ceiling, tokens))

    def lower_budget(self, tokens: int) -> None:
        if (limit := self.options.limit) is None or tokens < limit:
            self.options = self.options.model_copy(update={"budget": tokens})
            if not self.options.soft:
                self.lower_ceiling(tokens)

    def decide(self, what: str, why: str) -> None:
        self.decisions.append({"at": self.trace.thinking_tokens, "what": what, "why": why})

    def has_stopped(self) -> bool:
        """Whether the answer has met a stop string."""
        self.read_text()
        return self.answer.stopped

    def mark(self, label: str, count: int | None = None) -> None:
        """Label the next `count` tokens in the stream, or all until the next mark."""
        if self.options.annotate:
            at = len(self.trace)
            self._marks = {
                start: old for start, old in self._marks.items() if self.settled <= start < at
            }
            self._marks |= {at: label} | ({} if count is None else {at + count: ""})

    def forecast(self, remaining: int) -> None:
        found = Forecast(self.trace.thinking_tokens, self.budget_left, remaining)
        self._chunks.append(Chunk("forecast", forecast=found))

    def read_text(self) -> None:
        trace = self.trace
        ends = len(trace.kinds), self.hold_from, trace.call_start if self.is_calling else None
        end = max(min(end for end in ends if end is not None), self.settled)
        for at in range(self.settled, end):
            self._mark = self._marks.get(at, self._mark)
            if trace.kinds[at] is Kind.THINKING:
                self._emit(Chunk("thinking", self.thinking.feed(trace.pieces[at]), mark=self._mark))
            elif trace.kinds[at] is Kind.ANSWER:
                self._emit(Chunk("answer", self.answer.feed(trace.pieces[at])))
        self.settled = end

    def last_chunks(self) -> list[Chunk]:
        reply = self.finish()
        return [*self.take_chunks(), Chunk("done", reply=reply)]

    def take_chunks(self) -> list[Chunk]:
        self.read_text()
        chunks, self._chunks = self._chunks, []
        return chunks

    def finish(self) -> Reply:
        trace = self.trace
        trace.flush()
        self.read_text()
        if trace.ended_in_thinking:
            # A model that ends its turn inside the block has written its answer there.
            self._emit(Chunk("answer", self.answer.feed(self._own_thinking())))
        self._emit(Chunk("answer", self.answer.flush()))
        return Reply(
            answer=self.answer.text,
            thinking=self.thinking.text,
            method=self.options.chosen_method,
            budget=self.options.budget,
            ended=self.ended,
            thinking_tokens=trace.thinking_tokens,
            answer_tokens=len(trace) - trace.thinking_tokens,
            probe_tokens=self.probe_tokens,
            total_tokens=len(trace) + self.probe_tokens,
            brisk=self.brisk,
            led_in=self.led_in,
            short_answer=self.short_answer,
            truncated=not (trace.is_finished or self.answer.stopped),
            seed=self.seed,
            predictor=self.predictor,
            turns=self.turns,
            decisions=self.decisions,
            tool_calls=self.tool_calls,
        )

    def _own_thinking(self) -> str:
        """Without the paragraph that guidance opened it with."""
        opening, _, rest = self.thinking.text.partition("\n\n")
        return (rest or opening) if self.brisk else self.thinking.text

    def _emit(self, chunk: Chunk) -> None:
        if chunk.text:
            self._chunks.append(chunk)

"""What every method runs inside: the ceiling, the loop guard and the answer."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from thinkdial.chat.trace import Phase
from thinkdial.methods import closing, shaped
from thinkdial.methods.draft import Draft
from thinkdial.methods.loops import is_looping
from thinkdial.program import Generate, Insert, Probe, Probed, Program, Rewind, never

# Blank tokens that the model may write in a row before it must write something else.
MOST_BLANKS = 2
MOST_BLOCKS = 8

Thinker = Callable[[Draft], Program]


def think_freely(draft: Draft) -> Program:
    yield Generate(draft.room)


def leave_be(draft: Draft) -> Program:
    yield from ()


def write_reply(draft: Draft, after: Thinker = leave_be, think: Thinker = think_freely) -> Program:
    yield from write_thinking(draft, think, after)
    yield from write_answer(draft)


def write_thinking(
    draft: Draft, think: Thinker, after: Thinker = leave_be, hand_over: str = closing.HAND_OVER
) -> Program:
    """Run `think` in each thinking block, until the answer starts or the thinking is cut off.

    `after` runs as soon as a block has ended.
    """
    trace = draft.trace
    for block in range(MOST_BLOCKS + 1):
        has_budget = trace.thinking_tokens < draft.limits.ceiling and block < MOST_BLOCKS
        yield from _begin(draft, may_think=has_budget and draft.ended == "natural")
        if not trace.is_thinking:
            return
        yield from Block(draft, "" if draft.kept else hand_over).run(think(draft))
        yield from after(draft)
        if draft.ended != "natural":
            return


def write_answer(draft: Draft, spare: int = 0, until: Callable[[], bool] = never) -> Program:
    """`spare` tokens of the answer's limit are left to the caller."""
    if draft.shape.is_fixed:
        yield from shaped.write_fixed(draft)
        return
    yield from _begin(draft, may_think=False)

    def has_stopped() -> bool:
        return draft.has_stopped() or draft.is_calling or until()

    if not (draft.trace.is_finished or has_stopped()):
        yield Generate(draft.answer_room - spare, until=has_stopped)
    if draft.is_calling and not draft.answer.stopped:
        yield from shaped.write_calls(draft)


def _begin(draft: Draft, may_think: bool) -> Program:
    """Go on until a block opens or the answer starts. The reply may not end before either."""
    trace, form, start = draft.trace, draft.trace.form, len(draft.trace)
    # A free token could start the answer: outside its grammar, or with no thinking to extend.
    must_open = draft.shape.is_fixed or draft.options.extends
    if must_open and may_think and not trace.tokens and not trace.is_thinking:
        yield Insert(form.opener)
    while trace.phase is Phase.OUTSIDE and draft.room > 0 and not draft.shape.is_fixed:
        has_room = len(trace) + draft.probe_tokens < draft.limits.before_answer
        markers = form.closers if may_think and has_room else form.closers + form.openers
        unsettled = tuple(trace.tokens[len(trace.kinds) :])
        banned = form.end_ids | {marker[-1] for marker in markers if marker[:-1] == unsettled}
        if len(trace.kinds) - start >= MOST_BLANKS or draft.room == 1:
            banned |= form.blank_ids
        yield Generate(1, banned=banned)


class Block:
    """Passes on a method's instructions until its thinking block ends, overruns or loops.

    Thinking runs one token past the ceiling and is then rewound, so that a block which would have
    closed by itself in time is never touched.
    """

    def __init__(self, draft: Draft, hand_over: str, most: int | None = None) -> None:
        self._draft, self._trace, self._hand_over = draft, draft.trace, hand_over
        self._start, self._thought_before = len(draft.trace), draft.trace.thinking_tokens
        self._most = min(
            most or draft.limits.ceiling, draft.limits.ceiling - draft.kept - self._thought_before
        )
        self._margin = closing.phrase_length(draft.trace, hand_over) + closing.NEAR

    @property
    def _end(self) -> int:
        """The position that the thinking may not pass."""
        draft = self._draft
        by_reserve = draft.limits.before_answer - draft.probe_tokens - draft.kept
        return max(min(self._start + self._most, by_reserve), self._start)

    def _has_overrun(self) -> bool:
        return self._start + self._trace.thinking_tokens - self._thought_before > self._end

    def _has_ended_or(self, condition: Callable[[], bool]) -> bool:
        trace = self._trace
        return not trace.is_thinking or self._has_overrun() or self._draft.room <= 0 or condition()

    def _must_stop_or(self, condition: Callable[[], bool] = never) -> bool:
        trace = self._trace
        is_closing = bool(trace.rest_of_closer)
        return self._has_ended_or(condition) or is_closing or is_looping(trace.tokens)

    def run(self, program: Program) -> Program:
        draft, trace = self._draft, self._trace
        result: Any = None
        draft.hold_from = self._end - self._margin
        while not self._must_stop_or():
            instruction = program.send(result)
            if isinstance(instruction, Probe):
                result = yield from self._probe(instruction)
            elif isinstance(instruction, Generate):
                until = partial(self._must_stop_or, instruction.until)
                ahead = min(instruction.limit, self._end + 1 - len(trace))
                result = yield replace(instruction, until=until, ahead=ahead)
            else:
                result = yield instruction
        program.close()

        if rest := trace.rest_of_closer:
            yield Insert(rest)
        if looped := not self._has_ended_or(never):
            at_sentence = partial(self._has_ended_or, lambda: trace.starts_sentence(len(trace)))
            yield Generate(closing.NEAR, until=at_sentence)
        if trace.is_thinking or self._has_overrun():
            draft.ended = "loop" if looped else "forced"
            yield from closing.close(draft, self._start, self._end, self._hand_over)
        elif trace.ended_in_thinking and not trace.has_thought:
            yield Rewind(len(trace) - 1)
            yield Insert(trace.form.closer)
        draft.hold_from = None

    def _probe(self, probe: Probe) -> Any:
        """A probe that would eat into the answer's reserve comes back empty."""
        draft = self._draft
        spare = draft.limits.before_answer - draft.probe_tokens - len(self._trace) - self._margin
        if len(probe.tokens) + probe.limit > spare:
            return Probed([], [])
        if probe.back:
            draft.hold_from = min(self._end - self._margin, len(self._trace) - probe.back)
        probed = yield probe
        draft.probe_tokens += len(probe.tokens) + len(probed.tokens)
        draft.hold_from = self._end - self._margin
        return probed

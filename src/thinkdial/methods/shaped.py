"""Answers that are held to a grammar: JSON, and calls of tools."""

import json
from collections.abc import Callable, Generator
from typing import Any

from thinkdial.chat.grammar import Grammar
from thinkdial.chat.trace import Kind, Phase
from thinkdial.methods.draft import Draft
from thinkdial.program import Generate, Insert, Instruction, Peek, Program, Rewind

Steps = Generator[Instruction, Any, bool]


def write_fixed(draft: Draft) -> Program:
    """The answer, where JSON or a call must follow the thinking at once."""
    trace, shape = draft.trace, draft.shape
    has_called = trace.call_start is not None
    if trace.phase is not Phase.OUTSIDE and Kind.THINKING in trace.kinds:
        yield Rewind(trace.thinking_end)  # The model left its thinking by another door.
        yield Insert(trace.form.closer)
    elif trace.phase is not Phase.OUTSIDE:
        yield Rewind(max(len(trace) - 1, 0))
        yield Insert(trace.form.closer)
    if shape.call and (shape.must_call or has_called or (yield from _would_call(draft))):
        if (yield from _insert(draft, trace.form.call_openers[0])):
            yield from write_calls(draft)
    elif shape.answer:
        yield from _follow(draft, shape.answer, lambda: trace.is_finished or draft.has_stopped())


def write_calls(draft: Draft) -> Program:
    """Go on from a call's opener. A call that the token limit cuts short is left out."""
    trace, form = draft.trace, draft.trace.form
    assert draft.shape.call
    while (yield from _insert(draft, form.encode("\n"))):
        grammar, start = draft.shape.call.again(), len(trace)
        if not (yield from _follow(draft, grammar, lambda: grammar.is_whole)):  # noqa: B023
            return
        # The arguments stay as written, since reading and writing them again could change a number.
        name, _, arguments = form.decode(trace.tokens[start:]).partition(', "arguments": ')
        draft.tool_calls.append(
            {"name": json.loads(name + "}")["name"], "arguments": arguments[:-1]}
        )
        if not (yield from _insert(draft, [*form.encode("\n"), *form.call_closers[0]])):
            return
        may_go_on = draft.options.tool_choice in ("auto", "required") and not draft.options.one_call
        goes_on = may_go_on and (yield from _would_call(draft))
        yield from _insert(draft, form.call_openers[0] if goes_on else [min(form.end_ids)])
        if not goes_on:
            return


def _would_call(draft: Draft) -> Steps:
    """Whether the model's likeliest next step, past one blank token, is to open a call."""
    form = draft.trace.form
    for _ in range(2):
        pause = yield Peek()
        token = int(pause.candidates[pause.logprobs.argmax()])
        if not (form.decode([token]).isspace() and (yield from _insert(draft, [token]))):
            break
    return token == form.call_openers[0][0]


def _insert(draft: Draft, tokens: Any) -> Steps:
    if fits := len(tokens) <= draft.answer_room:
        yield Insert(tokens)
    return fits


def _follow(draft: Draft, grammar: Grammar, is_done: Callable[[], bool]) -> Steps:
    form = draft.trace.form
    # Inside a string, a marker's token would act as a marker. It can still be spelt out.
    markers = (*form.openers, *form.closers, *form.call_openers, *form.call_closers)
    banned = frozenset(marker[0] for marker in markers if len(marker) == 1)
    for room in range(draft.answer_room, 0, -1):
        yield Generate(1, banned=banned, restrict=grammar.restrict, ahead=room)
        grammar.take(draft.trace.tokens[-1])
        if is_done():
            return True
    return False

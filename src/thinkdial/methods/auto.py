"""Spends what a question needs: sets a ceiling, and stops once the answer is settled."""

from collections.abc import Generator
from typing import Any

import numpy as np

from thinkdial.methods import landing
from thinkdial.methods.draft import Draft
from thinkdial.methods.estimate import estimate_length
from thinkdial.methods.frame import Thinker, write_reply
from thinkdial.methods.guided import guided, guided_reply
from thinkdial.methods.probing import probe_answer
from thinkdial.methods.short_answer import answers_shortly, short_answer
from thinkdial.methods.turns import Turns, can_reopen
from thinkdial.methods.wording import could_answer, has_one_result
from thinkdial.pack.calibration import LEAST_BUDGET, best_budget
from thinkdial.pack.moment import Moment
from thinkdial.pack.pack import Pack
from thinkdial.program import Generate, Insert, Instruction, Peek, Program
from thinkdial.reply import Estimate
from thinkdial.sampling import Sampling

# Thinking that is surely shorter than this adds little to an answer that will be worked out anyway.
EASY = 256
# A probe has room for a small matrix, and the next one waits for this many times its tokens.
PROBE_TOKENS, PROBE_REST = 64, 5
# With no readiness to say when, probes are this far apart.
BLIND_GAP = 384
# The readiness times confidence that ends the thinking, by its budget.
BUDGETS, CERTAINTY = (256, 4096), (0.55, 0.85)
# Thinking that ends under this readiness gets another turn, if it has this much room.
DOUBT, TURN_ROOM = 0.25, 256
# Readiness is read as a paragraph starts. A longer last one may have done all the work since.
FRESH = 64


def auto_reply(
    draft: Draft, after: Thinker, pack: Pack, sampling: Sampling, has_states: bool
) -> Program:
    if has_one_result(draft.request) and not draft.options.is_shaped:
        yield from Auto(draft, pack, sampling, has_states).reply(after)
        return
    draft.decide("leave", "the question has no one result to probe for")
    is_free = draft.options.limit is None
    yield from write_reply(draft, after) if is_free else guided_reply(draft, after, pack)


class Auto:
    def __init__(self, draft: Draft, pack: Pack, sampling: Sampling, has_states: bool) -> None:
        self._draft, self._pack, self._sampling = draft, pack, sampling
        self._has_states, self._unused = has_states, draft.options.without
        self._readiness, self._read_at = 1.0, 0
        self._next_probe = 0 if pack.readiness else BLIND_GAP
        draft.predictor = pack.predictor.config.kind

    def reply(self, after: Thinker) -> Program:
        def conclude(draft: Draft) -> Program:
            yield from after(draft)
            if self._ended_in_doubt():
                draft.decide("add a turn", f"readiness was only {self._readiness:.2f}")
                yield from Turns(draft, self._pack.features, self._has_states).add_one(draft)
            if answers_shortly(draft):
                yield from short_answer(draft)

        if self._draft.limits.ceiling:
            estimating = estimate_length(self._draft, self._pack.predictor, self._sampling)
            yield from self._plan((yield from estimating))
        yield from write_reply(self._draft, conclude, self._think)

    def _plan(self, estimate: Estimate) -> Program:
        draft, options = self._draft, self._draft.options
        budget = best_budget(self._pack.levels, options.chosen_thrift, draft.limits.ceiling)
        is_easy = estimate.high < EASY and not answers_shortly(draft)
        may_skip = "skip" not in self._unused and not options.extends
        if may_skip and (is_easy or budget < LEAST_BUDGET):
            reason = f"it would think under {estimate.high:,} tokens"
            draft.decide("skip", reason if is_easy else "thinking does not pay at this budget")
            draft.ended, form = "off", draft.trace.form
            blank = form.encode("\n\n") * bool(draft.trace.tokens)
            yield Insert([*blank[: draft.limits.ceiling], *form.closer])
            return
        draft.lower_ceiling(max(budget, LEAST_BUDGET, options.min_thinking))
        plan = f"and may take {draft.limits.ceiling:,}"
        draft.decide("plan", f"it would think about {estimate.median:,} tokens, {plan}")

    def _think(self, draft: Draft) -> Program:
        return guided(draft, self._pack, self._at_pause)

    def _at_pause(self, draft: Draft) -> Program:
        trace = draft.trace
        if not (trace.has_thought and trace.starts_paragraph(len(trace))):
            return
        if (yield from self._is_settled()):
            heading = landing.heading(trace)
            draft.ended, draft.led_in = "early_exit", True
            draft.mark("inserted", len(heading))
            yield Insert(heading)
            yield Generate(draft.room, until=lambda: trace.starts_paragraph(len(trace)))
            yield Insert(trace.form.closer)

    def _is_settled(self) -> Generator[Instruction, Any, bool]:
        """Without a readiness in the pack, the probe's confidence alone decides."""
        draft, trace = self._draft, self._draft.trace
        if readiness := self._pack.readiness:
            self._readiness = readiness.at(Moment(trace, draft.request, (yield Peek())))
            self._read_at = trace.thinking_tokens
        asked = np.interp(np.log(draft.limits.ceiling), np.log(BUDGETS), CERTAINTY)
        is_due = self._readiness >= asked and len(trace) >= self._next_probe
        if "exit" in self._unused or not is_due or not landing.may_conclude(draft):
            return False
        before = draft.probe_tokens
        trial = yield from probe_answer(trace, most=PROBE_TOKENS)
        rest = PROBE_REST * (draft.probe_tokens - before) if readiness else BLIND_GAP
        self._next_probe = len(trace) + rest
        is_stated = trial.stated and could_answer(draft.request, trial.text)
        is_settled = bool(is_stated and self._readiness * trial.confidence >= asked)
        found = f"readiness {self._readiness:.2f} times confidence {trial.confidence:.2f}"
        reason = f"{found}, against {asked:.2f}" if is_stated else "no answer is stated yet"
        draft.decide("exit" if is_settled else "go on", reason)
        return is_settled

    def _ended_in_doubt(self) -> bool:
        draft = self._draft
        is_first_end = draft.ended == "natural" and not (draft.turns or draft.led_in)
        has_room = "turn" not in self._unused and draft.thinking_room >= TURN_ROOM
        doubts = self._readiness < DOUBT and draft.trace.thinking_tokens - self._read_at <= FRESH
        return is_first_end and has_room and doubts and can_reopen(draft)

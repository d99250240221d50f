"""Budget Guidance (Li et al., 2025): favour the tokens after which thinking ends in time."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from thinkdial.methods import landing
from thinkdial.methods.draft import Draft
from thinkdial.methods.frame import Thinker, leave_be, write_reply
from thinkdial.methods.short_answer import answers_shortly, short_answer
from thinkdial.pack.moment import Moment
from thinkdial.pack.pack import Pack
from thinkdial.program import Choose, Generate, Insert, Pause, Peek, Program

DEFAULT_STRENGTH = {"paper": 1.0, "landing": 3.0}
# The authors' code distrusts a prediction whose Gamma has a lower rate than this.
PAPER_LEAST_RATE = 10.0
# Overrunning is no disaster, since a forced close still gives an answer. Without this floor on
# the chance, a hopeless trace would take any token that promises a quick end.
FLOOR = 0.05


def guided_reply(draft: Draft, after: Thinker, pack: Pack) -> Program:
    draft.predictor = pack.predictor.config.kind

    def conclude(draft: Draft) -> Program:
        yield from after(draft)
        if answers_shortly(draft):
            yield from short_answer(draft)

    return write_reply(draft, conclude, partial(guided, pack=pack))


def guided(draft: Draft, pack: Pack, at_pause: Thinker = leave_be) -> Program:
    """Pause at each boundary and reweight the next token. At strength 0 this is `cut`."""
    at_boundary = _boundary(draft)
    peek = Peek(None) if draft.options.rule == "paper" else Peek()
    while _strength(draft) and not draft.led_in:
        yield from at_pause(draft)
        # A pause is not kept in a variable, since it holds on to its whole batch's states.
        yield reweigh(draft, pack, (yield peek))
        if not at_boundary():
            yield Generate(draft.room, until=at_boundary)
    yield Generate(draft.room)


def reweigh(draft: Draft, pack: Pack, pause: Pause) -> Choose | Insert:
    """Equation 4: the model's probabilities times each token's chance of finishing in time."""
    length = pack.predictor.at(Moment(draft.trace, draft.request, pause), pause.candidates)
    log_chances = length.log_cdf(math.log(draft.budget_left + 2)).float().numpy()
    closes = pause.candidates == draft.trace.form.closer[0]
    draft.mark("guided", 1)
    if draft.options.annotate:
        log_lengths = np.where(closes, math.log(2), (length.shape / length.rate).numpy())
        draft.forecast(round(math.expm1(np.average(log_lengths, weights=np.exp(pause.logprobs)))))

    if draft.options.rule == "paper":
        trusted = length.rate.numpy() >= PAPER_LEAST_RATE
        # With no token trusted the published rule is undefined; the model is then left alone.
        weights = np.where(trusted, log_chances, -np.inf) if trusted.any() else 0 * log_chances
        weights[closes] = 0
    else:
        chances = np.where(closes, 1, np.exp(log_chances))
        unguided = float(np.exp(pause.logprobs) @ chances)
        if opening := landing.brisk_opening(draft, unguided):
            draft.brisk = True
            draft.mark("inserted", len(opening))
            return Insert(opening)
        if heading := landing.lead_in(draft, pack, pause, unguided):
            draft.led_in = True
            draft.mark("inserted", len(heading))
            return Insert(heading)
        weights = np.log(chances + FLOOR)
    return Choose(pause.candidates, pause.logprobs + _strength(draft) * weights)


def _strength(draft: Draft) -> float:
    options = draft.options
    return DEFAULT_STRENGTH[options.rule] if options.strength is None else options.strength


def _boundary(draft: Draft) -> Callable[[], bool]:
    trace, options = draft.trace, draft.options

    def at_boundary() -> bool:
        is_landing = options.rule == "landing"
        if options.guide_at == "sentence" or (is_landing and landing.is_last_stretch(draft)):
            return trace.starts_sentence(len(trace))
        # The authors' code takes any line break for a paragraph's end.
        return (trace.starts_paragraph if is_landing else trace.starts_line)(len(trace))

    return (lambda: True) if options.guide_at == "token" else at_boundary

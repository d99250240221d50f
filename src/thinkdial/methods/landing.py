"""The two lines that guidance may write itself: a brisk opening, and the heading of the last line.

A model gives both far too little probability for reweighting to reach them without also closing in
mid-derivation. So the pack's predictions decide when they are written.
"""

import numpy as np

from thinkdial.chat.trace import Trace
from thinkdial.methods.draft import Draft
from thinkdial.methods.probing import FINAL_HEADING
from thinkdial.pack.moment import Moment
from thinkdial.pack.pack import Pack
from thinkdial.program import Pause

OPENING = (
    "Okay, time is short, so I will not restate the problem. "
    "Let me work through the key steps tersely, then check.\n\n"
)
# The opening may take at most this share of the budget.
OPENING_SHARE = 1 / 3
# With fewer tokens left the paragraph may not end in time, so sentence ends count too.
LAST_STRETCH = 110
# What the heading and the final line need.
LEAST_LEFT = 20
# The readiness that is asked for, by the share of the budget that is spent.
SPENT, READINESS = (0.5, 0.9), (0.95, 0.6)
# Thinking at least this likely to end in time by itself is left alone, until the last stretch.
LIKELY = 0.5


def opening_tokens(trace: Trace) -> list[int]:
    """A template that opens the block also writes the line break after the opener."""
    return trace.form.encode("\n" + OPENING if trace.tokens else OPENING)


def brisk_opening(draft: Draft, chance_unguided: float) -> list[int]:
    """The tokens of the opening if now is the time for it, else none."""
    if draft.trace.thinking_tokens or chance_unguided >= LIKELY:
        return []
    tokens = opening_tokens(draft.trace)
    return tokens if len(tokens) <= OPENING_SHARE * draft.budget_left else []


def is_last_stretch(draft: Draft) -> bool:
    return 0 < draft.budget_left < LAST_STRETCH


def lead_in(draft: Draft, pack: Pack, pause: Pause, chance_unguided: float) -> list[int]:
    """The tokens of the final heading if now is the time for it, else none."""
    trace, left = draft.trace, draft.budget_left
    at = len(trace)
    at_break = trace.starts_paragraph(at) or (is_last_stretch(draft) and trace.starts_sentence(at))
    spent = trace.thinking_tokens / max(trace.thinking_tokens + left, 1)
    if not (pack.readiness and at_break and spent >= SPENT[0] and may_conclude(draft)):
        return []
    if chance_unguided >= LIKELY and not is_last_stretch(draft):
        return []
    if pack.readiness.at(Moment(trace, draft.request, pause)) < np.interp(spent, SPENT, READINESS):
        return []
    return heading(trace)


def may_conclude(draft: Draft) -> bool:
    """Whether the final line has room, and has not just been written."""
    has_room = draft.budget_left >= LEAST_LEFT or draft.options.soft
    return has_room and FINAL_HEADING not in "".join(draft.trace.pieces[-LAST_STRETCH:])


def heading(trace: Trace) -> list[int]:
    return trace.form.encode(trace.paragraph_break + FINAL_HEADING)

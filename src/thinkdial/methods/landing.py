"""When guidance leads the model into its final line.

Even with the answer found, a model puts that line 15 to 25 nats below one more check: too far for
reweighting to reach without also reaching it in mid-derivation. So readiness decides instead.
"""

import numpy as np

from thinkdial.methods.draft import Draft
from thinkdial.methods.probing import FINAL_HEADING
from thinkdial.pack.pack import Pack
from thinkdial.program import Pause

# With fewer tokens left the paragraph may not end in time, so sentence ends count too.
LAST_STRETCH = 110
# What the heading and the final line need.
LEAST_LEFT = 20
# The readiness that is asked for, by the share of the budget that is spent.
SPENT, READINESS = (0.5, 0.9), (0.95, 0.5)
# Thinking that is at least this likely to end in time by itself is left to do so.
LIKELY = 0.6


def lead_in(draft: Draft, pack: Pack, pause: Pause, chance_unguided: float) -> list[int]:
    """The tokens of the final heading if now is the time for it, else none."""
    trace, left = draft.trace, draft.budget_left
    at_paragraph = trace.starts_paragraph(len(trace))
    at_break = at_paragraph or (left < LAST_STRETCH and trace.starts_sentence(len(trace)))
    spent = trace.thinking_tokens / max(trace.thinking_tokens + left, 1)
    has_room = left >= LEAST_LEFT or draft.options.soft
    if not (pack.readiness and at_break and has_room and spent >= SPENT[0]):
        return []
    recent = "".join(trace.pieces[-LAST_STRETCH:])
    if chance_unguided >= LIKELY or FINAL_HEADING in recent:
        return []
    if pack.readiness.at(pause.state) < np.interp(spent, SPENT, READINESS):
        return []
    gap = "" if at_paragraph else "\n" if recent.endswith("\n") else "\n\n"
    return trace.form.encode(gap + FINAL_HEADING)

"""From a method's name to its program."""

from collections.abc import Callable
from functools import partial

from thinkdial.methods.draft import Draft
from thinkdial.methods.frame import write_reply
from thinkdial.methods.guided import guided
from thinkdial.methods.nothinking import nothinking
from thinkdial.pack.pack import Pack
from thinkdial.program import Program


def program_for(draft: Draft, get_pack: Callable[[], Pack]) -> Program:
    """`full`, `cut` and `off` are the bare frame; they differ in its limits and the prompt."""
    method = draft.options.chosen_method
    if draft.ended == "off":
        return write_reply(draft)
    if method == "nothinking":
        return nothinking(draft)
    if method == "guided" and draft.options.limit is not None:
        return write_reply(draft, partial(guided, pack=get_pack()))
    return write_reply(draft)

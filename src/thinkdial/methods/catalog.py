"""From a method's name to its program."""

from collections.abc import Callable
from functools import partial

from thinkdial.methods.auto import auto_reply
from thinkdial.methods.draft import Draft
from thinkdial.methods.early_exit import deer
from thinkdial.methods.frame import Thinker, leave_be, write_reply
from thinkdial.methods.guided import guided_reply
from thinkdial.methods.instant import dynasor_reply, instant
from thinkdial.methods.nothinking import nothinking
from thinkdial.methods.timing import within_seconds
from thinkdial.methods.turns import Turns
from thinkdial.pack.pack import Pack
from thinkdial.program import Program
from thinkdial.sampling import Sampling

NEED_NO_PACK: dict[str, Callable[[Draft, Thinker], Program]] = {
    "nothinking": nothinking,
    "instant": instant,
    "dynasor": dynasor_reply,
    "deer": partial(write_reply, think=deer),
}


def program_for(
    draft: Draft, get_pack: Callable[[], Pack], sampling: Sampling, has_states: bool
) -> Program:
    """`full`, `cut` and `off` are the bare frame; they differ in its limits and the prompt."""
    options = draft.options
    if draft.ended == "off":
        return write_reply(draft)
    write = NEED_NO_PACK.get(options.chosen_method, write_reply)
    if options.chosen_method == "auto":
        write = partial(auto_reply, pack=get_pack(), sampling=sampling, has_states=has_states)
    elif options.is_guided:
        write = partial(guided_reply, pack=get_pack())
    found = get_pack().steering if options.steers else None
    reply = write(draft, Turns(draft, found, has_states) if options.extends else leave_be)
    return within_seconds(draft, options.seconds, reply) if options.seconds else reply

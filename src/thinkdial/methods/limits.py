"""Splits a reply's tokens between thinking and answer."""

from dataclasses import dataclass

from thinkdial.chat.format import ThinkingFormat
from thinkdial.errors import NotEnoughMemoryError, OptionError
from thinkdial.options import AskOptions

DEFAULT_MAX_TOKENS = 16384
ANSWER_RESERVE = 2048


@dataclass(frozen=True)
class Limits:
    total: int
    """For the whole reply."""
    ceiling: int
    """For thinking; it always leaves room for an answer."""
    before_answer: int
    """For all that precedes the closer, probes and markup included."""
    answer: int

    @classmethod
    def plan(cls, options: AskOptions, form: ThinkingFormat, room: int, cache_room: int) -> Limits:
        """`room` is what the prompt leaves of the context, and `cache_room` of the cache."""
        markup = len(form.opener) + len(form.closer)
        reserve = options.max_answer_tokens or ANSWER_RESERVE
        if options.max_tokens is None:
            wanted = max(DEFAULT_MAX_TOKENS, (options.limit or 0) + markup + reserve)
            total = min(wanted, room, max(cache_room, 1))
        else:
            total = min(options.max_tokens, room)
        if total > cache_room:
            raise NotEnoughMemoryError(
                f"the prompt and a reply of {total:,} tokens need {total - cache_room:,} tokens "
                "more than the cache holds; lower max_tokens, free some memory or raise cache_gb"
            )
        before_answer = total - min(reserve, (total + 1) // 2) - len(form.closer)
        ceiling = max(before_answer - len(form.opener), 0)
        if options.limit is not None and not (options.soft and options.limit):
            ceiling = min(ceiling, options.limit)
        if options.min_thinking > ceiling:
            raise OptionError(
                f"min_thinking is {options.min_thinking:,}, and a reply of at most {total:,} "
                f"tokens has room for {ceiling:,} of thinking; raise max_tokens"
            )
        return cls(total, ceiling, before_answer, options.max_answer_tokens or total)

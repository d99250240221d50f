"""Answers with the result that the thinking ended on, where the model would derive it again."""

from thinkdial.chat.boxes import last_box
from thinkdial.chat.trace import Phase, Trace
from thinkdial.methods.draft import Draft
from thinkdial.methods.probing import FINAL_HEADING
from thinkdial.methods.wording import wants_result_alone
from thinkdial.program import Insert, Program

LONGEST_CONCLUSION_TOKENS = 160


def answers_shortly(draft: Draft) -> bool:
    """The paper's rule, and guidance at strength 0, leave the answer to the model."""
    options = draft.options
    may = options.answer_style == "auto" and options.rule == "landing" and options.strength != 0
    return options.answer_style == "short" or (may and wants_result_alone(draft.request))


def short_answer(draft: Draft) -> Program:
    form = draft.trace.form
    has_closed = draft.ended in ("natural", "early_exit") and draft.trace.phase is Phase.OUTSIDE
    if has_closed and not draft.options.is_shaped and (conclusion := _conclusion(draft.trace)):
        tokens = [*form.encode(f"\n\n{conclusion}"), min(form.end_ids)]
        if len(tokens) <= draft.answer_room:
            draft.short_answer = True
            yield Insert(tokens)


def _conclusion(trace: Trace) -> str:
    """What follows the thinking's final heading, if it holds a box."""
    thinking = trace.thinking_text(-LONGEST_CONCLUSION_TOKENS)
    _, heading, text = (part.strip() for part in thinking.rpartition(FINAL_HEADING))
    # A second paragraph means that the model went back to its work.
    if not (heading and (box := last_box(text))) or "\n\n" in text:
        return ""
    return f"The answer is {text}." if text == f"\\boxed{{{box}}}" else text

"""There is always an answer, and no marker leaks into it."""

from unittest.mock import patch

import pytest
from hypothesis import given
from hypothesis import strategies as st
from test_budget import RAMBLE

from thinkdial import InputError
from thinkdial.chat.text import TextFilter
from thinkdial.chat.trace import Trace
from thinkdial.methods.loops import is_looping
from thinkdial.options import AskOptions


@pytest.mark.parametrize("max_tokens", [1, 2, 3, 5, 8, 9, 128])
def test_room_is_kept_for_the_answer(model, script, max_tokens):
    script("<think>\n" + RAMBLE)
    reply = model.ask("Why?", max_tokens=max_tokens)
    assert reply.total_tokens <= max_tokens
    assert reply.answer
    assert "The answer is four.".startswith(reply.answer)
    assert reply.truncated == (max_tokens < 128)


def test_a_prompt_that_nearly_fills_the_context(model, script):
    script("<think>\n" + RAMBLE)
    used = len(model.driver.set_up("#", AskOptions()).prompt)
    reply = model.ask("#" * (4096 - used - 60))
    assert reply.answer == "The answer is four."
    assert 0 < reply.thinking_tokens < reply.total_tokens <= 61


@pytest.mark.parametrize("length", [5000, 10**7])
def test_a_prompt_beyond_the_context_is_refused(model, length):
    with pytest.raises(InputError, match="context is 4,096"):
        model.ask("#" * length)


@pytest.mark.parametrize(
    "question",
    ["", " \n", [], 7, [{"role": "user"}], [{"role": "assistant", "content": "Hi"}], "\ud800"],
)
def test_a_malformed_question_is_refused(model, question):
    with pytest.raises(InputError):
        model.ask(question)


def test_stop_strings_apply_to_the_answer_alone(model, script):
    script("<think>Question: what is two?</think>Two.\nQuestion: what is four?<|end|>")
    reply = model.ask("Why?", stop=["Question:"])
    assert (reply.thinking, reply.answer) == ("Question: what is two?", "Two.")
    assert not reply.truncated


@pytest.mark.parametrize(
    ("text", "after_close", "answer"),
    [
        ("<think>So it is four.<|end|>", "", "So it is four."),
        ("<think>\n<|end|>", "Four.<|end|>", "Four."),
        ("<think>Hm.</think><|end|>", "", "4"),
        ("<|end|>", "", "4"),
        ("<think>Hm.</think>\n\n\n\n\n\n\n\n\n\n\n\n", "", "4"),
    ],
)
def test_an_early_end_still_leaves_an_answer(model, script, text, after_close, answer):
    script(text, after_close=after_close)
    reply = model.ask("Why?", budget=50, method="cut")
    assert (reply.answer, reply.ended) == (answer, "natural")


def test_a_short_answer_stops_at_once(model, script):
    script("<think>Hm</think>4<|end|>", forever="more")
    reply = model.ask("Why?")
    assert (reply.answer, reply.answer_tokens, reply.truncated) == ("4", 4, False)


def test_a_repeated_sentence_is_closed_early(model, script):
    script("<think>", forever="Wait, I should check that again. ")
    *chunks, last = model.stream("Why?")
    reply = last.reply
    assert (reply.ended, reply.answer) == ("loop", "The answer is four.")
    assert reply.thinking_tokens < 400
    assert "again.\n\nI am out" in reply.thinking
    assert "".join(chunk.text for chunk in chunks) == reply.thinking + reply.answer


def test_a_table_of_similar_rows_is_left_alone(model, script):
    table = "".join(f"| {n} | even | the first number is even, so we add it |\n" for n in range(30))
    script(f"<think>{table}</think>Four.<|end|>")
    reply = model.ask("Why?")
    assert (reply.ended, reply.thinking) == ("natural", table.strip())


@given(st.lists(st.integers(0, 200_000), min_size=1, max_size=400))
def test_any_period_is_noticed(period):
    assert is_looping((period * 2048)[:2048])


def test_spill_after_a_forced_close_counts_and_shows_no_marker(model, script):
    script("<think>\n" + RAMBLE, after_close="So we add it.\n</think>\nFour.<|end|>")
    reply = model.ask("Why?", budget=30, method="cut")
    spill = model.driver.form.encode("<think></think>So we add it.\n</think>\nFour.<|end|>")
    assert reply.answer == "So we add it.\n\nFour."
    assert reply.total_tokens == reply.thinking_tokens + len(spill)


@pytest.mark.parametrize(
    "answer",
    [
        "Write <think> and then </think>.",
        "The closer is `</think>`.",
        '<tool_call>{"tags": [1, </think>, <think>]}</tool_call>',
    ],
)
def test_markers_that_the_answer_talks_about_stay_text(model, script, answer):
    script(f"<think>Hm.</think>{answer}<|end|>")
    assert model.ask("Why?").answer == answer


def test_a_tool_call_ends_the_thinking_and_is_never_interrupted(model, script):
    call = f'<tool_call>{{"text": "{RAMBLE[:300]}"}}</tool_call>'
    script(f"<think>Hm.{call}<|end|>")
    reply = model.ask("Why?", budget=10, method="cut")
    assert (reply.thinking, reply.answer, reply.ended) == ("Hm.", call, "natural")


@given(
    st.lists(st.text("ab \n", max_size=4)),
    st.lists(st.text("ab\n", min_size=1, max_size=3), max_size=1),
)
def test_filtering_in_pieces_equals_filtering_the_whole(pieces, stops):
    text = TextFilter(stops)
    shown = "".join(map(text.feed, pieces)) + text.flush()
    whole = "".join(pieces).lstrip()
    assert shown == (whole.partition(stops[0])[0] if stops else whole).rstrip()


@given(
    st.lists(st.sampled_from(["<think>", "</think>", "<tool_call>", "So", "\n", "é"])), st.data()
)
def test_a_rewound_trace_equals_one_built_from_its_tokens(model, words, data):
    form = model.driver.form
    tokens = form.encode("".join(words))
    length = data.draw(st.integers(0, len(tokens)))
    with patch("thinkdial.chat.trace.SAVE_EVERY", 2):
        rewound, fresh = Trace(form, False, tokens), Trace(form, False, tokens[:length])
    rewound.rewind(length)
    for trace in rewound, fresh:
        trace.extend(form.encode("</think>So"))
    assert (rewound.kinds, rewound.pieces) == (fresh.kinds, fresh.pieces)
    assert (rewound.phase, rewound.thinking_tokens) == (fresh.phase, fresh.thinking_tokens)
    assert dict(rewound.counts) == dict(fresh.counts)

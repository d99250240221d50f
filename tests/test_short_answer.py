"""When guided answers with its thinking's last line."""

import pytest
from test_guided import fixed_pack

from thinkdial.methods.wording import wants_result_alone

BOX = "What is 2 + 2? Put your final answer within \\boxed{}."
LINE, LONG = "The sum is \\boxed{4}.", "To add, count on from two. So four."


@pytest.fixture
def ask(model, script, monkeypatch):
    monkeypatch.setattr(model, "pack", fixed_pack(lambda token: 1))

    def run(question=BOX, ending=f"**Final Answer**\n{LINE}", **options):
        script(f"<think>So it is four.\n\n{ending}\n</think>{LONG}<|end|>")
        *chunks, done = model.stream(question, budget=400, **options)
        assert "".join(c.text for c in chunks if c.kind == "answer") == done.reply.answer
        return done.reply

    return run


@pytest.mark.parametrize(
    ("ending", "answer"),
    [
        (f"**Final Answer**\n{LINE}", LINE),
        ("**Final Answer**\n\\boxed{\\frac{8}{2}}", "The answer is \\boxed{\\frac{8}{2}}."),
        ("**Final Answer**\nFour.", LONG),
        ("**Final Answer**\n\\boxed{}", LONG),
        (f"**Final Answer**\n{LINE}\n\nWait, no.", LONG),
        (LINE, LONG),
    ],
)
def test_only_a_concluded_result_is_repeated(ask, ending, answer):
    reply = ask(ending=ending)
    assert (reply.answer, reply.short_answer, reply.truncated) == (answer, answer != LONG, False)


@pytest.mark.parametrize(
    ("question", "options", "answer"),
    [
        ("What is 2 + 2?", {}, LONG),
        ("What is 2 + 2?", {"answer_style": "short"}, LINE),
        (BOX, {"answer_style": "long"}, LONG),
        (BOX, {"system": "Always explain."}, LONG),
        (BOX, {"rule": "paper"}, LONG),
        (BOX, {"strength": 0}, LONG),
        (BOX, {"method": "cut"}, LONG),
        (BOX, {"stop": " is"}, "The sum"),
    ],
)
def test_the_request_and_the_options_decide(ask, question, options, answer):
    assert ask(question, **options).answer == answer


def test_the_repeated_line_is_counted_and_keeps_to_the_limit(ask, model):
    written = len(model.driver.form.encode(LINE))
    assert ask().answer_tokens > written
    tight = ask(max_answer_tokens=written - 1)
    assert (tight.short_answer, LONG.startswith(tight.answer)) == (False, True)


@pytest.mark.parametrize(
    "more",
    ["Show your work.", "Reason step by step.", "Answer in French.", "Use JSON.", "How do I?"],
)
def test_a_request_for_more_keeps_the_long_answer(more):
    assert wants_result_alone(f"Give your answer in meters. {BOX}")
    assert not wants_result_alone(f"{more} {BOX}")

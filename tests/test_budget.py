"""The ceiling holds, however the model behaves."""

import pytest
import scripted
import tiny
from hypothesis import given
from hypothesis import strategies as st

import thinkdial
from thinkdial import ModelError, OptionError
from thinkdial.methods.closing import HAND_OVER

METHODS = ["guided", "auto", "cut", "full", "off", "nothinking", "instant", "dynasor", "deer"]
RAMBLE = "".join(
    f"Considering number {n} once more. The first number is even, so we add it.\n\n"
    for n in range(60)
)
SHORT = "<think>\nLet me think about the sum.\n</think>\nThe answer is four.<|end|>"


def own_thinking(reply):
    return reply.thinking.removesuffix(HAND_OVER.strip())


@given(
    budget=st.integers(0, 120),
    method=st.sampled_from(METHODS),
    temperature=st.sampled_from([0, 1]),
    seed=st.integers(0, 99),
)
def test_a_random_model_keeps_the_budget_and_answers(thinker, budget, method, temperature, seed):
    options = {"budget": budget, "method": method, "temperature": temperature, "seed": seed}
    *chunks, last = thinker.stream("Why?", max_answer_tokens=6, **options)
    reply = last.reply
    assert reply.thinking_tokens <= budget
    assert reply.answer
    assert reply.total_tokens == reply.thinking_tokens + reply.answer_tokens + reply.probe_tokens
    assert "".join(chunk.text for chunk in chunks if chunk.kind == "thinking") == reply.thinking
    assert "".join(chunk.text for chunk in chunks if chunk.kind == "answer") == reply.answer
    assert thinker.ask_many(["How?", "Why?"], max_answer_tokens=6, **options)[1] == reply


@pytest.mark.parametrize("method", ["cut", "guided", "full"])
@pytest.mark.parametrize("budget", [1, 2, 7, 30, 61, 150])
def test_endless_thinking_is_closed_between_words(model, script, method, budget):
    script("<think>\n" + RAMBLE)
    reply = model.ask("Why?", budget=budget, method=method)
    assert (reply.ended, reply.answer) == ("forced", "The answer is four.")
    assert budget - 45 <= reply.thinking_tokens <= budget
    words = own_thinking(reply).split()
    assert words == RAMBLE.split()[: len(words)]


@pytest.mark.parametrize("budget", range(200, 230, 4))
def test_a_near_sentence_end_is_preferred(model, script, budget):
    script("<think>\n" + RAMBLE)
    reply = model.ask("Why?", budget=budget, method="cut")
    assert reply.thinking.endswith(".\n\n" + HAND_OVER.strip())


@pytest.mark.parametrize("budget", range(1, 14))
def test_a_character_of_several_tokens_is_never_split(model, script, budget):
    script("<think>" + "数学🙂" * 20)
    thinking = model.ask("Why?", budget=budget, method="cut").thinking
    assert ("数学🙂" * 20).startswith(thinking)
    assert len(thinking.encode()) > budget - 4


def test_cut_leaves_thinking_alone_if_it_fits_exactly(model, script):
    script(f"<think>\n{RAMBLE[:400]}</think>\nFour.<|end|>")
    free = model.ask("Why?")
    fits = model.ask("Why?", method="cut", budget=free.thinking_tokens)
    assert (fits.thinking, fits.answer, fits.ended) == (free.thinking, "Four.", "natural")
    assert fits.total_tokens == free.total_tokens
    assert model.ask("Why?", method="cut", budget=free.thinking_tokens - 1).ended == "forced"


def test_cut_is_a_prefix_of_full_under_one_seed(thinker):
    replies = [thinker.ask("Why?", seed=s, max_tokens=400) for s in range(12)]
    full = max(replies, key=lambda reply: reply.thinking_tokens)
    cut = thinker.ask("Why?", seed=full.seed, method="cut", budget=40, max_answer_tokens=2)
    assert cut.ended == "forced"
    assert len(own_thinking(cut)) > 10
    assert full.thinking.startswith(own_thinking(cut).rstrip())


def test_the_budget_covers_a_second_block(model, script):
    script(f"<think>{RAMBLE[:100]}</think>\n<think>{RAMBLE}", after_close="")
    reply = model.ask("Why?", budget=90, method="cut")
    assert reply.thinking.count("number 0") == 2
    assert reply.ended == "forced"
    assert reply.thinking_tokens <= 90
    assert reply.answer


def test_a_model_that_only_opens_blocks_still_answers(model, script):
    script("", forever="<think></think>", after_close="")
    assert model.ask("Why?", budget=50, method="cut").answer


@pytest.mark.parametrize("options", [{"budget": 0}, {"method": "off"}, {"budget": 0, "soft": True}])
def test_zero_uses_the_off_switch_or_an_empty_block(model, thinker, options):
    for loaded, tail in (model, "<think>\n\n</think>\n"), (thinker, "<think>\n\n</think>\n"):
        reply = loaded.ask("Why?", max_tokens=8, **options)
        assert (reply.ended, reply.thinking_tokens, reply.thinking) == ("off", 0, "")
        setup = loaded.driver.set_up("Why?", thinkdial.options.AskOptions(**options))
        assert loaded.driver.form.decode(setup.prompt).endswith("assistant\n" + tail)


def test_nothinking_prefills_its_sentence(model, thinker):
    for loaded in model, thinker:
        reply = loaded.ask("Why?", method="nothinking", max_answer_tokens=4)
        assert (reply.thinking, reply.ended) == ("Okay, I think I have finished thinking.", "off")


def test_minus_one_sets_no_limit_but_max_tokens(model, script):
    script("<think>\n" + RAMBLE)
    reply = model.ask("Why?", budget=-1, max_tokens=600)
    assert reply.method == "full"
    assert 250 < reply.thinking_tokens < reply.total_tokens <= 600


def test_only_soft_lifts_the_ceiling_and_max_tokens_still_holds(model, script):
    script("<think>\n" + RAMBLE)
    reply = model.ask("Why?", budget=20, soft=True, strength=0.1, max_tokens=400)
    assert 20 < reply.thinking_tokens < reply.total_tokens <= 400
    assert reply.answer == "The answer is four."


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ({"budget": -2}, "budget"),
        ({"budget": True}, "budget"),
        ({"budget": 1.5}, "budget"),
        ({"budgt": 5}, "did you mean budget"),
        ({"method": "cut"}, "needs a budget"),
        ({"method": "cut", "budget": 5, "soft": True}, "soft"),
        ({"max_tokens": 0}, "max_tokens"),
        ({"temperature": float("nan")}, "temperature"),
        ({"stop": [""]}, "stop"),
    ],
)
def test_a_bad_option_is_refused_by_name(model, options, named):
    with pytest.raises(OptionError, match=named):
        model.stream("Why?", **options)


def test_markers_in_the_prompt_do_not_set_the_state(model, script):
    script(SHORT)
    chat = [
        {"role": "user", "content": "Hello <think>"},
        {"role": "assistant", "content": "<think>old</think> Hi"},
        {"role": "user", "content": "What is </think>"},
    ]
    reply = model.ask(chat, budget=50, method="cut", system="Always <think>")
    assert (reply.thinking, reply.answer) == ("Let me think about the sum.", "The answer is four.")


def test_an_opener_from_the_template_is_enforced_alike(model, thinker, script):
    script("<think>" + RAMBLE)
    by_model = model.ask("Why?", budget=100, method="cut")
    script(RAMBLE)
    by_template = thinker.ask("Why?", budget=100, method="cut")
    assert by_model.thinking == by_template.thinking
    assert by_model.thinking_tokens == by_template.thinking_tokens > 50


def test_unknown_markers_must_be_named(tmp_path, monkeypatch):
    tiny.make_model(tmp_path, markers=[], template=tiny.TURNS + "<|turn|>assistant\n")
    with pytest.raises(ModelError, match="--markers"):
        thinkdial.load(tmp_path)

    model = thinkdial.load(tmp_path, markers=("<think>", "</think>"), precision="fp32")
    assert len(model.driver.form.closer) > 1
    scripted.script(monkeypatch, model, SHORT)
    free = model.ask("Why?")
    assert (free.thinking, free.answer) == ("Let me think about the sum.", "The answer is four.")
    assert model.ask("Why?", method="cut", budget=free.thinking_tokens).ended == "natural"
    cut = model.ask("Why?", method="cut", budget=4)
    assert (cut.ended, cut.thinking, cut.answer) == ("forced", "Let me", "The answer is four.")

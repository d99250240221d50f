"""Added turns: their place in the budget, their steering, and their records."""

import json
from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from test_budget import METHODS, RAMBLE
from transformers import AutoModelForCausalLM

from thinkdial import OptionError, PackError
from thinkdial.evals.settings import settings_for
from thinkdial.methods import steering
from thinkdial.methods.closing import HAND_OVER
from thinkdial.methods.loops import repeats
from thinkdial.options import AskOptions, EvalOptions
from thinkdial.pack.features import Feature
from thinkdial.program import Generate
from thinkdial.report.results import Setting

FIRST = "<think>\nSo it is four.\n\n"
SMALL = {"seed": 0, "budget": 200, "method": "cut", "max_answer_tokens": 3}


def written(model, program):
    setup = model.driver.set_up("Why?", AskOptions(temperature=0))
    ((_, error),) = model.driver.run([(None, setup.job(program(setup.draft.trace)))])
    assert error is None
    return setup.prompt, setup.draft.trace


@settings(max_examples=25)
@given(
    budget=st.integers(0, 260),
    method=st.sampled_from(METHODS),
    extend=st.integers(1, 3),
    strategy=st.sampled_from(["routed", "random", "wait", "count"]),
    kind=st.sampled_from(["gated", "constant"]),
    seed=st.integers(0, 99),
)
def test_turns_keep_the_budget_alone_and_batched(
    steered, budget, method, extend, strategy, kind, seed
):
    options = {"budget": budget, "method": method, "extend": extend, "strategy": strategy}
    options |= {"steering": kind, "seed": seed, "max_answer_tokens": 4}
    *chunks, last = steered.stream("Why?", **options)
    reply = last.reply
    assert reply.thinking_tokens <= budget
    assert reply.answer
    assert "".join(chunk.text for chunk in chunks if chunk.kind == "thinking") == reply.thinking
    assert all(turn["text"] in reply.thinking for turn in reply.turns)
    assert len(reply.turns) <= extend
    assert steered.ask_many(["How?", "Why?"], **options)[1] == reply


@pytest.mark.parametrize("ending", ["</think>Four.<|end|>", "<|end|>"])
def test_a_turn_drops_the_ending_and_goes_on_from_wait(model, script, monkeypatch, ending):
    script(FIRST + ending)
    open_turn = steering.open_turn

    def then_check(trace):
        script(f"{FIRST}Wait, it is five.\n</think>Five.<|end|>")
        return open_turn(trace)

    monkeypatch.setattr(steering, "open_turn", then_check)
    reply = model.ask("Why?", strategy="wait")
    assert reply.thinking == "So it is four.\n\nWait, it is five."
    assert reply.turns == [{"strategy": "wait", "feature": None, "text": "Wait, it is five."}]
    assert (reply.answer, reply.ended) == ("Five.", "natural")


def test_endless_thinking_leaves_room_for_its_turns_and_hands_over_once(model, script):
    script("<think>\n" + RAMBLE, after_close=RAMBLE)
    reply = model.ask("Why?", **SMALL | {"budget": 600}, extend=2, strategy="wait")
    assert [len(turn["text"]) > 100 for turn in reply.turns] == [True, True]
    assert reply.thinking.count(HAND_OVER.strip()) == 1
    assert reply.thinking.endswith(HAND_OVER.strip())


def test_a_turn_with_no_budget_left_is_skipped(steered):
    reply = steered.ask("Why?", **SMALL | {"budget": 10}, extend=2)
    assert (reply.turns, bool(reply.answer)) == ([], True)


def test_a_minimum_length_adds_turns_until_it_is_met(model, script):
    script(f"{FIRST}</think>Four.<|end|>", after_close="</think>Four.<|end|>")
    reply = model.ask("Why?", min_thinking=40, strategy="wait", max_answer_tokens=4)
    assert reply.thinking_tokens >= 40
    assert reply.turns


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ({"min_thinking": 50, "budget": 40}, "min_thinking.*budget"),
        ({"min_thinking": 50, "max_tokens": 60}, "min_thinking.*max_tokens"),
        ({"strategy": "cuont"}, "cuont.*routed.*count"),
        ({"extend": 1, "steering": "keywords"}, "named strategy"),
    ],
)
def test_impossible_turns_are_refused_by_name(steered, options, named):
    with pytest.raises(OptionError, match=named):
        steered.ask("Why?", **options)


def test_steering_needs_features_and_says_how_to_get_them(model):
    with pytest.raises(PackError, match=r"--stage steering.*wait"):
        model.ask("Why?", extend=1)


def test_strength_zero_after_strength_one_is_unsteered(steered):
    options = SMALL | {"strategy": "count", "steering": "constant"}
    strong, none = (steered.ask("Why?", steer_strength=s, **options) for s in (8, 0))
    plain = steered.ask("Why?", strategy="wait", **SMALL)
    assert none.thinking == plain.thinking != strong.thinking
    assert strong.turns[0]["strategy"] == "count"


def test_steering_equals_adding_the_vector_after_the_last_layer(steered, opening_folder):
    feature = steered.pack.steering.features[0]
    reference = AutoModelForCausalLM.from_pretrained(opening_folder)
    direction = torch.from_numpy(feature.direction)
    prompt, trace = written(steered, lambda _: (yield Generate(12, steer=feature.steer(0.5))))
    tokens = torch.tensor([prompt + trace.tokens])
    with torch.no_grad():
        residuals = []
        reference.model.layers[-1].register_forward_hook(
            lambda _m, _i, out: (
                residuals.append(out) or out + 0.5 * out.norm(dim=-1, keepdim=True) * direction
            )
        )
        expected = reference(tokens).logits[0]
        plain = reference.lm_head(reference.model.norm(residuals[0]))[0]
    assert expected[len(prompt) - 1 : -1].argmax(1).tolist() == trace.tokens
    assert plain[len(prompt) - 1 : -1].argmax(1).tolist() != trace.tokens
    steerer = steered.driver.plan.engine._steerer
    last = plain[-1].numpy(), residuals[0][0, -1].numpy()
    _, found = steerer.apply(feature.steer(0.5), *last)
    assert np.allclose(found, expected[-1], atol=1e-4)


def test_the_stored_lifts_are_the_steering_without_weights(steered):
    feature = steered.pack.steering.features[0]
    lens = steered.driver.plan.engine._steerer._lens(feature.steer(1))
    assert np.allclose(feature.lifts, 8 * (lens - lens.mean())[feature.tokens], atol=1e-3)


def test_gated_steering_keeps_to_likely_tokens_and_rests_by_sentence_then_by_line(model, script):
    line = "Let me.Let me.Let me.\n"
    script("<think>," + line * 4)
    runner_up, first = (model.driver.form.encode(text)[0] for text in ("4", line))
    push = Feature("four", None, None, np.array([runner_up, first]), np.ones(2, np.float32))
    gates = []

    def program(trace, kind, feature):
        yield Generate(1)
        count = 1 + 3 * len(model.driver.form.encode(line))
        for instruction in steering.steer(trace, feature, kind, 99, count):
            if instruction.steer:
                gates.append(("".join(trace.pieces).count("."), instruction.steer.within))
            yield instruction

    _, trace = written(model, lambda trace: program(trace, "gated", push))
    assert "".join(trace.pieces) == "," + line * 3
    assert gates == [(0, 10), (1, 10), (2, 10), (3, 10), (6, 7)]
    alone = replace(push, tokens=push.tokens[:1], lifts=push.lifts[:1], _steers={})
    _, trace = written(model, lambda trace: program(trace, "constant", alone))
    assert set("".join(trace.pieces)) == {"4"}


def test_a_push_that_brings_a_sentence_back_gives_way_to_a_ban(model, script):
    sentence = model.driver.form.encode("Let me think.")
    script("<think>," + "Let me think." * 9)
    push = Feature("let", None, None, np.array(sentence[:1]), np.ones(1, np.float32))

    def program(trace):
        yield Generate(1)
        yield from steering.steer(trace, push, "gated", 1, 5 * len(sentence))

    _, trace = written(model, program)
    assert trace.tokens.count(sentence[0]) == 2


@pytest.mark.parametrize(
    ("text", "is_loop"),
    [
        ("Wait, maybe maybe maybe maybe it is.", True),
        ("So let me, let me, let me, let me, see", True),
        ("The problem says that it is even. Hmm, so what then? " * 5, True),
        ("答案是零所以问题已经解决了。\n\n" * 3, True),
        ("\\frac{1}{2} \\cdot \\frac{1}{2}\n" * 4, False),
        ("That is 2*2*2*2*2*2*2*2 = 2 \\times 2 \\times 2 \\times 2 \\times 2 \\times 8.", False),
        ("It is 2 times 2 times 2 times 2 times 2 times 2.", False),
        ("".join(f"If n = {n}, we get {n * n}, not prime.\n" for n in range(12)), False),
    ],
)
def test_repetition_is_told_from_arithmetic(text, is_loop):
    assert repeats(text) == is_loop


def test_eval_sweeps_turns_and_tests_steering(
    cli, folder, steering_pack, encoder, script, tmp_path
):
    script("<think>\n" + RAMBLE, after_close=RAMBLE)
    (tmp_path / "sums.csv").write_text("question,answer\nWhat is 2 + 2?,4\nAnd 3 + 1?,4\n")
    flags = "--method full --cap 100 --extend 1 --extend 2 --strategy routed --strategy wait"
    flags += " --turn-tokens 64 --max-answer-tokens 3 --precision fp32 --no-text"
    flags += " --steering-test gated --steering-test keywords"
    command = "eval", tmp_path / "sums.csv", "--out", tmp_path, "--judge-model", encoder
    command += (*flags.split(),)
    for _ in range(2):
        assert cli(*command, "--model", folder, "--pack", steering_pack)[0] == 0
    lines = [line for path in tmp_path.glob("*.jsonl") for line in path.read_text().splitlines()]
    records = [json.loads(line) for line in lines]
    assert sorted(len(r["turns"]) for r in records if "turns" in r) == [0] * 2 + [1] * 4 + [2] * 4
    tests = [r for r in records if "success" in r]
    assert len({(r["id"], json.dumps(r["options"])) for r in tests}) == len(tests) >= 4
    assert not any("Wait" in line for line in lines)
    assert cli("report", tmp_path)[0] == 0
    page = (tmp_path / "report.html").read_text()
    for text in "Accuracy by turn", "full extend=2 strategy=routed", "count, keywords", "BLEU-4":
        assert text in page


@given(budget=st.integers(1, 5000), turns=st.integers(1, 6))
def test_evaluated_turns_come_on_top_of_the_budget_and_are_reported_under_it(budget, turns):
    plain, extended = settings_for(EvalOptions(method="cut", budget=[budget], extend=[turns]), {})
    kept = turns * extended.turn_share(extended.budget)
    assert extended.budget - kept == plain.budget == budget
    reported = Setting(extended.model_dump(exclude_defaults=True))
    assert (reported.budget, reported.ceiling) == (budget, extended.budget)

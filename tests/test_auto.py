"""auto and budgets in seconds, with a pack whose predictions are known."""

import itertools
import json
import shutil
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st
from test_budget import RAMBLE
from test_guided import fixed_pack

from thinkdial.methods import timing
from thinkdial.methods.landing import OPENING
from thinkdial.methods.probing import FINAL_HEADING
from thinkdial.methods.wording import has_one_result
from thinkdial.options import ServeOptions
from thinkdial.pack.calibration import Level, best_budget
from thinkdial.pack.pack import Pack
from thinkdial.server.schema import ChatRequest
from thinkdial.server.translate import options_of

BOXED = "What is 1 + 2? Put your final answer within \\boxed{}."
WORK = "<think>\n" + "".join(f"The first number is {n}0, so we get 3.\n\n" for n in range(12))
LEVELS = [Level(63, 70, 500), Level(512, 78, 750), Level(2048, 84, 1400), Level(4096, 85, 2400)]


@pytest.fixture
def expects(model, monkeypatch):
    def expects(length, ready, levels=()):
        pack = fixed_pack(lambda token: length, ready)
        monkeypatch.setattr(
            model, "pack", SimpleNamespace(**vars(pack), levels=levels, features=None)
        )

    return expects


def decided(reply):
    return [decision["what"] for decision in reply.decisions]


def test_a_settled_answer_ends_the_thinking_and_is_the_answer(model, script, expects, probes_say):
    expects(300, ready=0.99)
    script(WORK)
    made = probes_say("{7}", "{3}")
    first = model.ask(BOXED, method="auto")
    assert (decided(first), first.ended) == (["plan", "go on", "exit"], "early_exit")
    assert first.decisions[1]["why"] == "no answer is stated yet"
    assert first.probe_tokens > sum(len(probe.tokens) for _, probe in made)

    until = first.thinking.partition(FINAL_HEADING.strip())[0]
    script(f"<think>\n{until}{FINAL_HEADING}It is \\boxed{{3}}.\n\n{RAMBLE}")
    probes_say("{7}", "{3}")
    reply = model.ask(BOXED, method="auto")
    assert (reply.answer, reply.short_answer) == ("It is \\boxed{3}.", True)
    assert reply.thinking.endswith(reply.answer)


@pytest.mark.parametrize(
    ("ready", "logprob", "options", "is_probed"),
    [(0.99, -1.0, {}, True), (0.7, 0.0, {}, False), (0.99, 0.0, {"without": "exit"}, False)],
)
def test_thinking_goes_on_unless_readiness_and_the_probe_agree(
    model, script, expects, probes_say, ready, logprob, options, is_probed
):
    expects(300, ready)
    script(WORK + "</think>Three.<|end|>")
    made = probes_say("{3}", logprob=logprob)
    reply = model.ask(BOXED, method="auto", **options)
    assert (reply.ended, reply.answer, bool(made)) == ("natural", "Three.", is_probed)


def test_a_long_result_settles_and_dear_probes_are_rare(model, script, expects, probes_say):
    expects(300, ready=0.99)
    script(WORK + "</think>Three.<|end|>")
    probes_say("{" + "3 & " * 12 + "3}")
    assert model.ask(BOXED, method="auto").ended == "early_exit"

    script(WORK + "".join(f"Then {n} is next.\n\n" for n in range(80)) + "</think>Three.<|end|>")
    made = probes_say("{" + "3 & " * 99)
    reply = model.ask(BOXED, method="auto")
    assert len(made) > 1
    assert reply.probe_tokens * (1 - 1 / len(made)) <= reply.thinking_tokens / 5


@pytest.mark.parametrize(
    ("question", "probed", "exits"),
    [(BOXED, "{yes}", True), ("How long is 1 km?", "{far}", False), ("Find 1 + 2.", "{3}", True)],
)
def test_words_settle_only_a_question_that_asks_for_a_box(
    model, script, expects, probes_say, question, probed, exits
):
    expects(300, ready=0.99)
    script(WORK + "</think>Three.<|end|>")
    made = probes_say(probed)
    assert ("exit" in decided(model.ask(question, method="auto"))) == exits
    assert made


@pytest.mark.parametrize(
    ("question", "options"),
    [("Write an essay of 500 words on rivers.", {}), (BOXED, {"json_schema": {"type": "integer"}})],
)
def test_a_question_with_no_one_result_is_left_as_it_is(
    model, script, expects, probes_say, question, options
):
    expects(10, ready=0.99)
    script(WORK + "</think>3<|end|>")
    made = probes_say("{3}")
    reply, full = (model.ask(question, method=m, thrift=999, **options) for m in ("auto", "full"))
    assert (reply.thinking, reply.answer) == (full.thinking, full.answer)
    assert (decided(reply), made) == (["leave"], [])


@pytest.mark.parametrize(
    ("question", "expected"),
    [
        ("How many primes lie below 100? Show your work.", True),
        ("Is the claim true? Put the answer in \\boxed{}.", True),
        ("What is love?", False),
        ("A coat was 80 euros and is 15% off. What is its new price?", True),
        ("What's a good 20-minute workout?", False),
        ("Write a function to find the 10 largest files.", False),
        ("Find the bug:\n```\nx = 1\n```", False),
        ("What is the best way to spend 3 days in Rome?", False),
    ],
)
def test_which_questions_have_one_result(question, expected):
    assert has_one_result(question) == expected


@pytest.mark.parametrize(
    ("question", "length", "options", "skips"),
    [
        ("What is 1 + 2?", 40, {}, True),
        ("What is 1 + 2?", 40, {"without": "skip"}, False),
        ("What is 1 + 2?", 400, {}, False),
        (BOXED, 40, {}, False),
        (BOXED, 400, {"budget": 50}, True),
    ],
)
def test_thinking_is_skipped_where_it_does_not_pay(
    model, script, expects, question, length, options, skips
):
    expects(length, ready=0.3)
    script("<think>\nSo 3.</think>Three.<|end|>")
    reply = model.ask(question, method="auto", **options)
    assert (reply.ended == "off", not reply.thinking, decided(reply) == ["skip"]) == (skips,) * 3
    assert reply.answer


@pytest.mark.parametrize(("length", "brisk"), [(1000, False), (5000, True)])
def test_only_thinking_that_would_pass_the_ceiling_is_hurried(
    model, script, expects, length, brisk
):
    expects(length, ready=0.3)
    script("<think>" + f"\n{OPENING}" * brisk + WORK + "</think>Three.<|end|>")
    reply = model.ask(BOXED, method="auto")
    assert (reply.brisk, reply.ended) == (brisk, "natural")


@pytest.mark.parametrize(
    ("ready", "budget", "last", "turns"),
    [
        (0.1, -1, "", 1),
        (0.4, -1, "", 0),
        (0.1, 400, "", 0),
        (0.1, -1, "One and two make 3. " * 12, 0),
    ],
)
def test_doubt_at_the_end_gets_a_turn_if_there_is_room(
    model, script, expects, ready, budget, last, turns
):
    expects(200, ready)
    script(WORK + last + "</think>Three.<|end|>", after_close=", no.</think>Four.<|end|>")
    reply = model.ask(BOXED, method="auto", budget=budget, max_tokens=2000)
    assert (len(reply.turns), decided(reply).count("add a turn")) == (turns, turns)


def test_the_default_is_the_setting_that_the_results_measure(model, script, expects):
    expects(5000, ready=0.3)
    replies = []
    for options in {"method": "auto"}, {"thrift": 0, "budget": 2048}:
        script(WORK)
        replies.append(model.ask(BOXED, seed=0, max_answer_tokens=64, **options))
    default, measured = replies
    assert default.decisions[0]["why"].endswith("and may take 2,048")
    assert (default.thinking, default.decisions) == (measured.thinking, measured.decisions)


def test_thrift_sets_the_ceiling_by_the_calibration(model, script, expects):
    expects(300, ready=0.3, levels=LEVELS)
    script("<think>\n" + RAMBLE)
    reply = model.ask(BOXED, thrift=12)
    assert (reply.ended, reply.budget) == ("forced", None)
    assert 450 < reply.thinking_tokens <= 512
    assert [best_budget(LEVELS, thrift, 9000) for thrift in (40, 12, 3, 0.5)] == [
        63,
        512,
        2048,
        9000,
    ]


@given(
    thrifts=st.lists(st.floats(0, 100), min_size=2, max_size=2).map(sorted),
    most=st.integers(0, 9000),
    levels=st.sampled_from([LEVELS, ()]),
)
def test_more_thrift_never_spends_more(thrifts, most, levels):
    generous, thrifty = (best_budget(levels, thrift, most) for thrift in thrifts)
    assert thrifty <= generous <= most


@pytest.mark.parametrize(
    ("fields", "budget", "thrift"),
    [
        ({"reasoning_effort": "low"}, -1, 12),
        ({"reasoning_effort": "low", "thinking_budget": 99, "thrift": 5}, 99, 5),
        ({"reasoning_effort": "none"}, 0, None),
        ({"reasoning_effort": "low", "method": "cut"}, 512, None),
    ],
)
def test_effort_words_set_the_thrift(fields, budget, thrift):
    request = ChatRequest.parse({"messages": [{"role": "user", "content": "Why?"}], **fields})
    options = options_of(request, {"method": "auto"}, ServeOptions())
    assert (options.budget, options.thrift) == (budget, thrift)


@pytest.mark.parametrize(
    ("options", "budget"),
    [({"seconds": 12}, 80), ({"seconds": 12, "budget": 50}, 50), ({"seconds": 1}, 0)],
)
@pytest.mark.parametrize("method", [None, "cut"])
def test_seconds_become_tokens(model, script, probes_say, monkeypatch, options, budget, method):
    monkeypatch.setattr(timing, "perf_counter", itertools.count().__next__)
    script("<think>\n" + RAMBLE)
    probes_say("4" * timing.TIMED_TOKENS)
    reply = model.ask("Why?", method=method, max_answer_tokens=9, **options)
    assert (reply.method, reply.budget, reply.probe_tokens) == (method or "guided", budget, 8)
    assert budget - 45 <= reply.thinking_tokens <= budget
    assert reply.answer


def test_calibration_uses_unseen_problems_once(cli, opening_folder, pack, traces_file, tmp_path):
    out, store = shutil.copytree(pack, tmp_path / "pack"), tmp_path / "store"
    shutil.copytree(f"{pack}.store", store)
    (fresh := tmp_path / "fresh.csv").write_text(
        "question,answer\nWhat is 1 + 2?,3\nWhat is 9 - 2?,7\n" + "#" * 9000 + ",1\n"
    )
    flags = "--stage calibrate --precision fp32 --thinking-cap 128 --answer-cap 4"
    command = "fit", "--out", out, "--store", store, "--model", opening_folder, *flags.split()
    code, _, error = cli(*command, "--data", traces_file)
    assert (code, "not in the store" in error) == (2, True)
    for _ in range(2):
        assert cli(*command, "--data", traces_file, "--data", fresh)[0] == 0
    (records,) = (store / "calibration").glob("*.jsonl")
    spent = [json.loads(line)["total_tokens"] for line in records.read_text().splitlines()]
    loaded = Pack.load(out)
    assert [level.budget for level in loaded.levels] == [63, 64, 128]
    assert (len(spent), sum(spent)) == (6, 2 * sum(level.tokens for level in loaded.levels))
    assert loaded.digest == Pack.load(pack).digest

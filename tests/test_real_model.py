"""SmolLM3-3B with the shipped pack. Run with: scripts/test -m real_model"""

import pytest

import thinkdial
from thinkdial.judge.judge import Judge
from thinkdial.options import JudgeOptions
from thinkdial.pack.finding import SHIPPED
from thinkdial.strategies import BUILT_IN, read_strategies

pytestmark = pytest.mark.real_model

EASY = "A box holds 12 eggs. How many eggs are in 7 boxes?"
HARD = "For how many pairs of integers 1 <= a, b <= 100 is a^2 + b^3 divisible by 7?"


@pytest.fixture(scope="module")
def model():
    return thinkdial.load()


def test_the_main_job(model):
    *chunks, last = model.stream(EASY, budget=96, temperature=0, max_answer_tokens=200)
    reply = last.reply
    assert reply.method == "guided"
    assert 0 < reply.thinking_tokens <= 96
    assert "84" in reply.answer
    assert "think>" not in reply.answer
    assert "".join(chunk.text for chunk in chunks) == reply.thinking + reply.answer


def test_a_harder_question_gets_a_longer_estimate(model):
    assert 100 < model.estimate(EASY).median < model.estimate(HARD).median / 2


def test_a_turn_is_routed_to_a_shipped_feature(model):
    reply = model.ask(EASY, budget=64, extend=1, seed=0, max_answer_tokens=1)
    (turn,) = reply.turns
    assert turn["feature"] in [feature.index for feature in model.pack.steering.features]
    assert turn["text"].startswith("Wait")


def test_shipped_packs_are_small():
    assert 0 < sum(path.stat().st_size for path in SHIPPED.glob("*/*")) < 15 * 10**6


@pytest.mark.slow
@pytest.mark.parametrize("precision", ["auto", "bf16"])
def test_thinking_lands_by_itself(precision):
    model = thinkdial.load(precision=precision)
    reply = model.ask(EASY, budget=300, temperature=0, date="2026-01-15", max_answer_tokens=8)
    assert reply.ended == "natural"
    assert "84" in reply.thinking[-80:]


def test_the_default_judge_knows_each_strategy_in_sentences_that_it_has_not_seen():
    said = {
        "understand": "The question asks how many coins are left.",
        "plan": "Let me work out the cost of one ticket.",
        "backtrack": "Oops, I made an error when I added those earlier.",
        "verify": "Another way is to count them row by row.",
        "hypothesize": "Suppose the bus is late.",
    }
    text = "\n".join([*said.values(), "So 6 times 9 is 54."])
    judge = Judge(read_strategies(BUILT_IN), JudgeOptions(), driver=None)
    assert judge.matches([(name, text) for name in said]) == [[one] for one in said.values()]

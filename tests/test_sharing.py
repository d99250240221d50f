"""Methods that share their tokens give the replies that they give alone, for less work."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from test_budget import METHODS, RAMBLE
from test_engine import count_rows, pages_in_use

import thinkdial
from thinkdial.options import AskOptions
from thinkdial.program import Generate
from thinkdial.sharing import run_sharing


@settings(max_examples=20)
@given(
    arms=st.lists(st.tuples(st.sampled_from(METHODS), st.integers(1, 150)), min_size=2, max_size=5),
    seed=st.integers(0, 99),
)
def test_shared_replies_equal_solo_ones(thinker, arms, seed):
    each = [{"method": m, "budget": b, "seed": seed, "max_answer_tokens": 40} for m, b in arms]
    shared = dict(thinker.as_completed((n, "Why?", AskOptions(**o)) for n, o in enumerate(each)))
    assert shared == {n: thinker.ask("Why?", **options) for n, options in enumerate(each)}
    assert pages_in_use(thinker) == 0


@pytest.mark.parametrize("batch_size", [1, 64])
def test_a_shared_prefix_is_generated_once(folder, script, monkeypatch, batch_size):
    model = thinkdial.load(folder, precision="fp32", batch_size=batch_size)
    script("<think>" + RAMBLE)
    rows = count_rows(monkeypatch, model)
    requests = [(b, "Why?", AskOptions(method="cut", budget=b, seed=0)) for b in (400, 500, 600)]
    replies = dict(model.as_completed(requests))
    assert sum(reply.total_tokens for reply in replies.values()) > 1400
    assert 600 < sum(rows) < 900


def test_one_failing_method_spares_the_others(model):
    def program(fails):
        yield Generate(3, banned=model.driver.form.end_ids)
        if fails:
            raise RuntimeError("broken method")
        yield Generate(3, banned=model.driver.form.end_ids)

    jobs = [model.driver.set_up("Why?", AskOptions(seed=0)).job(program(f)) for f in (True, False)]
    errors = dict(run_sharing(model.driver, enumerate(jobs)))
    assert (str(errors[0]), errors[1], len(jobs[1].trace)) == ("broken method", None, 6)

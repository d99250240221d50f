"""dynasor, deer and instant, on a model whose thinking and probed answers are scripted."""

from test_budget import RAMBLE
from test_engine import run_programs

from thinkdial.program import Generate, Insert, Probe

CHECKS = "".join(f"So the answer is {n}.\n\nWait, I should check that again. " for n in range(14))


def test_dynasor_stops_on_three_equal_and_unhesitating_answers(model, script, probes_say):
    script("<think>" + RAMBLE)
    made = probes_say("{3}", "{4}", "{4}", "{4} Wait", "{4}", "{ 4 }", "{4}", "{5}")
    reply = model.ask("Why?", method="dynasor")
    assert [position for position, _ in made] == [1 + 64 * n for n in range(1, 8)]
    assert (reply.ended, reply.answer) == ("early_exit", "**Final Answer**\n\\boxed{4}")
    assert not reply.truncated
    assert reply.probe_tokens > sum(len(probe.tokens) for _, probe in made)
    assert reply.total_tokens == reply.thinking_tokens + reply.answer_tokens + reply.probe_tokens


def test_dynasor_that_never_agrees_is_cut(model, script, probes_say):
    script("<think>" + RAMBLE)
    probes_say("no box")
    reply, cut = (model.ask("Why?", method=method, budget=300) for method in ("dynasor", "cut"))
    assert (reply.ended, reply.thinking, reply.answer) == ("forced", cut.thinking, cut.answer)


def test_deer_stops_before_a_wait_that_is_never_shown(model, script, probes_say):
    script("<think>" + CHECKS)
    made = probes_say("unfinished {", "{4}")
    *chunks, last = model.stream("Why?", method="deer")
    assert [probe.back for _, probe in made] == [1, 1]
    assert last.reply.thinking == CHECKS[: CHECKS.index("1.") + 2]
    assert "".join(c.text for c in chunks if c.kind == "thinking") == last.reply.thinking
    assert (last.reply.ended, last.reply.answer) == ("early_exit", "The answer is four.")


def test_deer_gives_up_after_ten_unsure_probes(model, script, probes_say):
    script(f"<think>{CHECKS}</think>Four.<|end|>")
    made = probes_say("{4}", logprob=-0.06)
    reply = model.ask("Why?", method="deer")
    assert (len(made), reply.ended, reply.thinking) == (10, "natural", CHECKS.strip())


def test_a_probe_can_leave_out_the_last_token(model):
    cue, found = model.driver.form.encode("So"), []

    def program(extra):
        def run(trace):
            yield Insert([5, 6, 7, *extra])
            found.append((yield Probe(cue, 6, back=len(extra))).tokens)
            yield Generate(5)

        return run

    def unprobed(trace):
        yield Insert([5, 6, 7, 8])
        yield Generate(5)

    _, probed, plain = (
        run_programs(model, ["Why?"], each, temperature=0)[0].draft.trace.tokens
        for each in (program([]), program([8]), unprobed)
    )
    assert found[0] == found[1]
    assert probed == plain


def test_instant_ends_with_its_box(model, script):
    script("<think>" + RAMBLE, after_close="\n**Final Answer**\n\\boxed{4} as we now derive")
    reply = model.ask("Why?", method="instant", budget=100)
    assert (reply.ended, reply.answer) == ("forced", "**Final Answer**\n\\boxed{4}")
    assert RAMBLE.startswith(reply.thinking)
    assert not reply.truncated


def test_instant_leaves_a_reply_that_fits_alone(model, script):
    script("<think>Let me think.</think>So \\boxed{4}, since it is.<|end|>")
    assert model.ask("Why?", method="instant", budget=100).answer == "So \\boxed{4}, since it is."

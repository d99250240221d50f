"""The engine matches transformers, and requests do not affect each other."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import tiny
import torch
from transformers import AutoModelForCausalLM

import thinkdial
from thinkdial import ModelError, NotEnoughMemoryError, OptionError
from thinkdial.engines.local import memory
from thinkdial.engines.local.engine import PREFILL_TOKENS
from thinkdial.engines.local.logits import SHORTLIST
from thinkdial.options import AskOptions
from thinkdial.program import Generate, Insert, Peek, Probe
from thinkdial.sampling import Sampling

DEVICES = [
    "cpu",
    pytest.param("cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")),
    pytest.param("mps", marks=pytest.mark.skipif(not torch.mps.is_available(), reason="no MPS")),
]
ARCHITECTURES = {
    "smollm3": {"no_rope_layer_interval": 2},
    "llama": {"num_key_value_heads": 4},
    "mistral": {"sliding_window": 24},
    "qwen2": {},
    "qwen3": {"tie_word_embeddings": True},
    "qwen3_moe": {"num_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 32},
}
QUESTIONS = [f"Question {n}: " + "what is two and two? " * n * 3 for n in range(1, 9)]


def run_programs(model, questions, program, **options):
    setups = [model.driver.set_up(question, AskOptions(**options)) for question in questions]
    for _, error in model.driver.run((None, s.job(program(s.draft.trace))) for s in setups):
        assert error is None
    return setups


def generate(count):
    def program(trace):
        yield Generate(count)

    return program


def endless(trace):
    yield Generate(150, banned=trace.form.end_ids)


def pages_in_use(model):
    """Not counting the last cache, which is kept on purpose."""
    engine = model.driver.plan.engine
    kept = {page for cache in engine.scheduler._kept for page in cache.pages}
    return engine.pool.size - engine.pool.free - len(kept)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("kind", ARCHITECTURES)
def test_greedy_tokens_equal_those_of_generate(tmp_path, kind, device):
    tiny.make_model(tmp_path, kind, **ARCHITECTURES[kind])
    model = thinkdial.load(tmp_path, precision="fp32", device=device, cache_gb=0.1)
    reference = AutoModelForCausalLM.from_pretrained(tmp_path)
    questions = [*QUESTIONS[:2], "#" * 300]
    for setup in run_programs(model, questions, generate(70), temperature=0):
        prompt = torch.tensor([setup.prompt])
        expected = reference.generate(prompt, do_sample=False, max_new_tokens=70)
        assert setup.draft.trace.tokens == expected[0, len(setup.prompt) :].tolist()


def test_a_pause_gives_the_models_logprobs_and_states_before_the_final_norm(model, folder):
    pauses = []

    def peek(trace):
        pauses.append((yield Peek(5)))

    (setup,) = run_programs(model, ["Why?"], peek)
    reference = AutoModelForCausalLM.from_pretrained(folder).requires_grad_(False)
    out = reference(torch.tensor([setup.prompt]), output_hidden_states=True)
    logprobs, (pause,) = out.logits[0, -1].log_softmax(-1), pauses
    assert set(pause.candidates) == {*logprobs.topk(5).indices.tolist(), *model.driver.form.closer}
    assert np.allclose(pause.logprobs, logprobs[pause.candidates], atol=1e-4)
    first, last = pause.state([0, 1])
    assert torch.allclose(first, out.hidden_states[1][0, -1], atol=1e-4)
    assert torch.allclose(reference.model.norm(last), out.hidden_states[2][0, -1], atol=1e-4)


def test_a_probe_leaves_no_mark_and_equals_writing_its_tokens(model):
    cue, probed = model.driver.form.encode(tiny.CORPUS[1] * 5), []

    def with_probe(trace):
        yield Generate(10)
        probed.append((yield Probe(cue, 8, lambda tokens: False)))
        yield Generate(10)

    def written(trace):
        yield Generate(10)
        yield Insert(cue)
        yield Generate(8)

    side, plain, inline = (
        run_programs(model, ["Why?"], program, temperature=0)[0].draft.trace.tokens
        for program in (with_probe, generate(20), written)
    )
    assert side == plain
    assert probed[0].tokens == inline[-8:]


@pytest.mark.parametrize("limits", [{"batch_size": 3}, {"cache_gb": 0.0008}, {}])
def test_mixed_requests_each_equal_their_solo_run(opening_folder, pack, thinker, limits):
    model = thinkdial.load(opening_folder, pack=pack, precision="fp32", **limits)
    kinds = [{"budget": 90}, {"budget": 30, "method": "cut"}, {"method": "off"}, {"temperature": 0}]
    requests = [
        (q, {"seed": n, "max_tokens": 200, **kinds[n % 4]}) for n, q in enumerate(QUESTIONS)
    ]
    with ThreadPoolExecutor(len(requests)) as threads:
        together = list(threads.map(lambda request: model.ask(request[0], **request[1]), requests))
    assert together == [thinker.ask(question, **options) for question, options in requests]
    assert pages_in_use(model) == 0


def test_an_evicted_request_is_recomputed_to_the_same_tokens(folder, model, monkeypatch):
    monkeypatch.setattr("thinkdial.engines.local.scheduler.HEADROOM_TOKENS", 0)
    cramped = thinkdial.load(folder, precision="fp32", cache_gb=0.0005)
    tight_rows, roomy_rows = count_rows(monkeypatch, cramped), count_rows(monkeypatch, model)

    tight, roomy = (
        [s.draft.trace.tokens for s in run_programs(m, QUESTIONS[:4], endless, seed=1)]
        for m in (cramped, model)
    )
    assert tight == roomy
    assert sum(tight_rows) > sum(roomy_rows) + 100


def count_rows(monkeypatch, model):
    runner, counts = model.driver.plan.engine.runner, []
    run = runner.run

    def counting(batch, rows):
        counts.append(len(batch.tokens))
        return run(batch, rows)

    monkeypatch.setattr(runner, "run", counting)
    return counts


def test_a_shared_prefix_is_computed_once(model, monkeypatch):
    rows = count_rows(monkeypatch, model)
    model.ask_many([f"{n}?" for n in range(40)], system="%" * 700, max_tokens=1)
    assert 700 < sum(rows) < 700 + 40 * 40


def test_several_conversations_stay_cached_between_their_turns(model, monkeypatch):
    rows = count_rows(monkeypatch, model)
    for turn in "ab":
        rows.clear()
        for mark in "%&*":
            model.ask(f"{mark * 700} {turn}?", max_tokens=1)
    assert sum(rows) < 3 * 40


def test_a_long_prompt_is_read_in_chunks_between_the_tokens_of_others(thinker, monkeypatch):
    engine, rows = thinker.driver.plan.engine, count_rows(monkeypatch, thinker)

    def submit(question):
        setup = thinker.driver.set_up(question, AskOptions())
        engine.submit(job := setup.job(endless(setup.draft.trace)))
        return job

    running = submit("Why?")
    engine.step()
    arriving = submit("#" * 3000)
    while not arriving.trace.tokens:
        engine.step()
    engine.release(running), engine.release(arriving)
    assert len(running.trace) == len(rows) > 2
    assert max(rows) <= PREFILL_TOKENS[engine.runner.device.type] + 2


def test_a_cancelled_or_failing_request_frees_its_memory_and_spares_the_rest(thinker):
    options = {"seed": 3, "max_tokens": 150, "method": "off"}
    expected = thinker.ask("Why?", **options)
    survivor, cancelled = thinker.stream("Why?", **options), thinker.stream("How?", **options)
    next(survivor), next(cancelled)
    cancelled.close()

    def failing():
        yield Generate(2)
        raise RuntimeError("broken method")

    job = thinker.driver.set_up("What?", AskOptions()).job(failing())
    ((_, error),) = thinker.driver.run([(None, job)])
    assert str(error) == "broken method"
    assert list(survivor)[-1].reply == expected
    assert pages_in_use(thinker) == 0


def test_seeds_repeat_and_differ(thinker):
    first = thinker.ask("Why?", max_tokens=40)
    assert thinker.ask("Why?", max_tokens=40, seed=first.seed) == first
    assert len({thinker.ask("Why?", max_tokens=40, seed=s).answer for s in range(4)}) == 4


@pytest.mark.parametrize("options", [{"temperature": 0}, {"min_p": 0.3}, {"presence_penalty": 1}])
def test_a_shortlist_of_logits_changes_no_reply(thinker, monkeypatch, options):
    options = options | {"budget": 80, "max_answer_tokens": 20, "seed": 0}
    expected = thinker.ask_many(QUESTIONS[:3], **options)
    monkeypatch.setitem(SHORTLIST, thinker.driver.plan.device.type, 4)
    assert thinker.ask_many(QUESTIONS[:3], **options) == expected


def test_the_date_can_be_fixed(model):
    setup = model.driver.set_up("Why?", AskOptions(date="2020-03-04"))
    assert "04 March 2020" in model.driver.form.decode(setup.prompt)


@pytest.mark.parametrize(
    ("sampling", "expected"),
    [
        (Sampling(1.0), [0.5, 0.3, 0.15, 0.05]),
        (Sampling(0.5), np.array([0.25, 0.09, 0.0225, 0.0025]) / 0.365),
        (Sampling(1.0, top_p=0.7), [0.625, 0.375, 0, 0]),
        (Sampling(1.0, top_k=3), np.array([0.5, 0.3, 0.15, 0]) / 0.95),
    ],
)
def test_draws_follow_the_distribution(sampling, expected):
    logits = np.log([0.5, 0.3, 0.15, 0.05], dtype=np.float32)
    draws = [sampling.draw(logits, position) for position in range(4000)]
    assert np.allclose(np.bincount(draws, minlength=4) / 4000, expected, atol=0.025)


def test_too_little_memory_is_refused_at_loading(folder, monkeypatch):
    monkeypatch.setattr(memory, "free_bytes", lambda device: 10**8)
    with pytest.raises(NotEnoughMemoryError, match=r"0\.1 GB is free"):
        thinkdial.load(folder)


def test_a_request_that_cannot_fit_is_refused_before_it_starts(folder):
    model = thinkdial.load(folder, precision="fp32", cache_gb=0.0005)
    with pytest.raises(NotEnoughMemoryError, match="max_tokens"):
        model.stream("Why?", max_tokens=2000)


def test_what_cannot_run_is_refused(tmp_path, folder):
    with pytest.raises(ModelError, match="not a folder"):
        thinkdial.load(tmp_path / "absent")
    with pytest.raises(OptionError, match="cuda:99"):
        thinkdial.load(folder, device="cuda:99")
    weights = tiny.make_model(tmp_path / "cut") / "model.safetensors"
    weights.write_bytes(weights.read_bytes()[:5000])
    with pytest.raises(ModelError, match="damaged"):
        thinkdial.load(weights.parent)

"""The methods through a real llama.cpp server, and through stand-ins for vLLM and SGLang."""

import json
import logging
import shutil
from collections import Counter

import numpy as np
import pytest
import requests
import tiny
from fake_upstream import fake_upstream
from llama_server import CONTEXT, LlamaServer, write_gguf
from serving import running, serving, wait_until
from test_engine import run_programs

import thinkdial
from thinkdial import InputError, ModelError, OptionError, UpstreamDownError, UpstreamError
from thinkdial.engines.upstream.client import Client
from thinkdial.files.records import RecordFile
from thinkdial.options import AskOptions
from thinkdial.program import Choose, Generate, Peek
from thinkdial.sampling import Sampling

needs_llama = pytest.mark.skipif(not shutil.which("llama-server"), reason="no llama-server")
METHODS = ["guided", "cut", "instant", "full", "off", "nothinking", "dynasor", "deer"]
FLAG = {"type": "object", "properties": {"a": {"type": "boolean"}}, "required": ["a"]}


@pytest.fixture(scope="module")
def served_folder(tmp_path_factory):
    """With no token that ends thinking early but the closer and end-of-sequence."""
    return tiny.make_model(tmp_path_factory.mktemp("served"), "qwen3", "opens", tiny.MARKERS[:2])


@pytest.fixture(scope="module")
def local(served_folder):
    return thinkdial.load(served_folder, precision="fp32")


@pytest.fixture(
    scope="module", params=[pytest.param("llamacpp", marks=needs_llama), "vllm", "sglang"]
)
def remote(request, served_folder):
    is_real = request.param == "llamacpp"
    with (
        LlamaServer(write_gguf(served_folder))
        if is_real
        else running(fake_upstream(served_folder, request.param))
    ) as server:
        yield thinkdial.load(served_folder, upstream=server.url + "/v1/")


@pytest.fixture
def fake(served_folder, monkeypatch):
    monkeypatch.setattr("thinkdial.engines.upstream.stream.WAITS", (0, 0))
    with running(app := fake_upstream(served_folder, "vllm")) as server:
        app.state.url = server.url
        yield app.state


@pytest.mark.parametrize("method", METHODS)
def test_greedy_replies_equal_the_local_engines(remote, local, method):
    options = {"method": method, "budget": 80, "temperature": 0, "seed": 0, "strength": 0}
    options = {name: v for name, v in options.items() if name != "strength" or method == "guided"}
    questions = ["Why?", "What is two and two?"]
    assert remote.ask_many(questions, max_answer_tokens=12, **options) == local.ask_many(
        questions, max_answer_tokens=12, **options
    )


def test_sampled_replies_keep_the_ceiling_and_have_an_answer(remote):
    kinds = [{"method": m, "budget": b} for m in METHODS for b in (1, 9, 70)]
    kinds += [{"budget": 120, "strategy": "wait"}, {"budget": 30, "guide_at": "token"}]
    asked = [AskOptions(seed=n, max_answer_tokens=6, **kind) for n, kind in enumerate(kinds)]
    for options, reply in remote.as_completed((o, "Why?", o) for o in asked):
        assert reply.thinking_tokens <= options.budget
        assert reply.answer
        is_guided = options.chosen_method == "guided"
        assert reply.predictor == ("text" if is_guided else None)


def test_methods_share_one_trace(remote):
    asked = [AskOptions(method="cut", budget=b, seed=1, max_answer_tokens=2) for b in (20, 25, 30)]
    replies = dict(remote.as_completed((o.budget, "Why?", o) for o in asked))
    assert replies[30].thinking.startswith(replies[20].thinking[:10])


def test_a_pause_gives_the_models_own_logprobs(remote, local):
    def pause_of(model):
        def peek(trace):
            pause = yield Peek()
            found.update(zip(pause.candidates.tolist(), pause.logprobs, strict=True))

        found = {}
        bias = {model.driver.form.encode("a")[0]: 3}
        run_programs(model, ["Why?"], peek, temperature=0.5, top_p=0.01, logit_bias=bias)
        return {token: p for token, p in found.items() if token not in bias}

    theirs, ours = pause_of(remote), pause_of(local)
    gaps = [theirs[token] - ours[token] for token in theirs.keys() & ours.keys()]
    assert len(gaps) >= 5
    assert np.ptp(gaps) < 1e-2


def test_json_is_valid_with_no_help_from_the_server(remote):
    schema = FLAG | {"additionalProperties": False}
    for reply in remote.ask_many(["Why?", "How?"], budget=12, json_schema=schema, max_tokens=99):
        assert json.loads(reply.answer)["a"] in (True, False)


def test_a_prompt_past_the_servers_context_is_refused(remote):
    with pytest.raises(InputError, match="context"):
        remote.ask("#" * CONTEXT)


def test_another_tokenizer_is_refused(remote, folder):
    with pytest.raises(ModelError, match="tokenizer is not that of"):
        thinkdial.load(folder, upstream=remote.options.upstream)


def test_a_redraw_follows_the_new_weights_and_keeps_what_it_can():
    tokens, old, new = np.arange(3), np.array([0.6, 0.3, 0.1]), np.array([0.3, 0.3, 0.4])
    weights = [(tokens, np.log(chances, dtype=np.float32)) for chances in (old, new)]
    drawn = np.random.default_rng(0).choice(3, 4000, p=old).tolist()
    again = [Sampling(1.0).redraw(token, *weights, at) for at, token in enumerate(drawn)]
    assert np.allclose(np.bincount(again) / 4000, new, atol=0.025)
    assert np.mean(np.equal(drawn, again)) == pytest.approx(0.7, abs=0.025)


def test_a_stream_restarts_only_where_a_choice_changes_its_token(fake):
    def choosing(change):
        def program(trace):
            for _ in range(4):
                pause = yield Peek()
                yield Choose(pause.candidates, -pause.logprobs if change else pause.logprobs)
                yield Generate(3)

        fake.bodies.clear()
        run_programs(thinkdial.load(upstream=fake.url), ["Why?"], program, temperature=0)
        return len(fake.bodies)

    assert (choosing(change=False), choosing(change=True)) == (1, 5)


@needs_llama
def test_llama_cpp_writes_little_that_is_dropped(served_folder, monkeypatch):
    written, fetch = [], Client.fetch

    async def counting(client, path, body=None):
        found = await fetch(client, path, body)
        written.extend(found["tokens"] if path == "/completion" else [])
        return found

    monkeypatch.setattr(Client, "fetch", counting)
    with LlamaServer(write_gguf(served_folder)) as server:
        model = thinkdial.load(served_folder, upstream=server.url)
        reply = model.ask("Why?", method="cut", budget=40, max_answer_tokens=3, temperature=0)
    assert reply.ended == "forced"
    assert len(written) <= 40 + 1 + 3


def test_a_cancelled_reply_hangs_up(fake):
    fake.pace = 0.5
    stream = thinkdial.load(upstream=fake.url).stream("Why?", temperature=0)
    next(stream)
    assert fake.open == 1
    stream.close()
    wait_until(lambda: not fake.open)


def test_retries_are_bounded_and_a_refusal_is_not_retried(fake):
    model = thinkdial.load(upstream=fake.url)
    fake.refuse = [503, 429]
    assert model.ask("Why?", max_tokens=9).answer
    for statuses, error in ([500] * 3, UpstreamDownError), ([400], UpstreamError):
        fake.refuse, fake.bodies = [*statuses, 418], []
        with pytest.raises(error, match=str(statuses[0])):
            model.ask("Why?", max_tokens=9)
        assert len(fake.bodies) == len(statuses)


def test_silence_times_out(fake):
    model = thinkdial.load(upstream=fake.url, upstream_timeout=0.5)
    fake.pace = 60
    assert model.ask("Why?", method="off", max_tokens=2, temperature=0).total_tokens == 2
    assert len(fake.bodies) >= 2


def test_the_key_is_sent_and_never_shown(fake, monkeypatch, caplog, cli):
    caplog.set_level(logging.DEBUG)
    monkeypatch.setenv("THINKDIAL_UPSTREAM_KEY", "sesame")
    fake.refuse = [400]
    code, out, err = cli("ask", "Why?", "--upstream", fake.url)
    assert (code, "Bearer [key]" in err) == (2, True)
    code, _, refusal = cli("ask", "Why?", "--upstream", fake.url.replace("//", "//me:sesame@"))
    assert code == 2
    assert "sesame" not in out + err + refusal + caplog.text


@pytest.mark.parametrize(
    ("loading", "asking", "named"),
    [
        ({"device": "cpu"}, {}, "device"),
        ({}, {"presence_penalty": 1}, "presence_penalty"),
        ({"upstream": "ftp://127.0.0.1"}, {}, "URL"),
    ],
)
def test_what_an_upstream_cannot_do_is_refused_by_name(fake, loading, asking, named):
    with pytest.raises(OptionError, match=named):
        thinkdial.load(**{"upstream": fake.url} | loading).ask("Why?", **asking)


def test_another_kind_of_server_is_refused(folder):
    with running(fake_upstream(folder, "other")) as server, pytest.raises(UpstreamError):
        thinkdial.load(upstream=server.url)


def test_steering_uses_the_packs_lifts_and_routing_is_refused(opening_folder, steering_pack):
    with running(app := fake_upstream(opening_folder, "vllm")) as server:
        model = thinkdial.load(pack=steering_pack, upstream=server.url)
        feature = model.pack.steering.features[0]
        options = {"budget": 100, "method": "cut", "seed": 0, "max_answer_tokens": 2}
        options |= {"temperature": 0, "strategy": feature.strategy, "features_kept": 1}
        texts = {
            (kind, strength): model.ask(
                "How?", steering=kind, steer_strength=strength, **options
            ).turns[0]["text"]
            for kind in ("gated", "constant")
            for strength in (0, 30)
        }
        assert texts["gated", 0] == texts["constant", 0] != texts["gated", 30]
        assert texts["constant", 0] != texts["constant", 30]
        assert any(str(feature.tokens[0]) in (b["logit_bias"] or ()) for b in app.state.bodies)
        assert model.pack.predictor.config.kind == "text"
        with pytest.raises(OptionError, match="routed"):
            model.ask("Why?", strategy="routed")


def test_the_server_is_a_proxy_and_outlives_an_outage(fake):
    body = {
        "messages": [{"role": "user", "content": "Why?"}],
        "thinking_budget": 9,
        "max_tokens": 30,
    }
    with serving(thinkdial.load(upstream=fake.url)) as proxy:
        fake.refuse = [500] * 3
        failed, done = (requests.post(f"{proxy.url}/v1/chat/completions", json=body) for _ in "12")
    assert (failed.status_code, fake.url in failed.text) == (502, False)
    assert done.json()["usage"]["completion_tokens_details"]["reasoning_tokens"] <= 9


@needs_llama
def test_a_run_goes_on_after_its_upstream_is_killed(served_folder, cli, tmp_path, monkeypatch):
    monkeypatch.setattr("thinkdial.engines.upstream.stream.WAITS", (0,))
    questions, out = tmp_path / "questions.txt", tmp_path / "out.jsonl"
    questions.write_text("".join(f"Is {n} odd?\n" for n in range(20)))
    add = RecordFile.add

    with LlamaServer(write_gguf(served_folder)) as server:

        def add_then_kill(records, *record):
            add(records, *record)
            if len(out.read_text().splitlines()) == 5:
                server.kill()

        monkeypatch.setattr(RecordFile, "add", add_then_kill)
        flags = "--model", served_folder, "--upstream", server.url, "--max-tokens", 60
        code, _, err = cli("run", questions, "--out", out, *flags)
        before = out.read_text()
        assert (code, "does not answer" in err) == (2, True)
        assert 5 <= before.count("\n") < 20
        server.start()
        assert cli("run", questions, "--out", out, *flags)[0] == 0
    assert out.read_text().startswith(before)
    ids = Counter(json.loads(line)["id"] for line in out.read_text().splitlines())
    assert ids == Counter(range(1, 21))


def test_fit_learns_a_text_pack_from_an_upstream(fake, cli, tmp_path):
    (data := tmp_path / "questions.txt").write_text("".join(f"Is {n} odd?\n" for n in range(8)))
    flags = "--upstream", fake.url, "--data", data, "--thinking-cap", 30, "--answer-cap", 2
    assert cli("fit", "--out", tmp_path / "pack", "--epochs", 1, *flags)[0] == 0
    model = thinkdial.load(upstream=fake.url, pack=tmp_path / "pack")
    assert model.pack.manifest["data"]["generated"] == 10
    assert model.ask("Why?", budget=9, max_answer_tokens=1).predictor == "text"
    code, _, err = cli("fit", "--out", tmp_path / "other", "--predictor", "compact", *flags)
    assert (code, "hidden states" in err) == (2, True)

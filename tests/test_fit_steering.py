"""The stages that find steering features, and the judge."""

import json
import re
import shutil
import threading
from collections import Counter
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from safetensors.torch import save_file

from thinkdial import InputError, PackError
from thinkdial.fit.steering import routing, sae
from thinkdial.fit.steering.lens import Lens
from thinkdial.fit.steering.published import read_directions
from thinkdial.fit.steering.recall import Recall, is_recalled
from thinkdial.fit.steering.selection import Selection
from thinkdial.judge import classifier
from thinkdial.judge.asking import KEY_VARIABLE
from thinkdial.judge.judge import Judge
from thinkdial.options import FitOptions, JudgeOptions
from thinkdial.pack.features import Feature
from thinkdial.pack.pack import Pack
from thinkdial.sharing import run_sharing
from thinkdial.strategies import BUILT_IN, Strategy, keywords_of, read_strategies

MODEL = {"layers": 2, "width": 8}


def feature(strategy, index, direction=None):
    return Feature(strategy, index, direction, np.array([0]), np.ones(1), {"strengths": {}})


def test_the_sae_opens_in_sparsify_and_explains_held_out_residuals(steering_pack, pack):
    from sparsify import Sae

    (folder,) = Path(f"{pack}.store").glob("steering/sae-256-*-0-0/layers.1")
    assert Sae.load_from_disk(folder).cfg.k == 50
    scores = Pack.load(steering_pack).steering.facts["sae"]
    assert scores["unexplained_variance"] < 0.5
    assert scores["loss"] != scores["loss_through_sae"]


def test_features_leave_the_predictor_alone_and_outlive_its_retraining(
    cli, pack, steering_pack, tmp_path
):
    assert Pack.load(steering_pack).digest == Pack.load(pack).digest
    copy = shutil.copytree(steering_pack, tmp_path / "pack")
    cli("fit", "--out", copy, "--stage", "train", "--store", f"{pack}.store", "--epochs", 1)
    assert Pack.load(copy).digest != Pack.load(pack).digest
    assert Pack.load(copy).steering.features
    assert len(list(copy.glob("weights-*"))) == 2


def test_a_second_run_generates_nothing(cli, steering_pack, steering_flags, monkeypatch):
    def no_jobs(driver, jobs, on_step):
        assert not list(jobs)
        return run_sharing(driver, [])

    monkeypatch.setattr("thinkdial.fit.steering.trials.run_sharing", no_jobs)
    before = (steering_pack / "manifest.json").read_bytes()
    code, out, _ = cli("fit", "--out", steering_pack, "--stage", "steering", *steering_flags)
    assert (code, (steering_pack / "manifest.json").read_bytes()) == (0, before)
    assert all(title in out for title in ("Recall", "Causal effect", "Corrections", "router"))


def test_sae_training_takes_chat_and_goes_on_after_a_kill(
    cli, pack, steering_flags, tmp_path, monkeypatch
):
    turns = [{"role": "user", "content": "Hello?"}, {"role": "assistant", "content": "Hi. " * 99}]
    (tmp_path / "chat.jsonl").write_text(json.dumps({"conversation": turns}))
    command = "fit", "--out", tmp_path, "--stage", "sae", "--chat", tmp_path / "chat.jsonl"
    steps, firings = [], sae._firings

    def dying(*arguments):
        steps.append(None)
        if len(steps) == 45:
            raise KeyboardInterrupt
        return firings(*arguments)

    monkeypatch.setattr(sae, "SAVE_EVERY", 40)
    monkeypatch.setattr(sae, "_firings", dying)
    assert cli(*command, *steering_flags, "--sae-tokens", 512 * 50)[0] == 130
    code, out, _ = cli(*command, *steering_flags, "--sae-tokens", 512 * 50)
    assert (code, '"chat_share": 0.5' in out) == (0, True)
    assert 55 <= len(steps) < 70


def test_features_lists_each_with_its_facts(cli, folder, steering_pack):
    flags = "features", "--model", folder, "--pack", steering_pack
    records = [json.loads(line) for line in cli(*flags, "--json")[1].splitlines()]
    assert max(Counter(record["strategy"] for record in records).values()) <= 2
    assert cli(*flags)[1].count("top tokens") == len(records) > 0


def write_sae(folder, layout, layer, width):
    decoder = torch.arange(3.0 * width).view(3, width)
    if layout == "qwen":
        torch.save({"W_dec": decoder.T}, folder / f"layer{layer}.sae.pt")
        return decoder
    folder, config, name = folder / f"layers.{layer}", {}, "sae.safetensors"
    if layout != "sparsify":
        site = {"hook_name": f"blocks.{layer}.{layout}"}
        folder, config, name = folder.parent, {"metadata": site}, "sae_weights.safetensors"
    folder.mkdir(exist_ok=True)
    (folder / "cfg.json").write_text(json.dumps(config))
    save_file({"W_dec": decoder}, folder / name)
    return decoder


@pytest.mark.parametrize("layout", ["sparsify", "hook_resid_post", "qwen"])
def test_published_saes_load_unless_made_for_another_layer_or_width(tmp_path, layout):
    write_sae(tmp_path, layout, 0, 8)
    with pytest.raises(PackError, match=r"made for \S*0.*layers\.1"):
        read_directions(str(tmp_path), MODEL)
    write_sae(tmp_path, layout, 1, 6)
    with pytest.raises(PackError, match="width 6"):
        read_directions(str(tmp_path), MODEL)
    decoder = write_sae(tmp_path, layout, 1, 8)
    expected = decoder / decoder.norm(dim=1, keepdim=True)
    assert torch.allclose(read_directions(str(tmp_path), MODEL), expected)


def test_an_sae_for_another_site_is_refused(tmp_path):
    write_sae(tmp_path, "hook_mlp_out", 1, 8)
    with pytest.raises(PackError, match="hook_mlp_out"):
        read_directions(str(tmp_path), MODEL)


def test_recall_finds_a_planted_feature_first(model):
    form, table = model.driver.form, model.driver.checkpoint.weights.tensor("lm_head.weight")
    directions = torch.randn(40, 64, generator=torch.Generator().manual_seed(0))
    directions[17] = table[[*form.encode(" number"), *form.encode("Wait")]].sum(0)
    directions /= directions.norm(dim=1, keepdim=True)
    recall = Recall(directions, Lens(model.driver.checkpoint), form)
    best = recall.candidates("count", ["number", "wait"])[0]
    assert (best.index, is_recalled(best)) == (17, True)


def test_keywords_are_drawn_from_examples_but_not_from_common_words():
    strategy = Strategy(
        description="d", examples=["By symmetry the sum", "The symmetry of the cube"]
    )
    assert keywords_of(strategy, Counter(the=300, of=200, sum=1, so=400)) == ["symmetry"]


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ("[a]\ndescription = 'd'", "keywords or examples"),
        ("[a]\ndescription = 'd'\nkeyword = 'k'", "did you mean keywords"),
        ("[wait]\ndescription = 'd'\nkeywords = 'k'", "other than"),
        ("a: b", "not TOML"),
    ],
)
def test_a_faulty_strategies_file_is_explained(tmp_path, text, named):
    (tmp_path / "own.toml").write_text(text)
    with pytest.raises(InputError, match=named):
        read_strategies(tmp_path / "own.toml")


def test_strength_falls_until_nothing_repeats_and_effect_is_wins_less_losses():
    def text(trial):
        if trial.feature is None:
            return "Hm"
        return "so so so so so" if trial.strength > 0.2 else trial.context.turn

    turns = "Hm|Two", "It says Ann has nine|Ann does have nine|Hm", "Hm", ""
    contexts = [SimpleNamespace(turn=turn, question="Ann has nine hats.") for turn in turns]
    trials = SimpleNamespace(run=lambda asked, _: [{"text": text(trial)} for trial in asked])
    judge = SimpleNamespace(matches=lambda asked: [re.findall("[^|]+", text) for _, text in asked])
    found = feature("count", 0)
    Selection(trials, judge, contexts, FitOptions()).measure_effects([found])
    assert found.facts["strengths"] == {"gated": 0.2}
    assert (found.facts["effect"], found.facts["success"]) == (0.25, 0.5)
    assert found.facts["example"] == "Ann does have nine"


@pytest.mark.parametrize("has_signal", [True, False])
def test_the_router_wins_on_held_out_contexts_only_if_they_tell_it_something(has_signal):
    dice = np.random.default_rng(0)
    kinds, directions = dice.integers(2, size=80), np.eye(32, dtype=np.float32)
    residuals = torch.from_numpy(dice.normal(size=(80, 32)) + 6 * has_signal * directions[kinds])
    features = [feature(name, n, directions[n]) for n, name in enumerate("ab")]
    right = kinds[:, None] == np.arange(2)
    scores = routing.cross_validate(residuals.float(), features, right, np.zeros(80, bool), 1)
    assert scores["corrected"]["random"] == 0.5
    assert (scores["routed_over"]["best_single"]["interval"][0] > 0.1) == has_signal


def test_a_remote_judge_is_asked_once_a_sentence_and_gets_only_its_own_key(model, monkeypatch):
    seen = []

    class Server(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            sentence = body["messages"][-1]["content"]
            seen.append((self.path, self.headers["Authorization"]))
            label = "<think>plan?</think> **Hypothesize**" if "odd" in sentence else "calculate."
            message = {"content": label}
            self.send_response(200)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(json.dumps({"choices": [{"message": message}]}).encode())

    monkeypatch.setenv("OPENAI_API_KEY", "private")
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    monkeypatch.delenv(KEY_VARIABLE, raising=False)
    with ThreadingHTTPServer(("127.0.0.1", 0), Server) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        options = JudgeOptions(judge=f"http://127.0.0.1:{server.server_port}", judge_model="m")
        judge = Judge(read_strategies(BUILT_IN), options, model.driver)
        text = "Say it is odd. Then it is 3.5 or so.\n2 + 2 = 4\nSay it is odd."
        found = judge.matches([("hypothesize", text), ("plan", text)])
        assert found == [["Say it is odd."] * 2, []]
        server.shutdown()
    assert seen == [("/v1/chat/completions", "Bearer none")] * 2


def test_a_strategy_is_learned_from_enough_examples_and_else_asked_about(
    model, encoder, script, monkeypatch
):
    monkeypatch.setattr(classifier, "HEAD_RATE", 0.1)  # A random encoder gives little to go on.

    def examples(words, count):
        return [f"{words * 8} {n}." for n in range(count)]

    strategies = {
        "sums": Strategy(description="adds", examples=examples(" add", 12)),
        "hurries": Strategy(description="hurries", examples=examples(" time", 12)),
        "doubts": Strategy(description="doubts", examples=examples(" check", 11)),
    }
    script("", after_close="doubts<|end|>")
    judge = Judge(strategies, JudgeOptions(judge_model=encoder), model.driver)
    adding, hurrying = "add " * 9 + "7.", "time " * 9 + "7."
    text = f"{adding}\n{hurrying}"
    assert judge.matches([("sums", text), ("hurries", text)]) == [[adding], [hurrying]]
    assert not judge.labels
    assert judge.matches([("doubts", text)]) == [[adding, hurrying]]

"""Collecting traces, training on them, and packs."""

import json
import os
import shutil
import socket
import subprocess
import sys
from dataclasses import replace

import pytest
import tiny
import torch
from test_budget import RAMBLE

import thinkdial
from thinkdial import PackError
from thinkdial.fit.examples import UNKNOWN, answer_reached
from thinkdial.fit.sources import load_problems
from thinkdial.fit.store import TraceStore
from thinkdial.methods.landing import OPENING
from thinkdial.options import FitOptions
from thinkdial.pack.pack import Pack


@pytest.fixture
def collect(cli, folder, tmp_path):
    def collect(*flags, count=2, on=folder, gold=4):
        questions = tmp_path / "questions.csv"
        questions.write_text(
            "question,answer\n" + "".join(f"Is {n} odd?,{gold}\n" for n in range(count))
        )
        fixed = ["--model", on, "--precision", "fp32", "--data", questions, "--stage", "collect"]
        return cli("fit", "--out", tmp_path / "pack", *fixed, *flags), TraceStore(
            tmp_path / "pack.store"
        )

    return collect


def test_a_trace_is_stored_with_lengths_states_probes_and_its_augmentation(collect, script, model):
    script(f"<think>\n{RAMBLE[:900]}</think>So \\boxed{{4}}<|end|>")
    _, store = collect()
    facts, tensors = store.read(store.keys()[0])
    form = model.driver.form
    assert (facts["correct"], facts["ended"], bool(tensors["censored"])) == (True, "natural", False)
    closer_at = tensors["tokens"].tolist().index(form.closer[0])
    assert torch.equal(
        tensors["positions"] + tensors["remaining"] - 1,
        torch.full_like(tensors["positions"], closer_at),
    )
    assert torch.equal(tensors["next_tokens"], tensors["tokens"][tensors["positions"]])
    assert torch.equal(tensors["states"][:, -1], tensors["residuals"][tensors["positions"]])
    assert len(tensors["residuals"]) == len(tensors["tokens"])
    assert len(facts["probes"]) >= 2
    for probe in facts["probes"]:
        assert form.decode(tensors["tokens"][: probe["position"]].tolist()).endswith("\n\n")
        assert probe["position"] in tensors["positions"]
    assert tensors["augmented.remaining"][0] == len(form.encode("\nSo \\boxed{4}\n")) + 1


@pytest.mark.parametrize(("gold", "said", "right"), [("yes", "True", True), ("Lee", "eLe", False)])
def test_answers_that_are_not_maths_are_graded_by_their_kind(collect, script, gold, said, right):
    script(f"<think>\nHm.</think>So \\boxed{{{said}}}<|end|>")
    _, store = collect(gold=gold)
    assert store.read(store.keys()[0])[0]["correct"] == right


def test_a_capped_trace_is_censored_where_its_own_words_end(collect, script):
    script("<think>\n" + RAMBLE)
    _, store = collect("--thinking-cap", 200)
    facts, tensors = store.read(store.keys()[0])
    assert (facts["ended"], bool(tensors["censored"])) == ("forced", True)
    assert 120 < tensors["remaining"][0] < 190


def test_a_brisk_trace_gives_examples_only_after_its_opening(collect, script, model):
    script(f"<think>\n{OPENING}{RAMBLE[:500]}</think>So \\boxed{{4}}<|end|>")
    _, store = collect(count=4)
    ((facts, tensors),) = (read for read in map(store.read, store.keys()) if read[0]["brisk"])
    assert facts["thinking"].startswith(OPENING)
    assert (facts["correct"], "augmented.states" in tensors) == (None, False)
    assert tensors["positions"][0] == len(model.driver.form.encode(f"<think>\n{OPENING}"))


def test_the_answer_is_reached_once_it_is_stated_right_and_kept():
    verdicts = (
        (False, True),
        (True, False),
        (True, True),
        (True, False),
        (True, True),
        (False, True),
    )
    probes = [
        {"position": 10 * n, "correct": right, "stated": stated}
        for n, (right, stated) in enumerate(verdicts, 1)
    ]
    labels = answer_reached(torch.arange(5, 70, 5), probes)
    assert labels.tolist() == [0, 0, 0, 0, UNKNOWN, 1, 1, 1, UNKNOWN, 0, 0, 0, UNKNOWN]


def test_collection_resumes_and_refuses_another_model(collect, tmp_path):
    caps = "--thinking-cap", 20, "--answer-cap", 5
    _, store = collect(*caps)
    before = {path: path.stat().st_mtime_ns for path in store.folder.glob("shards/*")}
    collect(*caps, count=3)
    assert len(store.keys()) == 3
    assert before == {path: path.stat().st_mtime_ns for path in before}
    (code, _, err), _ = collect(*caps, on=tiny.make_model(tmp_path / "other", seed=1))
    assert code == 2
    assert "fingerprint" in err


def test_data_sets_load_through_the_hub_library(tmp_path, monkeypatch):
    monkeypatch.setattr("datasets.config.HF_DATASETS_CACHE", tmp_path / "cache")
    for name, rows in {
        "words": [{"question": f"W{n}", "answer": f"Work\n#### {n}"} for n in range(9)],
        "maths": [
            {"problem": f"M{n}", "solution": f"So $\\boxed{{\\frac{{{n}}}{{2}}}}$"}
            for n in range(9)
        ],
    }.items():
        (tmp_path / name).mkdir()
        (tmp_path / name / "train.jsonl").write_text("\n".join(map(json.dumps, rows)))
    problems = load_problems(FitOptions(data=[tmp_path / "words", tmp_path / "maths"], limit=4))
    assert [problem.source for problem in problems[:4]] == ["words", "maths"] * 2
    assert problems[4:] == [replace(problems[3], brisk=True)]
    assert problems[0].gold == problems[0].question[1]
    assert problems[1].gold == f"\\frac{{{problems[1].question[1]}}}{{2}}"


def test_the_predictor_learns_what_position_cannot_tell(pack, model):
    held_out = Pack.load(pack).manifest["held_out"]
    assert held_out["problems"] == 8
    assert held_out["gain_over"]["position"]["mean"] > 0.1
    assert model.pack.manifest["data"]["traces"] == 48


@pytest.mark.parametrize("kind", ["linear", "bert"])
def test_every_predictor_trains_saves_and_guides(cli, pack, opening_folder, tmp_path, kind):
    flags = "--stage", "train", "--store", f"{pack}.store", "--predictor", kind, "--epochs", 1
    assert cli("fit", "--out", tmp_path, *flags)[0] == 0
    model = thinkdial.load(opening_folder, pack=tmp_path, precision="fp32")
    assert model.pack.predictor.config.kind == kind
    for rule in "landing", "paper":
        reply = model.ask("Why?", budget=20, rule=rule, guide_at="token", max_answer_tokens=3)
        assert reply.thinking_tokens <= 20
        assert reply.answer


def test_two_processes_collect_and_train_one_pack(folder, traces_file, tmp_path):
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    launch = [
        "-m",
        "torch.distributed.run",
        "--nproc-per-node",
        2,
        "--master-addr",
        "127.0.0.1",
        "--master-port",
        port,
    ]
    fit = [
        "-m",
        "thinkdial",
        "fit",
        "--out",
        tmp_path / "pack",
        "--data",
        traces_file,
        "--limit",
        13,
    ]
    flags = [
        "--model",
        folder,
        "--device",
        "cpu",
        "--precision",
        "fp32",
        "--epochs",
        2,
        "--sae-features",
        16,
        "--contexts",
        1,
        "--candidates",
        1,
        "--steer-tokens",
        2,
    ]
    loopback = {"GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo"}
    command = [sys.executable, *map(str, launch + fit + flags)]
    done = subprocess.run(command, capture_output=True, text=True, env=os.environ | loopback)
    assert done.returncode == 0, done.stderr
    assert done.stdout.count("Wrote the pack") == 1
    assert Pack.load(tmp_path / "pack").manifest["data"]["traces"] == 13


def test_too_few_problems_are_refused_before_collecting(cli, folder, traces_file, tmp_path):
    flags = "--model", folder, "--data", traces_file, "--limit", 2
    code, _, err = cli("fit", "--out", tmp_path / "pack", *flags)
    assert code == 2
    assert "at least 6" in err
    assert not list(tmp_path.glob("*/shards/*"))


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"hidden_size": 96}, "width is 64 there and 96"),
        ({"num_hidden_layers": 3}, "layers"),
        ({"seed": 1}, "fingerprint"),
    ],
)
def test_a_pack_for_another_model_is_refused(pack, tmp_path, change, named):
    with pytest.raises(PackError, match=named):
        thinkdial.load(tiny.make_model(tmp_path, **change), pack=pack)


def test_a_damaged_or_newer_pack_is_refused(pack, tmp_path):
    copy = shutil.copytree(pack, tmp_path / "copy")
    (weights,) = copy.glob("*.safetensors")
    weights.write_bytes(weights.read_bytes()[:-1])
    with pytest.raises(PackError, match="damaged"):
        Pack.load(copy)
    (copy / "manifest.json").write_text('{"format": 2}')
    with pytest.raises(PackError, match="format 2"):
        Pack.load(copy)

"""The portable pack, and checkpoints in the layout of Budget Guidance's authors."""

import json

import numpy as np
import pytest
import tiny
import torch
from test_engine import run_programs
from torch.nn.functional import softplus
from transformers import AutoModelForCausalLM

import thinkdial
from thinkdial import PackError
from thinkdial.chat.trace import Trace
from thinkdial.pack import cues
from thinkdial.pack.moment import Moment
from thinkdial.program import Insert, Peek

WORK = "Let me think about the sum. Adding 17 and 25 needs a carry.\n\n" * 3
DONE = (
    "So the answer is 42. Checking again, 17 + 25 = 42. I am confident that the answer is 42.\n\n"
)


def lengths_after(model, text, words):
    found = []

    def predict(trace):
        yield Insert(trace.form.encode(text))
        moment = Moment(trace, "What is 17 + 25?", (yield Peek()))
        candidates = np.array([trace.form.encode(word)[0] for word in words])
        found.append(model.pack.predictor.at(moment, candidates))

    (setup,) = run_programs(model, ["Why?"], predict)
    return found[0], setup


def test_a_model_with_no_pack_gets_the_portable_one_which_reads_the_text(opening_folder):
    model = thinkdial.load(opening_folder, precision="fp32")
    assert model.ask("Why?", budget=20, max_answer_tokens=1).predictor == "text"
    (working, _), (done, _) = (lengths_after(model, t, ["Wait", "So"]) for t in (WORK, WORK + DONE))
    wait, so = done.shape / done.rate
    assert so < wait
    assert so < (working.shape / working.rate)[1]


def test_cues_read_nothing_past_their_position(model):
    form = model.driver.form
    whole = Trace(form, True, form.encode(WORK * 9 + DONE))
    for position in range(0, len(whole), 37):
        prefix = Trace(form, True, whole.tokens[:position])
        assert np.array_equal(*(cues.read_text(t, position, "Why?") for t in (whole, prefix)))


def test_a_source_that_is_held_out_is_scored_unseen(cli, folder, tmp_path):
    flags = ["--out", tmp_path / "pack", "--model", folder, "--precision", "fp32"]
    for name, text in ("brief", DONE), ("long", WORK * 6):
        rows = [
            {"question": f"Is {n} odd?", "generations": [f"{text}</think>4"]} for n in range(24)
        ]
        (tmp_path / f"{name}.jsonl").write_text("\n".join(map(json.dumps, rows)))
        flags += ["--data", tmp_path / f"{name}.jsonl"]

    def likelihood(*more):
        assert cli("fit", *flags, "--predictor", "text", "--epochs", 3, *more)[0] == 0
        manifest = json.loads((tmp_path / "pack/manifest.json").read_bytes())
        return manifest["held_out"]["log_likelihood"]["position"]

    assert likelihood("--hold-out", "long.jsonl") < likelihood() - 1
    assert "no traces from c" in cli("fit", *flags, "--stage", "train", "--hold-out", "c")[2]
    assert "text alone" in cli("fit", *flags, "--stage", "steering")[2]


@pytest.fixture
def released(opening_folder, tmp_path):
    return tmp_path / "released", tiny.make_released(opening_folder, tmp_path / "released")


def test_a_released_checkpoint_predicts_as_its_authors_compute(released, opening_folder):
    folder, parts = released
    model = thinkdial.load(opening_folder, pack=folder, precision="fp32")
    (shape, rate), setup = lengths_after(model, WORK, ["So"])

    reference = AutoModelForCausalLM.from_pretrained(opening_folder).requires_grad_(False)
    out = reference(
        torch.tensor([setup.prompt + setup.draft.trace.tokens]), output_hidden_states=True
    )
    states = torch.stack([layer[:, -1] for layer in out.hidden_states], dim=1)
    summary = parts.encoder(torch.cat([parts.cls_token, states], dim=1)).last_hidden_state[0, 0]
    token = model.driver.form.encode("So")[0]
    expected = [softplus(head(summary))[token] for head in (parts.alpha_head, parts.lam_head)]
    assert np.allclose([shape[0], rate[0]], expected, atol=5e-4)
    assert model.ask("Why?", budget=9, rule="paper", max_answer_tokens=1).predictor == "released"


def test_another_models_checkpoint_or_a_bare_model_is_refused(released, folder, tmp_path):
    with pytest.raises(PackError, match="fingerprint"):
        thinkdial.load(tiny.make_model(tmp_path / "other", seed=1), pack=released[0])
    with pytest.raises(PackError, match="no length predictor"):
        thinkdial.load(folder, pack=folder)

"""Every known thinking format, and architectures that only the plain engine runs."""

import json

import pytest
import scripted
import tiny
import torch
from test_budget import RAMBLE
from test_engine import QUESTIONS, generate, run_programs
from transformers import AutoModelForCausalLM

import thinkdial
from thinkdial.engines.local.plain import PlainEngine
from thinkdial.program import Generate, Insert, Probe, Rewind

START = tiny.TURNS + "<|turn|>assistant"
THINK = ["<think>", "</think>"]
FINAL = "<|channel|>final<|message|>"
# Added tokens, the template's end, what the model writes to open, and its closer.
FORMATS = {
    "early R1": (THINK, "\n", "<think>\n", "</think>"),
    "GLM": (THINK, "{{ '<think>' if enable_thinking else '</think>' }}", "", "</think>"),
    "Olmo": ([], "\n<think>", "", "</think>"),
    "Magistral": (["[THINK]", "[/THINK]"], "\n", "[THINK]", "[/THINK]"),
    "gpt-oss": (
        ["<|channel|>", "<|message|>", "<|start|>"],
        "",
        "<|channel|>analysis<|message|>",
        f"<|end|><|start|>assistant{FINAL}",
    ),
    "Gemma": (
        ["<|channel>", "<channel|>", *THINK],
        "{# <|channel> #}\n",
        "<|channel>thought\n",
        "<channel|>",
    ),
    "Gemma after a tool": (
        ["<|channel>", "<channel|>"],
        "<|channel>thought{{ '\n' }}",
        "",
        "<channel|>",
    ),
}
HYBRID = {"layer_types": ["linear_attention", "full_attention"], "linear_num_value_heads": 16}
EXPERTS = {"num_local_experts": 4, "num_experts_per_tok": 2}
ARCHITECTURES = {
    "gemma2": {"sliding_window": 24},
    "gpt_oss": {"sliding_window": 24, **EXPERTS},
    "olmo2": {},
    "qwen3_5_text": HYBRID | {"linear_key_head_dim": 8, "linear_value_head_dim": 8},
}


@pytest.fixture(params=FORMATS)
def family(request, tmp_path):
    markers, ending, opening, closer = FORMATS[request.param]
    folder = tiny.make_model(tmp_path, template=START + ending, markers=[*markers, "<|return|>"])
    tokenizer = tiny.make_tokenizer(START + ending, [*markers, "<|return|>"])
    ends = {"eos_token_id": [tokenizer.convert_tokens_to_ids("<|return|>")]}
    (folder / "generation_config.json").write_text(json.dumps(ends))
    return thinkdial.load(folder, precision="fp32"), opening, closer


def test_each_format_is_detected_parsed_capped_and_switched_off(family, monkeypatch):
    model, opening, closer = family
    answer = "The answer is four.<|return|>"
    scripted.script(monkeypatch, model, f"{opening}So it is even.{closer}{answer}", "", answer)
    reply = model.ask("Why?")
    assert (reply.thinking, reply.ended) == ("So it is even.", "natural")
    assert reply.answer == "The answer is four."

    scripted.script(monkeypatch, model, opening + RAMBLE, after_close=answer)
    for method in "cut", "guided":
        reply = model.ask("Why?", budget=150, method=method)
        assert 50 < reply.thinking_tokens <= 150
        assert (reply.answer, reply.ended) == ("The answer is four.", "forced")

    reply = model.ask("Why?", budget=0, max_tokens=5)
    assert (reply.thinking_tokens, reply.ended, bool(reply.answer)) == (0, "off", True)


@pytest.mark.parametrize("family", ["gpt-oss"], indirect=True)
def test_harmony_answers_directly_and_is_led_to_its_final_channel(family, monkeypatch):
    model, opening, _ = family
    answer = "Four.<|return|>"
    for text in FINAL + answer, f"{opening}So.<|end|><|start|>assistant<|channel|>commentary":
        scripted.script(monkeypatch, model, text, after_close=answer)
        reply = model.ask("Why?")
        assert (reply.answer, reply.thinking in ("", "So.")) == ("Four.", True)


@pytest.mark.parametrize("kind", ARCHITECTURES)
def test_the_plain_engine_equals_generate_through_rewinds_and_probes(tmp_path, kind):
    tiny.make_model(tmp_path, kind, **ARCHITECTURES[kind])
    model = thinkdial.load(tmp_path, precision="fp32")
    assert isinstance(model.driver.plan.engine, PlainEngine)
    reference = AutoModelForCausalLM.from_pretrained(tmp_path)

    # On this date no model ends its reply within 40 tokens.
    greedy = {"temperature": 0, "date": "2027-01-04"}
    for setup in run_programs(model, QUESTIONS[:2], generate(40), **greedy):
        prompt = torch.tensor([setup.prompt])
        expected = reference.generate(prompt, do_sample=False, max_new_tokens=40)
        assert setup.draft.trace.tokens == expected[0, len(setup.prompt) :].tolist()
    tokens = setup.draft.trace.tokens
    assert len(tokens) == 40

    def roundabout(trace):
        yield Generate(5)
        yield Insert(tokens[5:10])
        yield Generate(5)
        yield Probe([1, 2, 3], 4)
        yield Generate(10)
        yield Rewind(20)
        yield Generate(20)

    (again,) = run_programs(model, QUESTIONS[1:2], roundabout, **greedy)
    assert again.draft.trace.tokens == tokens


def test_check_tries_every_method_and_fails_a_model_that_does_not_think(
    cli, opening_folder, folder
):
    code, out, _ = cli("check", "--model", opening_folder, "--precision", "fp32", "--json")
    verdicts = {found["subject"]: found["verdict"] for found in map(json.loads, out.splitlines())}
    assert {"markers", "ceiling", "off switch", "pack", "method deer"} < verdicts.keys()
    assert (code, verdicts.pop("steering"), set(verdicts.values())) == (0, "absent", {"works"})
    code, out, _ = cli("check", "--model", folder, "--precision", "fp32")
    assert (code, "did not think between" in out) == (1, True)

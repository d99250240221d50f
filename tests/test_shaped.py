"""JSON answers and tool calls, and the sampling fields that clients send."""

import json

import pytest
import torch
from test_budget import METHODS, RAMBLE
from transformers import AutoModelForCausalLM

from thinkdial import OptionError
from thinkdial.options import AskOptions

SCHEMA = {
    "type": "object",
    "properties": {"n": {"$ref": "#/$defs/digit"}},
    "required": ["n"],
    "additionalProperties": False,
    "$defs": {"digit": {"enum": [1, 2, 3]}},
}
VALID = [{"n": 1}, {"n": 2}, {"n": 3}]
TOOLS = [
    {"type": "function", "function": {"name": "pick", "parameters": SCHEMA}},
    {"type": "function", "function": {"name": "rest"}},
]
CALL = '<tool_call>\n{"name": "pick", "arguments": {"n": 2}}\n</tool_call>'


@pytest.mark.parametrize("method", METHODS)
def test_a_random_model_gives_valid_json_and_calls_at_every_budget(model, method):
    requests = [
        (budget, "Why?", AskOptions(method=method, budget=budget, seed=budget, **shape))
        for budget in [*range(8), *range(8, 100, 13)]
        for shape in ({"json_schema": SCHEMA}, {"tools": TOOLS, "tool_choice": "pick"})
    ]
    for budget, reply in model.as_completed(requests):
        texts = [call["arguments"] for call in reply.tool_calls] + [reply.answer] * bool(
            reply.answer
        )
        assert [json.loads(text) in VALID for text in texts] == [True]
        assert (reply.thinking_tokens <= budget, reply.truncated) == (True, False)


@pytest.mark.parametrize(
    ("more", "keys"),
    [({}, ["n"]), ({"additionalProperties": True}, ["n", "m"]), ({"required": ["m"]}, ["n", "m"])],
)
def test_keys_are_invented_only_where_the_schema_asks_for_more(model, script, more, keys):
    script('<think>So.</think>[{"n": 1, "m": 2}]<|end|>', after_close='[{"n": 1, "m": 2}]')
    item = {"type": "object", "properties": {"n": {"const": 1}}} | more
    schema = {"type": "array", "items": item, "maxItems": 1}
    assert list(json.loads(model.ask("Why?", json_schema=schema).answer)[0]) == keys


@pytest.mark.parametrize("text", ["<think>So.<|end|>", "<think><|end|>", f"<think>{CALL}", "Two."])
def test_json_follows_however_the_thinking_ends(model, script, text):
    script(text)
    assert json.loads(model.ask("Why?", json_schema=SCHEMA).answer) in VALID


@pytest.mark.parametrize(
    ("text", "options", "answer", "count"),
    [
        (f"<think>So.</think>Let me.\n{CALL}<|end|>", {}, "Let me.", 1),
        (f"<think>So.{CALL}\n{CALL}<|end|>", {}, "", 2),
        (f"<think>So.{CALL}\n{CALL}<|end|>", {"one_call": True}, "", 1),
        (f"<think>So.</think>\n{CALL}<|end|>", {"json_schema": SCHEMA}, "", 1),
        ("<think>So.</think>Four.<|end|>", {}, "Four.", 0),
    ],
)
def test_calls_are_kept_out_of_the_answer(model, script, text, options, answer, count):
    script(text)
    *chunks, done = model.stream("Why?", tools=TOOLS, **options)
    assert done.reply.tool_calls == [{"name": "pick", "arguments": '{"n": 2}'}] * count
    assert "".join(c.text for c in chunks if c.kind == "answer") == done.reply.answer == answer


def test_a_call_that_is_cut_short_is_left_out(model, script):
    script("<think>" + RAMBLE, after_close=CALL)
    reply = model.ask("Why?", tools=TOOLS, budget=20, method="cut", max_answer_tokens=9)
    assert (reply.tool_calls, reply.answer, reply.truncated) == ([], "", True)


def test_earlier_calls_reach_a_template_that_would_drop_them(model):
    call = {"function": {"name": "pick", "arguments": {"n": 2}}}
    turns = [
        {"role": "assistant", "content": "", "tool_calls": [call]},
        {"role": "tool", "content": ""},
    ]
    assert CALL in model.driver.form.decode(model.driver.set_up(turns, AskOptions()).prompt)


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ({"json_schema": {"type": "array", "uniqueItems": True}}, "json_schema.*uniqueItems"),
        ({"json_schema": {"$ref": "other.json"}}, "json_schema"),
        ({"tools": TOOLS, "tool_choice": "walk"}, "walk"),
        ({"tools": [{"name": "pick"}]}, "tool 1"),
        ({"logit_bias": {"999999": 1}}, "logit_bias"),
    ],
)
def test_what_cannot_be_enforced_is_refused_by_name(model, options, named):
    with pytest.raises(OptionError, match=named):
        model.ask("Why?", **options)


def test_the_repetition_penalty_is_that_of_transformers(model, folder):
    options = AskOptions(method="off", temperature=0, repetition_penalty=1.8, max_answer_tokens=30)
    setup = model.driver.set_up("Why?", options)
    list(model.driver.run([(None, model.job_for(setup))]))
    reference, tokens = AutoModelForCausalLM.from_pretrained(folder), setup.draft.trace.tokens

    def generated(penalty):
        settings = {
            "do_sample": False,
            "max_new_tokens": len(tokens),
            "repetition_penalty": penalty,
        }
        return reference.generate(torch.tensor([setup.prompt]), **settings)[
            0, -len(tokens) :
        ].tolist()

    assert generated(1.8) == tokens != generated(1.0)


def test_bias_penalties_and_min_p_change_the_reply(model):
    options = {"method": "off", "max_answer_tokens": 40, "seed": 1}
    four = {model.driver.form.encode("4")[0]: 20}
    assert model.ask("Why?", logit_bias=four, **options).answer == "4" * 40
    assert (
        0
        < model.ask("Why?", logit_bias=four, frequency_penalty=2, **options).answer.count("4")
        < 15
    )
    assert model.ask("Why?", min_p=1, **options) == model.ask("Why?", temperature=0, **options)

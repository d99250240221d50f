"""Tries a model and its engine with a few short requests, and says what works."""

from collections.abc import Callable, Iterator
from typing import Any, Literal, NamedTuple, get_args

from thinkdial.api import Model
from thinkdial.options import AskOptions, Method
from thinkdial.reply import Reply

QUESTION = "How many whole numbers below 1,000 have digits that add up to 14?"
# Past Dynasor's first probe.
BUDGET, TIGHT_BUDGET, ANSWER_TOKENS = 80, 16, 8


class Finding(NamedTuple):
    subject: str
    verdict: Literal["works", "fails", "absent"]
    detail: str


def check(model: Model, on_step: Callable[[], object] | None = None) -> Iterator[Finding]:
    trials: dict[str, dict[str, Any]] = {
        "ceiling": {"method": "cut", "budget": TIGHT_BUDGET},
        "off switch": {"method": "off"},
        **{f"method {name}": {"method": name} for name in get_args(Method) if name != "off"},
        "added turn": {"method": "cut", "strategy": "wait"},
        "steering": {"method": "cut", "extend": 1},
    }
    if not model.pack.features:
        del trials["steering"]
    common = {"budget": BUDGET, "max_answer_tokens": ANSWER_TOKENS, "seed": 0}
    requests = ((name, QUESTION, AskOptions.parse(common | own)) for name, own in trials.items())
    outcomes = dict(model.as_completed(requests, on_step))

    plan = model.driver.plan
    yield Finding(
        "engine", "works", f"{plan.name}: {plan.precision}, {plan.context:,} tokens of context"
    )
    yield _markers(model, outcomes["method full"])
    kind = model.pack.predictor.config.kind
    read = "the text" if model.pack.predictor.config.reads_text else "hidden states"
    yield Finding("pack", "works", f"the {kind} predictor, which reads {read}")
    for name, own in trials.items():
        yield _judged(name, outcomes[name], wants_turn=len(own.keys() & {"strategy", "extend"}) > 0)
    if "steering" not in trials:
        yield Finding("steering", "absent", "the pack has no features; `thinkdial fit` finds some")


def _markers(model: Model, full: Reply | Exception) -> Finding:
    markers = f"{model.driver.form.opener_text!r} and {model.driver.form.closer_text!r}"
    if isinstance(full, Reply) and not full.thinking:
        return Finding("markers", "fails", f"the model did not think between {markers}")
    return Finding("markers", "fails" if isinstance(full, Exception) else "works", markers)


def _judged(name: str, reply: Reply | Exception, wants_turn: bool) -> Finding:
    if isinstance(reply, Exception):
        return Finding(name, "fails", str(reply))
    most = 0 if reply.method == "off" else reply.budget or 0
    faults = {
        "it thought past its budget": reply.thinking_tokens > most,
        "it gave no answer": not reply.answer,
        "it added no turn": wants_turn and not reply.turns,
        "it did not think": not reply.thinking_tokens and reply.ended != "off",
    }
    if found := [fault for fault, holds in faults.items() if holds]:
        return Finding(name, "fails", "; ".join(found))
    return Finding(name, "works", f"{reply.thinking_tokens} of {most} tokens, ended {reply.ended}")

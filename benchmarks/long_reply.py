"""thinkdial's own work for each token, at the start and at the end of a very long reply."""

import tempfile
import time
from pathlib import Path

import numpy as np
from overhead import timing
from tiny_setup import make_model, make_pack, problems

import thinkdial
from thinkdial.options import AskOptions

LONG_REPLY, STRETCH = 32_000, 4_000
WAYS = {
    "guided": {"method": "guided"},
    "auto": {"method": "auto", "thrift": 0},
    "dynasor": {"method": "dynasor"},
    "turns": {"method": "cut", "extend": 120, "turn_tokens": 128},
}


def own_work(model, way: dict) -> list[float]:
    """Microseconds a token outside the forward pass, in the first and in the last stretch."""
    form, engine = model.driver.form, model.driver.plan.engine
    bias = dict.fromkeys([*form.closer, *form.end_ids, *form.call_openers[0]], -100)
    bias |= dict.fromkeys(form.encode(".\n\n"), 2)
    options = {"budget": LONG_REPLY, "max_answer_tokens": 1, "seed": 0, "logit_bias": bias}
    setup = model.driver.set_up(problems(1)[0]["question"], AskOptions.parse(options | way))
    spent, own = [], []
    with timing((engine.runner, "run")) as (forward,):
        for _ in model.driver.steps(model.job_for(setup), setup.draft.take_chunks):
            spent.append(len(setup.draft.trace) + setup.draft.probe_tokens)
            own.append(time.perf_counter() - forward.seconds)
    length = max(spent)
    if length < 0.9 * LONG_REPLY:
        raise RuntimeError(f"the reply ended after {length} tokens")
    times = np.interp([0, STRETCH, length - STRETCH, length], np.maximum.accumulate(spent), own)
    return [round(1e6 * seconds / STRETCH) for seconds in np.diff(times)[::2]]


def measure(_) -> dict:
    with tempfile.TemporaryDirectory() as name:
        path, flags = make_model(Path(name))
        model = thinkdial.load(path, pack=make_pack(Path(name), flags))
        model.ask("Warm up.", budget=64)
        found = {name: own_work(model, way) for name, way in WAYS.items()}
    return {"tokens": LONG_REPLY, "stretch": STRETCH, "microseconds_a_token": found}

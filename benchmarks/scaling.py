"""How time and memory grow with the size of a job, and the work per token with a reply's length."""

import tempfile
import time
from pathlib import Path

import numpy as np
from overhead import timing
from tiny_setup import cost_of, make_model, make_pack, problems, traces, write_rows

import thinkdial
from thinkdial.options import AskOptions

USUAL = 200
LONG_REPLY, STRETCH = 32_000, 4_000
WAYS = {
    "cut": {"method": "cut"},
    "guided": {"method": "guided"},
    "auto": {"method": "auto", "thrift": 0},
    "dynasor": {"method": "dynasor"},
    "turns": {"method": "cut", "extend": 1000, "turn_tokens": 128},
}


def commands(folder: Path, on_model: list, fit_flags: list, count: int) -> dict:
    folder.mkdir()
    asked = write_rows(folder / "asked.jsonl", problems(count))
    data = write_rows(folder / "traces.jsonl", traces(count + count // 10))
    reply = [*on_model, "--budget", 64, "--max-answer-tokens", 16]
    fit = ["fit", "--out", folder / "pack", "--data", data, "--limit", count, *fit_flags]
    fit += ["--contexts", count // 100, "--wrong-answers", count // 20, "--epochs", 3]
    fit += ["--calibration-problems", count // 10]
    jobs = {
        "run": ["run", asked, "--out", folder / "out.jsonl", *reply],
        "eval": ["eval", asked, "--out", folder / "eval", "--cap", 96, *reply],
        "report": ["report", folder / "eval"],
    }
    for stage in "collect", "train", "sae", "effect", "steering":
        jobs[f"fit {stage}"] = [*fit, "--stage", stage]
    caps = ["--thinking-cap", 128, "--answer-cap", 16]
    jobs["fit calibrate"] = [*fit, "--stage", "calibrate", *caps]
    return {name: cost_of(*job)._asdict() for name, job in jobs.items()}


def long_reply(model, way: dict) -> list[float]:
    """Microseconds a token outside the forward pass, in the first and in the last stretch."""
    form, engine = model.driver.form, model.driver.plan.engine
    bias = dict.fromkeys([*form.closer, *form.end_ids, *form.call_openers[0]], -100)
    bias |= dict.fromkeys(form.encode(".\n\n"), 2)
    options = {"budget": LONG_REPLY, "max_answer_tokens": 1, "seed": 0, "logit_bias": bias}
    setup = model.driver.set_up(problems(1)[0]["question"], AskOptions.parse(options | way))
    spent, own = [], []
    with timing((engine.runner, "run")) as (forward,):
        for _ in model.driver.steps(model.job_for(setup), setup.draft.take_chunks):
            spent.append(len(setup.draft.trace))
            own.append(time.perf_counter() - forward.seconds)
    length = max(spent)
    if length < 0.9 * LONG_REPLY:
        raise RuntimeError(f"the reply ended after {length} tokens")
    times = np.interp([0, STRETCH, length - STRETCH, length], np.maximum.accumulate(spent), own)
    return [round(1e6 * seconds / STRETCH, 1) for seconds in np.diff(times)[::2]]


def measure(_) -> dict:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        model, flags = make_model(folder)
        pack = make_pack(folder, flags)
        on_model = ["--model", model, "--pack", pack]
        sizes = {n: commands(folder / str(n), on_model, flags, n) for n in (USUAL, 10 * USUAL)}
        loaded = thinkdial.load(model, pack=pack)
        loaded.ask("Warm up.", budget=64)
        replies = {name: long_reply(loaded, way) for name, way in WAYS.items()}
    return {"by_problems": sizes, "reply_tokens": LONG_REPLY, "microseconds_a_token": replies}

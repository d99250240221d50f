"""Tokens a second on thinkdial and its peers, one after the other, each in a process of its own.

Reading 64 long prompts would take the peers hours. So each engine decodes from a cache that is
filled without the model, by its own means, and in which no two requests share memory.
"""

import json
import os
import subprocess
import sys
import time
from pathlib import Path
from statistics import median

import numpy as np
import psutil
import torch
from isolated import in_own_process
from results import DEVICE, FLOAT

# Requests, and tokens of context in each.
DECODING = [(64, 512), (64, 2048), (8, 512), (1, 512)]
PROMPT, STEPS = 512, {"cpu": 8, "cuda": 128}[DEVICE]
REASONED, REASONED_TOKENS = 4, 384


def prompts(requests: int, context: int) -> list[list[int]]:
    return (
        np.random.default_rng([requests, context]).integers(256, size=(requests, context)).tolist()
    )


def seconds(work) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def warmed(measure_once, *case):
    """A GPU is slow the first time that it meets a shape, and then quick enough to repeat."""
    first = measure_once(*case)
    return first if DEVICE == "cpu" or not first else median(measure_once(*case) for _ in range(3))


def thinkdial_rates(arguments) -> list[float]:
    import thinkdial
    from thinkdial.engines.local.pages import Cache, pages_for
    from thinkdial.evals.problems import load_problems
    from thinkdial.options import AskOptions, EvalOptions
    from thinkdial.program import Generate

    model = thinkdial.load(arguments.model)
    driver, engine = model.driver, model.driver.plan.engine

    def generate(contexts: list[list[int]], count: int) -> None:
        def program():
            yield Generate(count, banned=driver.form.end_ids)

        jobs = [driver.set_up("?", AskOptions(temperature=0)).job(program()) for _ in contexts]
        for job, context in zip(jobs, contexts, strict=True):
            job.prompt = context
        list(driver.run((None, job) for job in jobs))

    def empty_cache() -> None:
        while kept := engine.scheduler._kept:
            kept.pop().truncate(0)

    def decoding(requests: int, context: int) -> float:
        generate(prompts(1, 64), 1)
        kept, contexts = engine.scheduler._kept, prompts(requests, context)
        written = kept[-1].pages[0]
        for tokens in contexts:
            kept.append(cache := Cache(engine.pool))
            cache.tokens = tokens[:-1]
            cache.pages.extend(engine.pool.take(written) for _ in range(pages_for(context - 1)))
        rate = requests * STEPS / seconds(lambda: generate(contexts, STEPS))
        empty_cache()
        return rate

    def reasoning() -> float:
        """One request gains from guesses, so it is timed on real thinking."""
        chosen = load_problems(arguments.problems, EvalOptions(limit=REASONED), sys.exit)
        options = {"method": "cut", "seed": 0, "max_answer_tokens": 1}
        tokens = spent = 0
        for problem in chosen.problems:
            model.ask(problem.question, budget=1, **options)
            start = time.perf_counter()
            tokens += model.ask(problem.question, budget=REASONED_TOKENS, **options).total_tokens
            spent += time.perf_counter() - start
        return tokens / spent

    def prefill() -> float:
        empty_cache()
        return PROMPT / seconds(lambda: generate(prompts(1, PROMPT), 1))

    rates = [warmed(decoding, *case) if case[0] > 1 else warmed(reasoning) for case in DECODING]
    return [*rates, warmed(prefill)]


@torch.inference_mode()
def transformers_rates(arguments) -> list[float | None]:
    """A case that does not fit is left out."""
    from transformers import AutoModelForCausalLM

    model = AutoModelForCausalLM.from_pretrained(arguments.model, dtype=FLOAT).to(DEVICE)

    def step(tokens: list[list[int]], cache=None):
        ids = torch.tensor(tokens, device=DEVICE)
        out = model(ids, cache=cache, use_cache=True, logits_to_keep=1)
        return out.logits.argmax(-1).tolist(), out.cache

    def decoding(requests: int, context: int) -> float | None:
        _, cache = step(prompts(1, 1))
        needed = requests * context * sum(2 * layer.keys.nbytes for layer in cache.layers)
        if needed > psutil.virtual_memory().available:
            return None
        for layer in cache.layers:
            layer.keys, layer.values = (
                half.repeat(requests, 1, context, 1) for half in (layer.keys, layer.values)
            )
        tokens, _ = step(prompts(requests, 1), cache)
        steps = range(STEPS // 4)
        return requests * len(steps) / seconds(lambda: [step(tokens, cache) for _ in steps])

    rates = [warmed(decoding, *case) for case in DECODING]
    return [*rates, PROMPT / warmed(seconds, lambda: step(prompts(1, PROMPT)))]


def vllm_rates(arguments) -> list[float]:
    environment = os.environ | {
        "VLLM_NO_USAGE_STATS": "1",
        "DO_NOT_TRACK": "1",
        "VLLM_HOST_IP": "127.0.0.1",
        "GLOO_SOCKET_IFNAME": "lo",
        "VLLM_CPU_KVCACHE_SPACE": "10",
        # By default vLLM keeps a core back for its front end.
        "VLLM_CPU_OMP_THREADS_BIND": f"0-{os.cpu_count() - 1}",
    }

    def run(cases: list, count: int, fills: bool) -> list[float]:
        job = {"model": arguments.model, "count": count, "fills": fills}
        job["batches"] = [prompts(*case) for case in cases]
        command = [arguments.vllm_python, Path(__file__).with_name("in_vllm.py")]
        out = subprocess.check_output(command, input=json.dumps(job), env=environment, text=True)
        return json.loads(next(line for line in out.splitlines() if line.startswith("SECONDS"))[7:])

    times = zip(DECODING, run(DECODING, STEPS, fills=True), strict=True)
    rates = [requests * STEPS / spent for (requests, _), spent in times]
    return [*rates, PROMPT / run([(1, PROMPT)], 1, fills=False)[0]]


def llama_rates(arguments) -> list[float]:
    def run(requests: int, context: int) -> dict:
        sizes = f"-npl {requests} -npp {context} -ntg {STEPS} -c {requests * (context + 256)}"
        flags = f"-pps -t {os.cpu_count()} --output-format jsonl {sizes}".split()
        out = subprocess.check_output([arguments.llama_bench, "-m", arguments.gguf, *flags])
        return json.loads(next(line for line in out.splitlines() if line.startswith(b"{")))

    found = {case: run(*case) for case in DECODING}
    return [*(one["speed_tg"] for one in found.values()), found[1, PROMPT]["speed_pp"]]


def measure(arguments) -> dict:
    engines = {"thinkdial": thinkdial_rates, "transformers": transformers_rates}
    engines |= {"vLLM": vllm_rates} if arguments.vllm_python else {}
    engines |= {"llama.cpp": llama_rates} if arguments.gguf else {}
    rates = {}
    for name, rates_of in engines.items():
        rates[name] = [rate and round(rate, 1) for rate in in_own_process(rates_of, arguments)]
        print(name, rates[name], flush=True)
    return {"decoding": DECODING, "prompt": PROMPT, "tokens_per_second": rates}

"""The server's throughput beside that of `run`, and what a long prompt costs other streams."""

import sys
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from openai import OpenAI
from server import served

import thinkdial
from thinkdial.evals.problems import load_problems
from thinkdial.options import FIXED_DATE, AskOptions, EvalOptions

CLIENTS, STREAMS = 32, 4
OPTIONS = {"budget": 64, "max_answer_tokens": 16, "seed": 0, "date": str(FIXED_DATE)}
LONG_PROMPT = " the" * 1500


def as_run_does(model, questions: list[str]) -> int:
    return sum(reply.total_tokens for reply in model.ask_many(questions, **OPTIONS))


def through_the_server(ask, questions: list[str]) -> int:
    def streamed(question: str) -> int:
        *_, last = ask(question, OPTIONS, stream=True, stream_options={"include_usage": True})
        return last.usage.completion_tokens

    with ThreadPoolExecutor(CLIENTS) as clients:
        return sum(clients.map(streamed, questions))


def longest_chunk(model) -> float:
    steps, request = [time.perf_counter()], (None, LONG_PROMPT, AskOptions(budget=0, max_tokens=1))
    list(model.as_completed([request], lambda: steps.append(time.perf_counter())))
    return np.diff(steps).max()


def long_prompt(ask, word: int) -> dict:
    """The streams repeat one word, since a blank token is not sent until the next one comes."""
    arrivals: list[list[float]] = [[] for _ in range(STREAMS)]
    stop = threading.Event()

    def listen(times: list[float]) -> None:
        with ask("Go on.", {"budget": 0, "logit_bias": {word: 100}}, stream=True) as stream:
            for _ in stream:
                times.append(time.perf_counter())
                if stop.is_set():
                    return

    with ThreadPoolExecutor(STREAMS) as clients:
        listeners = [clients.submit(listen, times) for times in arrivals]
        while min(map(len, arrivals)) < 20 and not any(one.done() for one in listeners):
            time.sleep(0.05)
        reply = ask(LONG_PROMPT, {"budget": 0, "max_tokens": 1})
        stop.set()
    gap = max(np.diff(times[1:]).max() for times in arrivals)
    return {"prompt_tokens": reply.usage.prompt_tokens, "longest_gap": gap}


def measure(arguments) -> dict:
    chosen = load_problems(arguments.problems, EvalOptions(limit=2 * CLIENTS), sys.exit)
    questions = [problem.question for problem in chosen.problems]
    model = thinkdial.load(arguments.model, batch_size=CLIENTS)
    with served("--model", arguments.model, "--batch-size", str(CLIENTS)) as (url, _):
        create = OpenAI(base_url=f"{url}/v1", api_key="none").chat.completions.create

        def ask(question: str, options: dict, **fields):
            messages = [{"role": "user", "content": question}]
            return create(model=arguments.model, messages=messages, extra_body=options, **fields)

        model.ask("Warm up.", **OPTIONS | {"budget": 1})
        ask("Warm up.", OPTIONS | {"budget": 1})
        sides = [("run", as_run_does, model), ("server", through_the_server, ask)]
        tokens, seconds = Counter(), Counter()
        # Each side goes first once, so that a drift in the machine's speed favours neither.
        for half, order in (questions[:CLIENTS], sides), (questions[CLIENTS:], sides[::-1]):
            for name, answer, means in order:
                start = time.perf_counter()
                tokens[name] += answer(means, half)
                seconds[name] += time.perf_counter() - start
        delay = long_prompt(ask, model.driver.form.encode(" word")[0])
        delay["longest_chunk"] = longest_chunk(model)
    rates = {name: tokens[name] / seconds[name] for name in tokens}
    return {"clients": CLIENTS, "tokens_per_second": rates, "long_prompt": delay}

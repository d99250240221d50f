"""Every feature through every interface, for one question and for many, on a tiny model."""

import json
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, redirect_stderr, suppress
from functools import partial
from io import StringIO
from pathlib import Path
from unittest.mock import patch

import requests
from server import served
from tiny_setup import make_model, make_pack, problems, write_rows

import thinkdial
from thinkdial.cli.main import main as command_line

SIZES, CLIENTS = (1, 64), 32
COMMON = {"budget": 192, "max_answer_tokens": 32, "seed": 0}
FEATURES = {
    **{name: {"method": name} for name in ("cut", "guided", "auto", "dynasor", "deer")},
    "steered turn": {"method": "cut", "extend": 1},
    "JSON": {"json_schema": json.dumps({"type": "array", "items": {"type": "integer"}})},
}


def in_python(model, questions: list[str], options: dict) -> int:
    return sum(reply.total_tokens for reply in model.ask_many(questions, **options))


def by_command(model, questions: list[str], options: dict) -> int:
    """`run`, less the start, which has a benchmark of its own."""
    with tempfile.TemporaryDirectory() as name:
        out = Path(name, "out.jsonl")
        asked = write_rows(Path(name, "in.jsonl"), [{"question": q} for q in questions])
        flags = [f"--{name.replace('_', '-')}={value}" for name, value in options.items()]
        loaded = patch("thinkdial.cli.run.open_model", lambda _: model)
        with loaded, redirect_stderr(StringIO()), suppress(SystemExit):
            command_line(["run", str(asked), "--out", str(out), *flags])
        return sum(json.loads(line)["total_tokens"] for line in out.read_text().splitlines())


def over_http(url: str, questions: list[str], options: dict) -> int:
    def ask(question: str) -> int:
        body = options | {"messages": [{"role": "user", "content": question}]}
        response = requests.post(f"{url}/v1/chat/completions", json=body)
        response.raise_for_status()
        return response.json()["usage"]["completion_tokens"]

    with ThreadPoolExecutor(CLIENTS) as clients:
        return sum(clients.map(ask, questions))


def rate(answer, count: int, options: dict) -> int:
    questions = [row["question"] for row in problems(count)]
    answer(["Warm up with 2."], options)
    start = time.perf_counter()
    return round(answer(questions, options) / (time.perf_counter() - start))


def measure(_) -> dict:
    from llama_server import LlamaServer, write_gguf

    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        path, flags = make_model(folder)
        pack = make_pack(folder, flags)
        model, on_model = thinkdial.load(path, pack=pack), [f"--model={path}", f"--pack={pack}"]
        upstream = stack.enter_context(LlamaServer(write_gguf(path))).url
        server, _ = stack.enter_context(served(*on_model))
        proxy, _ = stack.enter_context(served(*on_model, "--upstream", upstream))
        interfaces = {
            "Python": partial(in_python, model),
            "run": partial(by_command, model),
            "server": partial(over_http, server),
            "proxy": partial(over_http, proxy),
        }
        rates = {
            feature: {
                name: [rate(answer, count, COMMON | options) for count in SIZES]
                for name, answer in interfaces.items()
            }
            for feature, options in FEATURES.items()
        }
    return {"questions": SIZES, "tokens_per_second": rates}

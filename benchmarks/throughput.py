"""Generated tokens a second for one batch, on thinkdial and its peers, one after the other.

Every engine gets the same prompts as token ids, decodes greedily to a fixed length, and is timed
from the first request to the last token, after a warm-up.
"""

import argparse
import json
import os
import socket
import subprocess
import time
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import results
import torch
from isolated import in_own_process
from results import DEVICE

from thinkdial.options import DEFAULT_MODEL, AskOptions

START_SECONDS = 600
DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


@contextmanager
def thinkdial_engine(arguments):
    import thinkdial
    from thinkdial.program import Generate

    driver = thinkdial.load(arguments.model, batch_size=arguments.requests).driver

    def generate(prompts, count):
        def program():
            yield Generate(count, banned=driver.form.end_ids)

        jobs = [driver.set_up("?", AskOptions(temperature=0)).job(program()) for _ in prompts]
        for job, prompt in zip(jobs, prompts, strict=True):
            job.prompt = prompt
        return sum(len(job.trace) for job, _ in driver.run((job, job) for job in jobs))

    yield generate


@contextmanager
def transformers_engine(arguments):
    from transformers import AutoModelForCausalLM

    model = AutoModelForCausalLM.from_pretrained(arguments.model, dtype=torch.bfloat16).to(DEVICE)

    def generate(prompts, count):
        ids = torch.tensor(prompts, device=DEVICE)
        lengths = {"min_new_tokens": count, "max_new_tokens": count}
        out = model.generate(
            ids, attention_mask=torch.ones_like(ids), do_sample=False, use_cache=True, **lengths
        )
        return out.cpu().numel() - ids.numel()

    yield generate


@contextmanager
def server(command, model, environment=None):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    url = f"http://127.0.0.1:{port}"
    command = [*map(str, command), "--host", "127.0.0.1", "--port", str(port)]
    process = subprocess.Popen(command, env=os.environ | (environment or {}))

    def complete(prompt, count):
        body = {
            "model": model,
            "prompt": prompt,
            "max_tokens": count,
            "temperature": 0,
            "ignore_eos": True,
        }
        request = urllib.request.Request(
            f"{url}/v1/completions", json.dumps(body).encode(), {"Content-Type": "application/json"}
        )
        with DIRECT.open(request, timeout=3600) as response:
            return json.load(response)["usage"]["completion_tokens"]

    def generate(prompts, count):
        with ThreadPoolExecutor(len(prompts)) as threads:
            return sum(threads.map(complete, prompts, [count] * len(prompts)))

    try:
        for _ in range(START_SECONDS):
            try:
                DIRECT.open(f"{url}/health", timeout=5).close()
                break
            except OSError:
                if process.poll() is not None:
                    raise RuntimeError(f"{command[0]} did not start") from None
                time.sleep(1)
        yield generate
    finally:
        process.terminate()
        process.wait()


def vllm_engine(arguments):
    command = [
        *(arguments.vllm_python, "-m", "vllm.entrypoints.openai.api_server", "--enforce-eager"),
        *("--model", arguments.model, "--max-num-seqs", arguments.requests),
        *("--max-model-len", arguments.context + arguments.tokens + 16),
    ]
    environment = {
        "VLLM_NO_USAGE_STATS": "1",
        "DO_NOT_TRACK": "1",
        "VLLM_HOST_IP": "127.0.0.1",
        "GLOO_SOCKET_IFNAME": "lo",
        "VLLM_CPU_KVCACHE_SPACE": "4",
        # By default vLLM keeps a core back for its front end.
        "VLLM_CPU_OMP_THREADS_BIND": f"0-{os.cpu_count() - 1}",
    }
    return server(command, arguments.model, environment)


def llama_engine(arguments):
    context = arguments.requests * (arguments.context + arguments.tokens + 16)
    command = [
        arguments.llama_server,
        "-m",
        arguments.gguf,
        "-np",
        arguments.requests,
        "-c",
        context,
    ]
    return server([*command, "-t", os.cpu_count()], arguments.model)


ENGINES = {
    "thinkdial": thinkdial_engine,
    "vllm": vllm_engine,
    "llama.cpp": llama_engine,
    "transformers": transformers_engine,
}


def measure(name, arguments) -> float:
    from transformers import AutoTokenizer

    # Plain prose, since llama.cpp fails on the broken characters that follow random tokens.
    text = " ".join((Path(__file__).parents[1] / "LICENSE").read_text().split())
    ids = AutoTokenizer.from_pretrained(arguments.model).encode(text)
    prompts = [
        np.resize(np.roll(ids, -23 * n), arguments.context).tolist()
        for n in range(2 * arguments.requests)
    ]
    warm_up, timed = prompts[arguments.requests :], prompts[: arguments.requests]
    with ENGINES[name](arguments) as generate:
        # A GPU compiles kernels for each shape that it meets.
        generate(*((warm_up, arguments.tokens) if DEVICE == "cuda" else (warm_up[:2], 2)))
        start = time.perf_counter()
        tokens = generate(timed, arguments.tokens)
        seconds = time.perf_counter() - start
    if tokens != arguments.requests * arguments.tokens:
        raise RuntimeError(f"{name} generated {tokens} tokens")
    return round(tokens / seconds, 1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default=DEFAULT_MODEL)
    parser.add_argument("--vllm-python", help="the Python of vLLM's environment")
    parser.add_argument("--llama-server")
    parser.add_argument("--gguf", help="the model at Q8_0")
    parser.add_argument("--requests", type=int, default=64)
    parser.add_argument("--context", type=int, default=16, help="tokens in each prompt")
    parser.add_argument("--tokens", type=int, default=32, help="tokens generated for each")
    arguments = parser.parse_args()

    rates, programs = {}, {"vllm": arguments.vllm_python, "llama.cpp": arguments.llama_server}
    for name in (name for name in ENGINES if programs.get(name, True)):
        rates[name] = in_own_process(measure, name, arguments)
        print(name, rates[name], flush=True)
    fastest_peer = max(rate for name, rate in rates.items() if name != "thinkdial")
    sizes = {name: getattr(arguments, name) for name in ("requests", "context", "tokens")}
    ratio = round(rates["thinkdial"] / fastest_peer, 2)
    found = sizes | {"tokens_per_second": rates, "times_fastest_peer": ratio}
    results.save(f"throughput_{DEVICE}", found)


if __name__ == "__main__":
    main()

"""Peak resident memory of one `thinkdial ask`, and of the engine with its whole cache in use."""

import json
import resource
import subprocess
import sys

import results

import thinkdial

QUESTION = "How many primes lie below 100?"


def main() -> None:
    command = [sys.executable, "-m", "thinkdial", "ask", QUESTION, "--budget", "100", "--json"]
    reply = json.loads(subprocess.check_output([*command, "--max-tokens", "200"]))

    # Long replies would take hours to fill the cache, so every page is written directly.
    model = thinkdial.load()
    engine = model.driver.plan.engine
    for page in range(engine.pool.size):
        engine.runner.storage.prepare(page, copy_of=0)
    model.ask_many([f"{n}. {QUESTION}" for n in range(128)], budget=4, max_tokens=12)
    figures = {
        "one_request_gb": results.peak_gb(resource.RUSAGE_CHILDREN),
        "one_request_tokens": reply["total_tokens"],
        "full_cache_gb": results.peak_gb(resource.RUSAGE_SELF),
        "cache_tokens": model.driver.plan.capacity,
    }
    results.save("memory", figures)


if __name__ == "__main__":
    main()

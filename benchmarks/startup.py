"""Seconds until the command line, or an import, first has something to say."""

import subprocess
import sys
import time

from tiny_setup import COMMAND

RUNS = 5


def until_output(command: list[str]) -> float:
    start = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as process:
        process.stdout.read(1)
        process.kill()
    return round(time.perf_counter() - start, 2)


def measure(arguments) -> dict:
    """Each is the median of several runs, after one that fills the caches."""
    ask = [*COMMAND, "ask", "Is 91 prime?", "--model", arguments.model]
    commands = {
        "--help": [*COMMAND, "--help"],
        "import thinkdial": [sys.executable, "-c", "import thinkdial; print()"],
        "an error in the options": [*ask, "--budget", "-2"],
        "ask, to its first token": [*ask, "--budget", "400"],
    }
    seconds = {}
    for name, command in commands.items():
        _, *runs = (until_output(command) for _ in range(1 + RUNS))
        seconds[name] = sorted(runs)[RUNS // 2]
    return {"seconds": seconds}

"""A tiny random model with a whole pack, on which thinkdial's own work is nearly all there is."""

import json
import random
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
import tiny

COMMAND = [sys.executable, "-m", "thinkdial"]
# A process starts with its parent's peak of memory, so its parent must be a small one.
MEASURE = """import resource, subprocess, sys
subprocess.check_call(sys.argv[1:], stdout=subprocess.DEVNULL)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"""
# A random model steers nothing, so every feature is let through.
FIT_SIZES = "--sae-features 256 --candidates 2 --steer-tokens 8 --least-effect -1 --turn-tokens 8"


class Cost(NamedTuple):
    seconds: float
    peak_mb: int


def cost_of(*arguments: object) -> Cost:
    """Of one `thinkdial` command."""
    start = time.perf_counter()
    peak = subprocess.check_output([sys.executable, "-c", MEASURE, *COMMAND, *map(str, arguments)])
    return Cost(round(time.perf_counter() - start, 2), int(peak) // 1024)


def write_rows(path: Path, rows: list[dict]) -> Path:
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def problems(count: int) -> list[dict]:
    question = "What is {} and two? Put your final answer within \\boxed{{}}."
    return [{"question": question.format(n), "answer": n + 2} for n in range(count)]


def traces(count: int) -> list[dict]:
    def trace(n: int) -> str:
        checks = "Wait, I should check that again.\n\n" * random.Random(n).randint(2, 30)
        return f"<think>\n{checks}So the answer is four.\n</think>\nIt is \\boxed{{4}}."

    return [row | {"generations": [trace(n)]} for n, row in enumerate(problems(count))]


def make_model(folder: Path) -> tuple[Path, list[object]]:
    """The model's folder, and the flags that `fit` needs for it."""
    model = tiny.make_model(folder / "model", "qwen3", "opens", max_position_embeddings=40_000)
    strategies = folder / "strategies.toml"
    strategies.write_text('[count]\ndescription = "counts"\nkeywords = ["number", "two", "four"]\n')
    judge = tiny.make_encoder(folder / "judge")
    flags = ["--model", model, "--judge-model", judge, "--strategies", strategies]
    return model, [*flags, *FIT_SIZES.split()]


def make_pack(folder: Path, flags: list[object]) -> Path:
    data, pack = write_rows(folder / "traces.jsonl", traces(48)), folder / "pack"
    for stage in "length", "steering":
        cost_of("fit", "--out", pack, "--data", data, "--stage", stage, *flags)
    return pack

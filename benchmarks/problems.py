"""Draws the fitting, tuning and development problems from the GSM8K and MATH training sets.

The three sets never overlap. Each is 70% MATH, of all levels, and 30% GSM8K.
"""

import argparse
import gzip
import json
import random
from pathlib import Path

SIZES = {"dev": 100, "tune": 200, "fit": 400}
INSTRUCTION = "\n\nPut your final answer within \\boxed{}."


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gsm8k", type=Path, required=True, help="train.jsonl.gz")
    parser.add_argument("--math", type=Path, required=True, help="math.json.gz")
    parser.add_argument("--exclude", type=Path, help="JSON: {math_train: {reason: [row, ...]}}")
    parser.add_argument("--out", type=Path, required=True)
    arguments = parser.parse_args()

    reasons = json.loads(arguments.exclude.read_bytes())["math_train"] if arguments.exclude else {}
    excluded = {row for rows in reasons.values() for row in rows}
    math = [
        {
            "id": f"math/{n}",
            "question": r["problem"],
            "answer": r["answer"],
            "level": r["difficulty"],
        }
        for n, r in enumerate(json.loads(gzip.decompress(arguments.math.read_bytes())))
        if n not in excluded
    ]
    gsm8k = [
        {"id": f"gsm8k/{n}", "question": r["question"], "answer": r["answer"].split("#### ")[-1]}
        for n, r in enumerate(
            map(json.loads, gzip.decompress(arguments.gsm8k.read_bytes()).splitlines())
        )
    ]
    dice = random.Random(0)
    dice.shuffle(math)
    dice.shuffle(gsm8k)

    arguments.out.mkdir(parents=True, exist_ok=True)
    for name, size in SIZES.items():
        rows = [(gsm8k if n % 10 in (2, 5, 8) else math).pop() for n in range(size)]
        for row in rows:
            # Users ask both ways, so the predictor sees both. Graded runs always ask for the box.
            if name != "fit" or dice.random() < 0.5:
                row["question"] += INSTRUCTION
        text = "".join(json.dumps(row) + "\n" for row in rows)
        (arguments.out / f"{name}.jsonl").write_text(text, encoding="utf-8")


if __name__ == "__main__":
    main()

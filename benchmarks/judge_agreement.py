"""How often the judge agrees with the people who labelled ReasoningFlow's spans."""

import argparse
import json
import random
from pathlib import Path

import numpy as np
import results

from thinkdial.driver import Driver
from thinkdial.intervals import mean_interval
from thinkdial.judge.judge import Judge
from thinkdial.options import JudgeOptions, LoadOptions
from thinkdial.strategies import BUILT_IN, read_strategies

# Its other labels match no strategy: reflection is any remark on the work, right or wrong.
LABELS = {"understand": "restatement", "plan": "planning", "hypothesize": "assumption"}
MOST_EACH = 100


def agreement(judge: Judge, spans: list[dict], strategy: str) -> dict:
    """On as many spans with the label as without, so that a guess scores a half."""
    dice = random.Random(0)
    sides = [[s for s in spans if (s["label"] == LABELS[strategy]) == has] for has in (True, False)]
    count = min(MOST_EACH, *map(len, sides))
    texts = [(strategy, span["text"]) for side in sides for span in dice.sample(side, count)]
    said = np.array([bool(found) for found in judge.matches(texts)])
    return {
        "spans": 2 * count,
        "agreement": mean_interval(said == np.repeat([True, False], count)).to_dict(),
        "found": said[:count].mean(),
        "false_alarms": said[count:].mean(),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="the labelled JSON files of ReasoningFlow")
    arguments = parser.parse_args()

    nodes = (json.loads(path.read_bytes())["nodes"] for path in sorted(arguments.folder.iterdir()))
    spans = [span for file in nodes for span in file if span["source"] == "response"]
    judge = Judge(read_strategies(BUILT_IN), JudgeOptions(), Driver(LoadOptions()))
    found = {strategy: agreement(judge, spans, strategy) for strategy in LABELS}
    results.save("judge_agreement", {"judge": judge.name, "strategies": found})


if __name__ == "__main__":
    main()

"""Does guided thinking end by itself, as accurately and as cheaply as cut?

This runs `thinkdial eval`, so it goes on after a kill, and checks the ceiling too.
"""

import argparse
import sys
from collections import Counter
from pathlib import Path

import results

import thinkdial
from thinkdial.evals.problems import load_problems
from thinkdial.evals.run import Evaluation
from thinkdial.evals.settings import settings_for
from thinkdial.intervals import mean_interval
from thinkdial.options import EvalOptions
from thinkdial.report.comparing import difference
from thinkdial.report.results import read_results


def summarise(setting, cut) -> dict:
    records = setting.records
    landed = [record for record in records if record["ended"] == "natural"]
    summary = {
        "n": len(records),
        "over_budget": sum(record["thinking_tokens"] > setting.budget for record in records),
        "without_answer": sum(not record["answered"] for record in records),
        "truncated_answers": sum(record["truncated"] for record in records),
        "grader_errors": sum(record["correct"] is None for record in records),
        "ended": dict(Counter(record["ended"] for record in records)),
        "brisk": sum(record["brisk"] for record in records),
        "natural_after_lead_in": sum(record["led_in"] for record in landed),
        "natural_thinking_tokens": sum(r["thinking_tokens"] for r in landed) // max(len(landed), 1),
    }
    for name in "correct", "thinking_tokens", "total_tokens":
        summary[name] = mean_interval(setting.column(name)).to_dict()
    if setting is not cut:
        gap = difference(setting, cut)
        summary["minus_cut"] = {"correct": gap.accuracy.to_dict(), "tokens": gap.tokens.to_dict()}
    return summary


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("problems", help="a file of questions and answers")
    parser.add_argument("--out", type=Path, required=True, help="the folder for whole replies")
    parser.add_argument("--name", default="landing")
    parser.add_argument("--method", action="append", help="as in eval; cut always runs")
    parser.add_argument("--budget", type=int, default=768)
    parser.add_argument("--limit", type=int)
    arguments = parser.parse_args()

    methods = "cut", *(arguments.method or ["guided"])
    options = EvalOptions(method=methods, budget=[arguments.budget], limit=arguments.limit)
    chosen, model = load_problems(arguments.problems, options, sys.exit), thinkdial.load()
    evaluation = Evaluation(model, chosen, options, arguments.out, sys.exit)
    evaluation.run(settings_for(options, {"max_answer_tokens": 2048}))

    cut, *others = read_results(arguments.out)[0].settings
    figures = {
        "budget": arguments.budget,
        "pack": model.pack.digest,
        "settings": {setting.name: summarise(setting, cut) for setting in (cut, *others)},
    }
    results.save(arguments.name, figures)
    results.save_records(arguments.name, arguments.out)


if __name__ == "__main__":
    main()

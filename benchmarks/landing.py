"""Does guided thinking end by itself, as accurately and as cheaply as cut?

Every setting sees the same problems and seed, in one mixed batch. The run also checks the ceiling,
and times guidance and peak memory. Records hold no problem text; --texts keeps it for reading.
"""

import argparse
import json
import time
from collections import Counter
from contextlib import ExitStack
from pathlib import Path
from unittest.mock import patch

import results
import torch

import thinkdial
from thinkdial.engines.local.request import Request
from thinkdial.fit.collect import DATE
from thinkdial.fit.scores import mean_with_interval
from thinkdial.grading.maths import MathGrader
from thinkdial.methods import catalog, guided
from thinkdial.options import AskOptions
from thinkdial.progress import SlowWorkBar

KEPT = ("ended", "led_in", "thinking_tokens", "answer_tokens", "total_tokens", "truncated")


class Stopwatch:
    seconds = 0.0

    def around(self, function):
        def timed(*args):
            start = time.perf_counter()
            try:
                return function(*args)
            finally:
                self.seconds += time.perf_counter() - start

        return timed


def parse_setting(text: str) -> dict:
    """guided,strength=2 is the method and further options."""
    method, *options = text.split(",")
    return {"method": method, **dict(option.split("=") for option in options)}


def generate(model, problems: list[dict], arguments):
    common = {
        "budget": arguments.budget,
        "seed": 0,
        "date": DATE,
        "max_answer_tokens": arguments.answer_cap,
    }

    def jobs():
        for problem in problems:
            for setting in arguments.setting:
                options = AskOptions.parse(common | parse_setting(setting))
                setup = model.driver.set_up(problem["question"], options)
                program = catalog.program_for(setup.draft, lambda: model.pack)
                yield (problem, setting, setup.draft), setup.job(program)

    finished = model.driver.run(jobs())
    for (problem, setting, draft), error in SlowWorkBar(
        finished, total=len(problems) * len(arguments.setting)
    ):
        if error:
            raise error
        yield problem, setting, draft.finish()


def summarise(records: list[dict], settings: list[str], budget: int) -> dict:
    arms = {
        s: sorted((r for r in records if r["setting"] == s), key=lambda r: r["id"])
        for s in settings
    }

    def column(setting: str, name: str) -> torch.Tensor:
        return torch.tensor([float(record[name] or 0) for record in arms[setting]])

    def interval(values: torch.Tensor) -> dict:
        return mean_with_interval(values, torch.arange(len(values)))

    summary = {}
    for setting, arm in arms.items():
        landed = [record["thinking_tokens"] for record in arm if record["ended"] == "natural"]
        summary[setting] = {
            "n": len(arm),
            "over_budget": sum(record["thinking_tokens"] > budget for record in arm),
            "without_answer": sum(not record["has_answer"] for record in arm),
            "truncated_answers": sum(record["truncated"] for record in arm),
            "grader_errors": sum(record["correct"] is None for record in arm),
            "ended": dict(Counter(record["ended"] for record in arm)),
            "natural_after_lead_in": sum(r["led_in"] and r["ended"] == "natural" for r in arm),
            "natural_thinking_tokens": round(sum(landed) / max(len(landed), 1), 1),
            **{
                name: interval(column(setting, name))
                for name in ("correct", "thinking_tokens", "total_tokens")
            },
        }
        if setting != settings[0]:
            summary[setting][f"minus_{settings[0]}"] = {
                name: interval(column(setting, name) - column(settings[0], name))
                for name in ("correct", "total_tokens")
            }
    return summary


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("problems", type=Path, help="JSONL with id, question and answer")
    parser.add_argument("--name", default="landing")
    parser.add_argument("--setting", action="append", help="the first is the baseline")
    parser.add_argument("--budget", type=int, default=768)
    parser.add_argument("--answer-cap", type=int, default=2048)
    parser.add_argument("--limit", type=int)
    parser.add_argument("--model")
    parser.add_argument("--pack")
    parser.add_argument("--texts", type=Path, help="where to write the whole replies")
    arguments = parser.parse_args()
    arguments.setting = arguments.setting or ["cut", "guided"]
    problems = [json.loads(line) for line in arguments.problems.read_bytes().splitlines()][
        : arguments.limit
    ]

    model = thinkdial.load(arguments.model, pack=arguments.pack)
    guidance, engine, records = Stopwatch(), Stopwatch(), []
    with ExitStack() as stack:
        grader = stack.enter_context(MathGrader())
        texts = arguments.texts and stack.enter_context(arguments.texts.open("w", buffering=1))
        for owner, name, watch in (
            (Request, "_pause", guidance),
            (guided, "reweigh", guidance),
            (model.driver.plan.engine, "step", engine),
        ):
            stack.enter_context(patch.object(owner, name, watch.around(getattr(owner, name))))
        for problem, setting, reply in generate(model, problems, arguments):
            record = {
                "id": problem["id"],
                "setting": setting,
                **{k: getattr(reply, k) for k in KEPT},
            }
            record |= {
                "has_answer": bool(reply.answer),
                "correct": grader.grade(problem["answer"], reply.answer),
            }
            records.append(record)
            if texts:
                print(
                    json.dumps(record | reply.to_dict() | {"gold": problem["answer"]}), file=texts
                )

    tokens = sum(record["total_tokens"] for record in records)
    guided_tokens = sum(r["total_tokens"] for r in records if r["setting"].startswith("guided"))
    results.save(
        arguments.name,
        {
            "budget": arguments.budget,
            "pack": model.pack.digest,
            "settings": summarise(records, arguments.setting, arguments.budget),
            # The guided replies are charged their share of the engine's time, by tokens.
            "guidance_share_of_time": round(
                guidance.seconds * tokens / (engine.seconds * max(guided_tokens, 1)), 5
            ),
            "tokens_per_second": round(tokens / engine.seconds, 1),
            "peak_gb": results.peak_gb(),
        },
    )
    lines = sorted(json.dumps(record) + "\n" for record in records)
    (results.FOLDER / f"{arguments.name}.jsonl").write_text("".join(lines))


if __name__ == "__main__":
    main()

"""Every method through a running server, and guidance beside that server's own thinking budget."""

import argparse
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from itertools import product
from typing import get_args

import numpy as np
import results
from openai import OpenAI

import thinkdial
from thinkdial.evals.problems import ProblemSet, load_problems
from thinkdial.grading.graders import grader
from thinkdial.intervals import mean_interval
from thinkdial.options import AskOptions, EvalOptions, Method

BUDGET_FIELDS = {"vLLM": "thinking_token_budget", "llama.cpp": "thinking_budget_tokens"}
CEILING_PROBLEMS, CEILING_BUDGETS = 2, (1, 40, 150)


def ceiling(model, questions: list[str]) -> dict:
    ways = [{"method": method} for method in get_args(Method)]
    ways += [{"strategy": "wait"}, {"strategy": "verify"}]
    common = {"max_answer_tokens": 8, "seed": 0}
    requests = (
        (budget, question, AskOptions.parse(way | common | {"budget": budget}))
        for question, budget, way in product(questions, CEILING_BUDGETS, ways)
    )
    found = Counter()
    for budget, reply in model.as_completed(requests):
        if isinstance(reply, Exception):
            raise reply
        found["replies"] += 1
        found["over_budget"] += reply.thinking_tokens > budget
        found["without_an_answer"] += not reply.answer
    return found


def own_budget(model, questions: list[str], budget: int, answer: int) -> list[tuple[str, int]]:
    """The server needs its reasoning parser switched on."""
    plan, sampling = model.driver.plan, model.driver.checkpoint.sampling
    client = OpenAI(base_url=f"{model.options.upstream}/v1", api_key="none", timeout=None)

    def ask(question: str) -> tuple[str, int]:
        reply = client.chat.completions.create(
            model=model.driver.checkpoint.served,
            messages=[{"role": "user", "content": question}],
            max_tokens=budget + answer,
            temperature=sampling.temperature,
            top_p=sampling.top_p,
            extra_body={BUDGET_FIELDS[plan.precision]: budget, "top_k": 0, "min_p": 0},
        )
        return reply.choices[0].message.content or "", reply.usage.completion_tokens

    with ThreadPoolExecutor(plan.batch_size) as clients:
        return list(clients.map(ask, questions))


def timed(work):
    start = time.perf_counter()
    return work(), time.perf_counter() - start


def guidance(model, chosen: ProblemSet, budget: int, answer: int) -> dict:
    questions = [problem.question for problem in chosen.problems]
    # Neither side then pays for the prompts that the other would find cached.
    own_budget(model, questions, 1, 0)
    limits = {"budget": budget, "max_answer_tokens": answer, "seed": 0}
    replies, our_seconds = timed(lambda: model.ask_many(questions, **limits))
    sides = {
        "guided": ([(reply.answer, reply.total_tokens) for reply in replies], our_seconds),
        "own": timed(lambda: own_budget(model, questions, budget, answer)),
    }
    found, right = {}, {}
    with grader(chosen.grader) as grade:
        for name, (outcomes, seconds) in sides.items():
            answers, tokens = zip(*outcomes, strict=True)
            pairs = zip(chosen.problems, answers, strict=True)
            right[name] = np.array([bool(grade(p.gold, text)) for p, text in pairs], int)
            found[name] = {
                "right": right[name].mean(),
                "without_an_answer": answers.count(""),
                "total_tokens": np.mean(tokens),
                "tokens_per_second": sum(tokens) / seconds,
            }
    found["guided"]["ended"] = Counter(reply.ended for reply in replies)
    found["guided"]["over_budget"] = sum(reply.thinking_tokens > budget for reply in replies)
    found["gain"] = mean_interval(right["guided"] - right["own"]).to_dict()
    return {"problems": len(questions), "budget": budget, "answer_tokens": answer} | found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["ceiling", "guidance"])
    parser.add_argument("problems", help="a file of questions and answers")
    parser.add_argument("--upstream", required=True, help="without /v1")
    parser.add_argument("--model")
    parser.add_argument("--limit", type=int, default=60)
    parser.add_argument("--budget", type=int, default=768)
    parser.add_argument("--answer-tokens", type=int, default=1024)
    arguments = parser.parse_args()
    chosen = load_problems(arguments.problems, EvalOptions(limit=arguments.limit), sys.exit)
    model = thinkdial.load(arguments.model, upstream=arguments.upstream)
    if arguments.part == "ceiling":
        found = ceiling(model, [p.question for p in chosen.problems[:CEILING_PROBLEMS]])
    else:
        found = guidance(model, chosen, arguments.budget, arguments.answer_tokens)
    server = model.driver.plan.precision.lower().replace(".", "_")
    results.save(f"upstream_{arguments.part}_{server}", found)


if __name__ == "__main__":
    main()

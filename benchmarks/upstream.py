"""Every method through a running server, and guidance beside that server's own thinking budget."""

import argparse
import sys
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor, as_completed
from itertools import product
from pathlib import Path
from typing import get_args

import results
from openai import OpenAI

import thinkdial
from thinkdial.evals.problems import ProblemSet, load_problems
from thinkdial.files.records import RecordFile
from thinkdial.grading.graders import grader
from thinkdial.options import AskOptions, EvalOptions, Method

BUDGET_FIELDS = {"vLLM": "thinking_token_budget", "llama.cpp": "thinking_budget_tokens"}
CEILING_PROBLEMS, CEILING_BUDGETS = 2, (1, 40, 150)
ANSWER_TOKENS = 1024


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


def guided(model, questions: list[str], budget: int, answer: int) -> Iterator[tuple[int, dict]]:
    options = AskOptions(budget=budget, max_answer_tokens=answer, seed=0)
    for number, reply in model.as_completed((n, q, options) for n, q in enumerate(questions)):
        if isinstance(reply, Exception):
            raise reply
        names = "answer", "total_tokens", "thinking_tokens", "ended"
        yield number, {name: getattr(reply, name) for name in names}


def own(model, questions: list[str], budget: int, answer: int) -> Iterator[tuple[int, dict]]:
    """The server's own thinking budget, which needs its reasoning parser switched on."""
    plan, sampling = model.driver.plan, model.driver.checkpoint.sampling
    client = OpenAI(base_url=f"{model.options.upstream}/v1", api_key="none", timeout=None)

    def ask(number: int) -> tuple[int, dict]:
        reply = client.chat.completions.create(
            model=model.driver.checkpoint.served,
            messages=[{"role": "user", "content": questions[number]}],
            max_tokens=budget + answer,
            temperature=sampling.temperature,
            top_p=sampling.top_p,
            extra_body={BUDGET_FIELDS[plan.precision]: budget, "top_k": 0, "min_p": 0},
        )
        text = reply.choices[0].message.content or ""
        return number, {"answer": text, "total_tokens": reply.usage.completion_tokens}

    with ThreadPoolExecutor(plan.batch_size) as clients:
        for done in as_completed([clients.submit(ask, n) for n in range(len(questions))]):
            yield done.result()


def accuracy(model, chosen: ProblemSet, budget: int, name: str) -> None:
    """Each reply is recorded as it finishes, and the same command goes on after a kill."""
    made_with = {"budget": budget, "served": Path(model.driver.checkpoint.served).name}
    for side in guided, own:
        path = results.FOLDER / f"{name}_{side.__name__}.jsonl"
        with RecordFile(path, made_with) as records, grader(chosen.grader) as grade:
            done = {record["id"] for record in records.finished()}
            todo = [problem for problem in chosen.problems if problem.id not in done]
            for number, reply in side(model, [p.question for p in todo], budget, ANSWER_TOKENS):
                problem, answer = todo[number], reply.pop("answer")
                verdicts = {"answered": bool(answer), "correct": bool(grade(problem.gold, answer))}
                records.add(problem.id, reply | verdicts)


def throughput(model, questions: list[str], budget: int) -> dict:
    """Over thinking alone, where guidance acts. Each side goes first once."""
    list(own(model, questions, 1, 0))  # Both then find the prompts cached.
    tokens, seconds = Counter(), Counter()
    for side in guided, own, own, guided:
        start = time.perf_counter()
        replies = [reply for _, reply in side(model, questions, budget, 1)]
        seconds[side.__name__] += time.perf_counter() - start
        tokens[side.__name__] += sum(reply["total_tokens"] for reply in replies)
    rates = {name: round(tokens[name] / seconds[name], 2) for name in tokens}
    return {"requests": len(questions), "budget": budget, "tokens_per_second": rates}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["ceiling", "accuracy", "throughput"])
    parser.add_argument("problems", help="a file of questions and answers")
    parser.add_argument("--upstream", required=True, help="without /v1")
    parser.add_argument("--model")
    parser.add_argument("--limit", type=int, default=60)
    parser.add_argument("--budget", type=int, default=768)
    arguments = parser.parse_args()
    chosen = load_problems(arguments.problems, EvalOptions(limit=arguments.limit), sys.exit)
    questions = [problem.question for problem in chosen.problems]
    model = thinkdial.load(arguments.model, upstream=arguments.upstream)
    name = f"upstream_{arguments.part}_{model.driver.plan.precision.lower().replace('.', '_')}"
    if arguments.part == "accuracy":
        accuracy(model, chosen, arguments.budget, name)
    elif arguments.part == "ceiling":
        results.save(name, ceiling(model, questions[:CEILING_PROBLEMS]))
    else:
        results.save(name, throughput(model, questions, arguments.budget))


if __name__ == "__main__":
    main()

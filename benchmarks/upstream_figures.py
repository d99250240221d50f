"""The figures on running through vLLM and llama.cpp."""

import numpy as np
from accuracy import shown, tasks
from markup import prose, table
from results import FOLDER, read

from thinkdial.files.records import read_records
from thinkdial.intervals import Interval, mean_interval
from thinkdial.report import turns
from thinkdial.report.tables import proportion

SERVERS = {"vLLM": "vllm", "llama.cpp": "llama_cpp"}


def upstream_ceiling() -> list[str]:
    counts = "replies", "over_budget", "without_an_answer"
    rows = [
        [server, *(read(f"upstream_ceiling_{name}")[count] for count in counts)]
        for server, name in SERVERS.items()
    ]
    return [table(["Server", "Replies", "Over budget", "Without an answer"], rows)]


def upstream_accuracy() -> list[str]:
    guided, own = (
        {r["id"]: r for _, r in read_records(FOLDER / f"upstream_accuracy_llama_cpp_{side}.jsonl")}
        for side in ("guided", "own")
    )
    problems = sorted(guided.keys() & own.keys())

    def column(side: dict, name: str) -> np.ndarray:
        return np.array([side[problem][name] for problem in problems])

    def gap(name: str) -> Interval:
        return mean_interval(column(guided, name).astype(float) - column(own, name))

    rows = [
        [
            name,
            proportion(column(side, "correct")).text(".1f", 100),
            f"{column(side, 'total_tokens').mean():,.0f}",
            (~column(side, "answered")).sum(),
        ]
        for name, side in {"`guided`": guided, "The server's own budget": own}.items()
    ]
    rows.append(
        ["Difference", gap("correct").text("+z.1f", 100), gap("total_tokens").text("+z,.0f"), ""]
    )
    budget = guided[problems[0]]["options"]["budget"]
    natural = proportion(column(guided, "ended") == "natural").text(".0f", 100)
    return [
        table([f"n = {len(problems)}", "Right, %", "Total tokens", "Without an answer"], rows),
        prose(f"""That is on llama.cpp at a budget of {budget}. Of the guided replies,
        {(column(guided, "thinking_tokens") > budget).sum()} are over budget, and the percentage
        that end by themselves is {natural}."""),
    ]


def upstream_steering() -> list[str]:
    return shown(turns.steering_success(tasks("upstream")["dev"]))


def upstream_throughput() -> list[str]:
    found = read("upstream_throughput_llama_cpp")
    guided, own = (found["tokens_per_second"][side] for side in ("guided", "own"))
    return [
        prose(f"""On llama.cpp, {found["requests"]} requests at a budget of {found["budget"]} get
        {guided:.1f} tokens a second with guidance, which is {guided / own:.0%} of the {own:.1f}
        that they get under the server's own budget.""")
    ]


PARTS = upstream_ceiling, upstream_accuracy, upstream_steering, upstream_throughput

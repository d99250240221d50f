"""The figures on running through vLLM and llama.cpp."""

from statistics import fmean

import numpy as np
from markup import prose, table
from results import FOLDER, read

from thinkdial.files.records import read_records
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
    records = [r for _, r in read_records(FOLDER / "upstream_accuracy_llama_cpp_guided.jsonl")]

    def percent(holds) -> str:
        return proportion(np.fromiter(map(holds, records), float)).text(".0f", 100)

    over = sum(r["thinking_tokens"] > r["options"]["budget"] for r in records)
    return [
        prose(f"""Of {len(records)} replies on llama.cpp at a budget of
        {records[0]["options"]["budget"]}, the percentage that end by themselves is
        {percent(lambda r: r["ended"] == "natural")}, and that are right
        {percent(lambda r: r["correct"])}. They take
        {fmean(r["total_tokens"] for r in records):,.0f}
        tokens on average; {over} are over budget and {sum(not r["answered"] for r in records)} have
        no answer.""")
    ]


def upstream_throughput() -> list[str]:
    found = read("upstream_throughput_llama_cpp")
    guided, own = (found["tokens_per_second"][side] for side in ("guided", "own"))
    return [
        prose(f"""On llama.cpp, {found["requests"]} requests at a budget of {found["budget"]} get
        {guided:.1f} tokens a second with guidance, which is {guided / own:.0%} of the {own:.1f}
        that they get under the server's own budget.""")
    ]


PARTS = upstream_ceiling, upstream_accuracy, upstream_throughput

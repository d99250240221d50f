"""The figures on running through vLLM and llama.cpp."""

from statistics import fmean

from markup import prose, table
from results import FOLDER, read

from thinkdial.files.records import read_records
from thinkdial.intervals import mean_interval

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
        return mean_interval(list(map(holds, records))).text(".0f", 100)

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


PARTS = upstream_ceiling, upstream_accuracy

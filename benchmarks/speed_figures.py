"""The figures from speed.py."""

from markup import prose, table
from results import read


def startup() -> list[str]:
    rows = [[name, f"{seconds:.2f}"] for name, seconds in read("startup_cpu")["seconds"].items()]
    return [table(["Command", "Seconds"], rows)]


def interfaces() -> list[str]:
    rates = read("interfaces_cpu")["tokens_per_second"]
    rows = [
        [feature, *(f"{one:,} / {many:,}" for one, many in by_interface.values())]
        for feature, by_interface in rates.items()
    ]
    return [table(["Feature", *next(iter(rates.values()))], rows)]


def scaling() -> list[str]:
    sizes = read("scaling_cpu")["by_problems"]
    usual, large = sizes.values()
    rows = [
        [f"`{job}`", *(f"{size[job][cost]:,.0f}" for cost in costs for size in (usual, large))]
        for job, costs in usual.items()
    ]
    header = [f"{cost} at {int(count):,}" for cost in ("Seconds", "MB") for count in sizes]
    return [table(["Command", *header], rows)]


def long_reply() -> list[str]:
    found = read("long_reply_cpu")
    rows = [[way, *times] for way, times in found["microseconds_a_token"].items()]
    stretches = (f"{end} {found['stretch']:,} tokens" for end in ("First", "Last"))
    return [
        prose(f"""Microseconds for each token outside the forward pass, in a reply of
        {found["tokens"]:,} tokens:"""),
        table(["Method", *stretches], rows),
    ]


PARTS = startup, interfaces, scaling, long_reply

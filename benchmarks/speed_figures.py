"""The figures from speed.py."""

from markup import prose, table
from results import read


def decoding(device: str = "cpu") -> list[str]:
    found = read(f"decoding_{device}")
    cases = [
        f"{requests} requests, {context:,} tokens of context" if requests > 1 else "One request"
        for requests, context in found["decoding"]
    ]
    cases.append(f"Reading a prompt of {found['prompt']} tokens")
    rows = []
    for case, ours, *peers in zip(cases, *found["tokens_per_second"].values(), strict=True):
        rates = (f"{rate:,.1f}" if rate else "out of memory" for rate in (ours, *peers))
        rows.append([case, *rates, f"{ours / max(filter(None, peers)):.1f}"])
    return [table(["Tokens a second", *found["tokens_per_second"], "Times the fastest peer"], rows)]


def decoding_cuda() -> list[str]:
    return decoding("cuda")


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


PARTS = decoding, decoding_cuda, startup, interfaces, scaling, long_reply

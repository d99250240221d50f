"""Rebuilds the figures in the README and docs/results.md from the saved results."""

import json
import re
import textwrap
from pathlib import Path

from results import FOLDER
from tabulate import tabulate

ROOT = Path(__file__).parents[1]
PACK = ROOT / "src/thinkdial/packs/smollm3-3b"
REGION = re.compile(r"(<!-- figures: (\w+) -->\n).*?(<!-- end -->)", re.DOTALL)
PRECISIONS = {"thinkdial": "int8", "vllm": "bf16", "llama.cpp": "Q8_0", "transformers": "bf16"}


def read(name: str) -> dict:
    return json.loads((FOLDER / f"{name}.json").read_bytes())


def table(header: list[str], rows: list[list]) -> str:
    return tabulate(rows, header, "github", disable_numparse=True)


def prose(text: str) -> str:
    return textwrap.fill(" ".join(text.split()), 110, break_on_hyphens=False)


def span(figure: dict, style: str, scale: float = 1) -> str:
    mean, low, high = (format(scale * v, style) for v in (figure["mean"], *figure["interval"]))
    return f"{mean} ({low} to {high})"


def comparison(settings: dict, brief: bool = False) -> str:
    def natural(s: dict) -> str:
        return f"{s['ended'].get('natural', 0) / s['n']:.0%}"

    def gap(name: str, style: str, scale: float = 1):
        return lambda s: span(s["minus_cut"][name], style, scale) if "minus_cut" in s else ""

    rows = {
        "Right": lambda s: f"{s['correct']['mean']:.0%}",
        "Points over `cut`": gap("correct", "+z.0f", 100),
        "Total tokens": lambda s: f"{s['total_tokens']['mean']:,.0f}",
        "Tokens over `cut`": gap("tokens", "+z,.0f"),
        "Thinking tokens": lambda s: f"{s['thinking_tokens']['mean']:,.0f}",
        "Closed by the model": natural,
    }
    if not brief:
        rows |= {
            "Replies with the brisk opening": lambda s: s["brisk"],
            "Replies closed after a lead-in": lambda s: s["natural_after_lead_in"],
            "Thinking tokens where the model closed": lambda s: s["natural_thinking_tokens"],
            "Over budget; without an answer": lambda s: (
                f"{s['over_budget']}; {s['without_answer']}"
            ),
            "Answers at their cap": lambda s: s["truncated_answers"],
        }
    header = [f"n = {next(iter(settings.values()))['n']}", *(f"`{name}`" for name in settings)]
    return table(header, [[name, *map(cell, settings.values())] for name, cell in rows.items()])


def headline() -> list[str]:
    speed = read("throughput")
    return [
        "SmolLM3-3B on development problems from GSM8K and MATH, with 95% intervals:",
        comparison(dict(list(read("landing")["settings"].items())[:2]), brief=True),
        prose(f"""On two CPU cores, {speed["requests"]} requests run at
        {speed["tokens_per_second"]["thinkdial"]:.0f} tokens a second:
        {speed["times_fastest_peer"]:.1f}
        times the fastest of vLLM, llama.cpp and transformers."""),
    ]


def machine() -> list[str]:
    used = read("landing")["machine"]
    return [
        prose(f"""All figures are for SmolLM3-3B at int8, on {used["cores"]} cores of an
        {used["processor"]}, with PyTorch {used["torch"]}
        and transformers {used["transformers"]}.""")
    ]


def landing() -> list[str]:
    return [comparison(read("landing")["settings"])]


def overhead() -> list[str]:
    shares = read("overhead")["share_by_requests"]
    rows = [[requests, f"{share:.2%}"] for requests, share in shares.items()]
    return [table(["Requests", "Share of the engine's time"], rows)]


def pack() -> list[str]:
    manifest = json.loads((PACK / "manifest.json").read_bytes())
    data, scores = manifest["data"], manifest["held_out"]
    gains = {name: span(gain, "+.3f") for name, gain in scores["gain_over"].items()}
    rows = [[name, f"{v:.3f}", gains.get(name, "")] for name, v in scores["log_likelihood"].items()]
    return [
        prose(f"""It takes {sum(path.stat().st_size for path in PACK.iterdir()) / 1e6:.1f} MB,
        and was learned from {data["traces"]} traces, {data["brisk"]} of them brisk, with
        {data["thinking_tokens"]:,} thinking tokens; {data["cut_off"]} were cut off
        at their cap. The scores are for {scores["positions"]:,} positions in
        {scores["problems"]} held-out problems."""),
        table(["Predictor", "Log-likelihood of ln(L + 1)", "`compact` is better by"], rows),
        prose(f"""The 80% interval covers {scores["coverage_of_80_percent_interval"]:.1%}
        of lengths. Readiness has an AUC of {scores["readiness"]["auc"]:.2f}."""),
    ]


def throughput() -> list[str]:
    found = read("throughput")
    rows = [[name, PRECISIONS[name], rate] for name, rate in found["tokens_per_second"].items()]
    return [
        table(["Engine", "Weights", "Generated tokens a second"], rows),
        prose(f"""That is {found["times_fastest_peer"]} times the fastest peer, for
        {found["requests"]} requests with {found["context"]} tokens of prompt and
        {found["tokens"]} of reply."""),
    ]


def precision() -> list[str]:
    found = read("precision")
    return [
        prose(f"""Over {found["tokens"]:,} thinking tokens of {found["traces"]} traces, the mean KL
        divergence from bf16 is {found["kl"]:.4f}, and the top token is the same
        {found["same_top_token"]:.1%} of the time. The pack's predicted length moves by
        {found["shift_in_predicted_log_length"]:.1%} on average, so it serves both.""")
    ]


def memory() -> list[str]:
    found = read("memory")
    rows = [
        [f"One `ask` of {found['one_request_tokens']} tokens", found["one_request_gb"]],
        [
            f"Full batches, with all {found['cache_tokens']:,} tokens of cache in use",
            found["full_cache_gb"],
        ],
    ]
    return [table(["Job", "Peak resident GB"], rows)]


def main() -> None:
    parts = headline, machine, landing, overhead, pack, throughput, precision, memory
    by_name = {part.__name__: part for part in parts}
    for page in ROOT / "README.md", ROOT / "docs/results.md":
        text = REGION.sub(
            lambda found: found[1] + "\n\n".join(by_name[found[2]]()) + "\n" + found[3],
            page.read_text(),
        )
        page.write_text(text)


if __name__ == "__main__":
    main()

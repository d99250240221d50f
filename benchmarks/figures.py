"""Rebuilds the figures in the README and docs/results.md from the saved results."""

import json
import re
from pathlib import Path

import accuracy
import auto_figures
import speed_figures
import steering_figures
import upstream_figures
from markup import prose, table
from results import FOLDER, read

from thinkdial.files.records import read_records
from thinkdial.intervals import Interval

ROOT = Path(__file__).parents[1]
PACKS = ROOT / "src/thinkdial/packs"
REGION = re.compile(r"(<!-- figures: (\w+) -->\n).*?(<!-- end -->)", re.DOTALL)
PRECISIONS = {"thinkdial": "int8", "vllm": "bf16", "llama.cpp": "Q8_0", "transformers": "bf16"}


def speed() -> list[str]:
    found = read("throughput_cpu")
    return [
        prose(f"""On two CPU cores, {found["requests"]} requests run at
        {found["tokens_per_second"]["thinkdial"]:.0f} tokens a second:
        {found["times_fastest_peer"]:.1f}
        times the fastest of vLLM, llama.cpp and transformers."""),
    ]


def machine() -> list[str]:
    used = read("throughput_cpu")["machine"]
    return [
        prose(f"""Unless a section says otherwise, figures are for SmolLM3-3B at int8, on
        {used["cores"]} cores of an {used["processor"]}, with PyTorch {used["torch"]}
        and transformers {used["transformers"]}.""")
    ]


def overhead() -> list[str]:
    kinds = {"guidance": "Guidance", "gated": "Gated steering", "constant": "Constant steering"}
    rows = [
        [device, count, f"{found['tokens_a_second']:,.0f}", *(f"{found[k]:z.2%}" for k in kinds)]
        for device in ("CPU", "CUDA")
        for count, found in read(f"overhead_{device.lower()}")["by_requests"].items()
    ]
    return [table(["Device", "Requests", "Tokens a second", *kinds.values()], rows)]


def portable() -> list[str]:
    return pack(PACKS / "portable")


def pack(folder: Path = PACKS / "smollm3-3b") -> list[str]:
    manifest = json.loads((folder / "manifest.json").read_bytes())
    kind = manifest["parts"]["predictor"]["kind"]
    data, scores = manifest["data"], manifest["held_out"]
    gains = {
        name: Interval(gain["mean"], *gain["interval"]).text("+.3f")
        for name, gain in scores["gain_over"].items()
    }
    rows = [[name, f"{v:.3f}", gains.get(name, "")] for name, v in scores["log_likelihood"].items()]
    return [
        prose(f"""It takes {sum(path.stat().st_size for path in folder.iterdir()) / 1e6:.1f} MB,
        and was learned from {data["traces"]} traces, {data["brisk"]} of them brisk, with
        {data["thinking_tokens"]:,} thinking tokens; {data["cut_off"]} were cut off
        at their cap. The scores are for {scores["positions"]:,} positions in
        {scores["problems"]} held-out problems."""),
        table(["Predictor", "Log-likelihood of ln(L + 1)", f"`{kind}` is better by"], rows),
        prose(f"""The 80% interval covers {scores["coverage_of_80_percent_interval"]:.1%}
        of lengths. Readiness has an AUC of {scores["readiness"]["auc"]:.2f}."""),
    ]


def throughput() -> list[str]:
    found = read("throughput_cpu")
    rows = [[name, PRECISIONS[name], rate] for name, rate in found["tokens_per_second"].items()]
    return [
        table(["Engine", "Weights", "Generated tokens a second"], rows),
        prose(f"""That is {found["times_fastest_peer"]} times the fastest peer, for
        {found["requests"]} requests with {found["context"]} tokens of prompt and
        {found["tokens"]} of reply."""),
    ]


def open_ended() -> list[str]:
    pairs = [record for _, record in read_records(FOLDER / "open_ended.jsonl")]
    changed = [pair for pair in pairs if pair["auto"]["answer"] != pair["full"]["answer"]]
    rows = [[p["id"], *(f"{p[m]['total_tokens']:,}" for m in ("auto", "full"))] for p in changed]
    return [
        prose(f"""Of {len(pairs)} answers from `auto`, {sum(p["auto"]["truncated"] for p in pairs)}
        are cut short and {len(pairs) - len(changed)} equal those of `full`. The others are:"""),
        table(["Prompt", "Total tokens with `auto`", "With `full`"], rows),
    ]


def precision() -> list[str]:
    by_kind = {kind: read(f"precision_{kind.lower()}") for kind in ("VNNI", "AVX2")}
    rows = [
        [
            kind,
            found["reference"],
            f"{found['tokens']:,} in {found['traces']} traces",
            f"{found['kl']:.4f}",
            f"{found['same_top_token']:.1%}",
            f"{found['shift_in_predicted_log_length']:.1%}",
        ]
        for kind, found in by_kind.items()
    ]
    header = ["int8 with", "Against", "Thinking tokens", "Mean KL divergence", "Same top token"]
    return [table([*header, "Shift in the predicted length"], rows)]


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


def soak() -> list[str]:
    found = read("soak")
    memory = found["resident_mb"]
    return [
        table(["Outcome", "Requests"], list(found["outcomes"].items())),
        prose(f"""Resident memory is {memory[0]} MB after a tenth of the requests,
        {memory[len(memory) // 2 - 1]} MB after half, and {memory[-1]} MB at the end."""),
    ]


def server_speed() -> list[str]:
    found = read("server_speed_cpu")
    rates, delay = found["tokens_per_second"], found["long_prompt"]
    return [
        prose(f"""{found["clients"]} streaming clients get {rates["server"]:.0f} tokens a second,
        which is {rates["server"] / rates["run"]:.0%} of the {rates["run"]:.0f} that the same
        questions get without a server."""),
        prose(f"""While a prompt of {delay["prompt_tokens"]:,} tokens is read, the longest wait
        between two tokens of another stream is {delay["longest_gap"]:.2f} s. That prompt's slowest
        chunk takes
        {delay["longest_chunk"]:.2f} s alone."""),
    ]


def main() -> None:
    parts = (
        speed,
        machine,
        overhead,
        pack,
        portable,
        throughput,
        open_ended,
        precision,
        memory,
        soak,
        server_speed,
        *accuracy.PARTS,
        *auto_figures.PARTS,
        *speed_figures.PARTS,
        *steering_figures.PARTS,
        *upstream_figures.PARTS,
    )
    by_name = {part.__name__: part for part in parts}
    (ROOT / "docs/math500.svg").write_bytes(accuracy.plot())
    for page in ROOT / "README.md", ROOT / "docs/results.md":
        text = REGION.sub(
            lambda found: found[1] + "\n\n".join(by_name[found[2]]()) + "\n" + found[3],
            page.read_text(),
        )
        page.write_text(text)


if __name__ == "__main__":
    main()

"""How time and memory grow with the size of a job."""

import tempfile
from pathlib import Path

from tiny_setup import cost_of, make_model, make_pack, problems, traces, write_rows

USUAL = 200


def commands(folder: Path, on_model: list, fit_flags: list, count: int) -> dict:
    folder.mkdir()
    asked = write_rows(folder / "asked.jsonl", problems(count))
    data = write_rows(folder / "traces.jsonl", traces(count + count // 10))
    reply = [*on_model, "--budget", 64, "--max-answer-tokens", 16]
    fit = ["fit", "--out", folder / "pack", "--data", data, "--limit", count, *fit_flags]
    fit += ["--contexts", count // 100, "--wrong-answers", count // 20, "--epochs", 3]
    fit += ["--calibration-problems", count // 10]
    jobs = {
        "run": ["run", asked, "--out", folder / "out.jsonl", *reply],
        "eval": ["eval", asked, "--out", folder / "eval", "--cap", 96, *reply],
        "report": ["report", folder / "eval"],
    }
    for stage in "collect", "train", "sae", "effect", "steering":
        jobs[f"fit {stage}"] = [*fit, "--stage", stage]
    caps = ["--thinking-cap", 128, "--answer-cap", 16]
    jobs["fit calibrate"] = [*fit, "--stage", "calibrate", *caps]
    return {name: cost_of(*job)._asdict() for name, job in jobs.items()}


def measure(_) -> dict:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        model, flags = make_model(folder)
        pack = make_pack(folder, flags)
        on_model = ["--model", model, "--pack", pack]
        sizes = {n: commands(folder / str(n), on_model, flags, n) for n in (USUAL, 10 * USUAL)}
    return {"by_problems": sizes}

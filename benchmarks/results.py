"""Saves a benchmark's figures with the machine that gave them."""

import json
import os
import platform
import re
import resource
import sys
from importlib.metadata import version
from pathlib import Path

import torch

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
# transformers runs at float32 where bfloat16 would be emulated.
HAS_BF16 = DEVICE == "cuda" or torch.cpu.get_capabilities().get("avx512_bf16")
FLOAT = "bfloat16" if HAS_BF16 else "float32"
FOLDER = Path(__file__).parent / "results"


def peak_gb(who: int = resource.RUSAGE_SELF) -> float:
    return round(
        resource.getrusage(who).ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e9, 2
    )


def read(name: str) -> dict:
    return json.loads((FOLDER / f"{name}.json").read_bytes())


def save(name: str, figures: dict) -> None:
    cpuinfo = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.*)", cpuinfo.read_text()) if cpuinfo.exists() else None
    machine = {
        "processor": model[1] if model else platform.processor(),
        "cores": os.cpu_count(),
        **{package: version(package) for package in ("torch", "transformers", "numba")},
    }
    if torch.cuda.is_available():
        machine["gpu"] = torch.cuda.get_device_name()
    text = json.dumps(figures | {"machine": machine}, indent=1)
    FOLDER.mkdir(exist_ok=True)
    (FOLDER / f"{name}.json").write_text(text + "\n")
    print(text)

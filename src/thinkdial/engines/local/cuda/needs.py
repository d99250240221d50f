"""Which models and machines can record their steps as graphs."""

import os
import shutil
import sysconfig
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import torch

# These choose their frequencies by the positions' values, which a graph cannot do.
MOVING_ROPES = ("dynamic", "longrope")


def can_record(config: Any, device: torch.device) -> bool:
    is_ampere = device.type == "cuda" and torch.cuda.get_device_capability(device) >= (8, 0)
    is_dense = not getattr(config, "num_experts", 0)
    has_fixed_rope = config.rope_parameters.get("rope_type") not in MOVING_ROPES
    return is_ampere and is_dense and has_fixed_rope and _triton_works()


def _triton_works() -> bool:
    """It compiles its launchers as Python extensions."""
    compiler = os.environ.get("CC") or shutil.which("gcc") or shutil.which("clang")
    headers = Path(sysconfig.get_path("include"), "Python.h")
    return bool(find_spec("triton") and compiler and headers.exists())

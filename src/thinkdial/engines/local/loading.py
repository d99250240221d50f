"""Chooses a device and a precision, checks the memory, and builds an engine."""

from functools import cached_property
from typing import Any

import torch
from transformers import AutoModelForCausalLM

from thinkdial.checkpoint import Checkpoint
from thinkdial.engines.local import attention
from thinkdial.engines.local.attention import CacheShape, FloatStorage, Storage
from thinkdial.engines.local.engine import LocalEngine
from thinkdial.engines.local.int8 import convert
from thinkdial.engines.local.int8.storage import Int8Storage
from thinkdial.engines.local.memory import cache_pages
from thinkdial.engines.local.pages import PAGE
from thinkdial.engines.local.runner import Runner
from thinkdial.errors import ModelError, OptionError
from thinkdial.options import LoadOptions

# Each keeps all of its memory of the past in the attention cache, and is tested against `generate`.
ARCHITECTURES = ("smollm3", "llama", "mistral", "qwen2", "qwen3", "qwen3_moe")
DTYPES = {"bf16": torch.bfloat16, "fp16": torch.float16, "fp32": torch.float32}


class EnginePlan:
    """Everything that can be settled, or refused, before the weights are fetched."""

    def __init__(self, checkpoint: Checkpoint, options: LoadOptions) -> None:
        config = checkpoint.config
        if config.model_type not in ARCHITECTURES:
            raise ModelError(
                f"{checkpoint.name} is a {config.model_type} model; "
                f"the local engine runs {', '.join(ARCHITECTURES)}"
            )
        if getattr(config, "quantization_config", None):
            raise ModelError(f"{checkpoint.name} is already quantised; use its unquantised weights")
        self._checkpoint, self.batch_size = checkpoint, options.batch_size
        self._shape = CacheShape.of(config)
        self.device = _choose_device(options.device)
        self.precision = _choose_precision(options.precision, config, self.device)
        with torch.device("meta"):
            parameters = AutoModelForCausalLM.from_config(config).num_parameters()
        if self.precision == "int8":
            weight_bytes, page_bytes = parameters, Int8Storage.page_bytes(self._shape)
        else:
            dtype = DTYPES[self.precision]
            weight_bytes = parameters * dtype.itemsize
            page_bytes = FloatStorage.page_bytes(self._shape, dtype)
        self._pages = cache_pages(self.device, weight_bytes, page_bytes, options.cache_gb)

    @property
    def capacity(self) -> int:
        """The most tokens that one request can hold."""
        return self._pages * PAGE

    @cached_property
    def engine(self) -> LocalEngine:
        loaded: Any = AutoModelForCausalLM.from_pretrained(
            self._checkpoint.checked_folder(),
            dtype=DTYPES.get(self.precision, "auto"),
            device_map=None if self.device.type == "cpu" else self.device,
            attn_implementation=attention.register(),
            output_loading_info=True,
        )
        model, report = loaded
        if missing := report["missing_keys"]:
            raise ModelError(f"{self._checkpoint.name} lacks the weight {min(missing)}")
        model.requires_grad_(False)
        storage: Storage
        if self.precision == "int8":
            convert.convert(model, self._checkpoint)
            storage = Int8Storage(self._shape, self._pages)
        else:
            storage = FloatStorage(self._shape, self._pages, DTYPES[self.precision], self.device)
        return LocalEngine(Runner(model, storage, self.device), self._pages, self.batch_size)


def _choose_device(name: str) -> torch.device:
    counts = {"cuda": torch.cuda.device_count(), "mps": int(torch.mps.is_available()), "cpu": 1}
    if name == "auto":
        name = next(kind for kind, count in counts.items() if count)
    kind, _, index = name.partition(":")
    if kind not in counts or not (index or "0").isdecimal():
        raise OptionError(f"device: should be auto, cpu, cuda, cuda:N or mps (got {name!r})")
    if int(index or 0) >= counts[kind]:
        raise OptionError(f"device: PyTorch finds no {name} on this machine")
    return torch.device(name)


def _choose_precision(name: str, config: Any, device: torch.device) -> str:
    obstacle = convert.obstacle(config, device)
    if name == "int8" and obstacle:
        raise OptionError(f"precision: int8 cannot run here, as {obstacle}")
    if name != "auto":
        return name
    if not obstacle:
        return "int8"
    return next((name for name, dtype in DTYPES.items() if dtype == config.dtype), "fp32")

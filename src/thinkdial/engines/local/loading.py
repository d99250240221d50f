"""Chooses a device and a precision, checks the memory, and builds an engine."""

from functools import cached_property
from typing import Any

import torch
from transformers import AutoModelForCausalLM

from thinkdial.checkpoint import Checkpoint
from thinkdial.engines.local import attention
from thinkdial.engines.local.attention import CacheShape, FloatStorage
from thinkdial.engines.local.cuda.needs import can_record
from thinkdial.engines.local.engine import LocalEngine
from thinkdial.engines.local.int8 import convert
from thinkdial.engines.local.int8.runner import Int8Runner
from thinkdial.engines.local.int8.storage import Int8Storage
from thinkdial.engines.local.memory import cache_pages
from thinkdial.engines.local.pages import PAGE, pages_for
from thinkdial.engines.local.runner import Runner
from thinkdial.errors import ModelError, OptionError
from thinkdial.options import LoadOptions
lazy from thinkdial.engines.local.cuda.runner import GraphRunner

# Each keeps all of its memory of the past in the attention cache, and is tested against `generate`.
ARCHITECTURES = ("smollm3", "llama", "mistral", "qwen2", "qwen3", "qwen3_moe")
DTYPES = {"bf16": torch.bfloat16, "fp16": torch.float16, "fp32": torch.float32}


def can_batch(config: Any) -> bool:
    return config.model_type in ARCHITECTURES and not getattr(config, "quantization_config", None)


def read_model(
    checkpoint: Checkpoint, precision: str, device: torch.device, **settings: Any
) -> Any:
    try:
        loaded: Any = AutoModelForCausalLM.from_pretrained(
            checkpoint.weights.whole_folder(),
            dtype=DTYPES.get(precision, "auto"),
            device_map=None if device.type == "cpu" else device,
            output_loading_info=True,
            trust_remote_code=False,
            use_kernels=False,  # Or transformers fetches compiled code from the hub.
            **settings,
        )
    except (ImportError, ValueError) as error:
        raise ModelError(f"transformers cannot run {checkpoint.name} here: {error}") from None
    model, report = loaded
    if missing := report["missing_keys"]:
        raise ModelError(f"{checkpoint.name} lacks the weight {min(missing)}")
    return model.requires_grad_(False)


class BatchedPlan:
    name = "the batched engine"
    has_states = has_penalties = True

    def __init__(
        self, checkpoint: Checkpoint, options: LoadOptions, model: Any = None, tokens: int = 0
    ) -> None:
        """`model` is one that is loaded already, and `tokens` all that it will have to cache."""
        config, self.context = checkpoint.config, checkpoint.context
        self._checkpoint, self._model, self.batch_size = checkpoint, model, options.batch_size
        self._shape = CacheShape.of(config)
        self.device = choose_device(options.device)
        self.precision = _choose_precision(options.precision, config, self.device)
        with torch.device("meta"):
            parameters = 0 if model else AutoModelForCausalLM.from_config(config).num_parameters()
        if self.precision == "int8":
            weight_bytes, page_bytes = parameters, Int8Storage.page_bytes(self._shape)
        else:
            dtype = DTYPES[self.precision]
            weight_bytes = parameters * dtype.itemsize
            page_bytes = FloatStorage.page_bytes(self._shape, dtype)
        self._pages = cache_pages(self.device, weight_bytes, page_bytes, options.cache_gb)
        self._pages = min(self._pages, pages_for(tokens) or self._pages)

    @property
    def capacity(self) -> int:
        """The most tokens that one request can hold."""
        return self._pages * PAGE

    @cached_property
    def engine(self) -> LocalEngine:
        model = self._model or read_model(
            self._checkpoint, self.precision, self.device, attn_implementation=attention.register()
        )
        return LocalEngine(self._runner(model), self._pages, self.batch_size)

    def _runner(self, model: Any) -> Runner:
        if self.precision == "int8":
            convert.convert(model, self._checkpoint)
            return Int8Runner(model, Int8Storage(self._shape, self._pages), self.device)
        storage = FloatStorage(self._shape, self._pages, DTYPES[self.precision], self.device)
        # A graph would skip whatever hooks the owner of a borrowed model has put on it.
        if self._model or not can_record(model.config, self.device):
            return Runner(model, storage, self.device)

        return GraphRunner(model, storage, self.device, pages_for(self.context) + 1)


def choose_device(name: str) -> torch.device:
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

"""Options that are fixed when a model is loaded."""

from typing import Literal

from pydantic import Field

from thinkdial.options.base import Location, Options, Real, Text, Whole

DEFAULT_MODEL = "HuggingFaceTB/SmolLM3-3B"
Precision = Literal["auto", "int8", "bf16", "fp16", "fp32"]


class LoadOptions(Options):
    """Fixed when the model is loaded."""

    model: Location = DEFAULT_MODEL
    """A hub id or a folder. With an upstream, only its tokenizer and settings are read."""
    pack: Location | None = None
    """A pack's folder or hub id. Default: the shipped pack that matches the model, or else the
    portable one."""
    upstream: Text | None = None
    """The URL of a vLLM, SGLang or llama.cpp server that runs the model. Its key, if it has one,
    goes in THINKDIAL_UPSTREAM_KEY."""
    upstream_timeout: Real = Field(default=300, gt=0)
    """How many seconds it may keep silent."""
    device: Text = "auto"
    """auto, cpu, cuda, cuda:N or mps."""
    precision: Precision = "auto"
    """auto is int8 on an x86 CPU with AVX2, and otherwise the model's own."""
    markers: tuple[Text, Text] | None = None
    """The texts that open and close thinking, if they are not detected."""
    batch_size: Whole = Field(default=64, ge=1, le=4096)
    """The most replies generated at once."""
    cache_gb: Real | None = Field(default=None, gt=0)
    """Memory for the attention cache. Default: most of what is free, and 10 at most on a CPU."""

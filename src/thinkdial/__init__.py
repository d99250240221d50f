"""Set how long, and how, an open reasoning model thinks."""

import os
from typing import Any

from thinkdial.dial import Dial
from thinkdial.errors import (
    InputError,
    ModelError,
    NotEnoughMemoryError,
    OptionError,
    PackError,
    ThinkdialError,
    UpstreamDownError,
    UpstreamError,
)
from thinkdial.reply import Chunk, Estimate, Reply
lazy from thinkdial.api import Model
lazy from thinkdial.options import LoadOptions

__all__ = [
    "Chunk",
    "Dial",
    "Estimate",
    "InputError",
    "ModelError",
    "NotEnoughMemoryError",
    "OptionError",
    "PackError",
    "Reply",
    "ThinkdialError",
    "UpstreamDownError",
    "UpstreamError",
    "load",
]


def load(model: str | os.PathLike[str] | None = None, **options: Any) -> Model:
    """Load a model from the hub or a folder; SmolLM3-3B by default. See `options.LoadOptions`."""
    checked = LoadOptions.parse({"model": model, **options})
    return Model(checked).load_weights()

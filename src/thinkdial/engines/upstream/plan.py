"""Finds out what server an address holds, and checks that our tokenizer is its model's."""

from contextlib import suppress
from functools import cached_property
from typing import Any

import torch

from thinkdial.chat.format import CALL_MARKERS, FAMILIES
from thinkdial.checkpoint import Checkpoint
from thinkdial.engines.upstream.client import Client
from thinkdial.engines.upstream.dialect import Dialect
from thinkdial.engines.upstream.engine import UpstreamEngine
from thinkdial.engines.upstream.llama_cpp import LlamaCpp
from thinkdial.engines.upstream.sglang import Sglang
from thinkdial.engines.upstream.vllm import Vllm
from thinkdial.errors import ModelError, OptionError, UpstreamError
from thinkdial.options import LoadOptions

DIALECTS: dict[str, type[Dialect]] = {"vllm": Vllm, "sglang": Sglang, "llamacpp": LlamaCpp}
SAMPLE = "Wait, is 1,729 = 12³ + 1? Let me reconsider.\n\n\\boxed{π} 答案 naïve"
# Servers stop a token or two short of their context.
SPARE = 2


def connect(options: LoadOptions) -> tuple[Checkpoint, UpstreamPlan]:
    if local := {"device", "precision", "cache_gb"} & options.model_fields_set:
        raise OptionError(f"{min(local)} is the upstream's own affair; leave it out")
    client = Client(str(options.upstream), options.upstream_timeout)
    card = _card(client, options)
    dialect = DIALECTS[card["owned_by"]](client, card)
    checkpoint = None
    if "model" not in options.model_fields_set and card.get("root"):
        with suppress(ModelError):
            checkpoint = Checkpoint(card["root"], dialect.model)
    checkpoint = checkpoint or Checkpoint(options.model, dialect.model)
    _check_tokenizer(dialect, checkpoint)
    return checkpoint, UpstreamPlan(dialect, checkpoint, options)


def _card(client: Client, options: LoadOptions) -> dict[str, Any]:
    """The served model of that name if there is one, and else the first."""
    match client.wait_for("/v1/models"):
        case {"data": [{"id": str(), "owned_by": str(owner)} as first, *_] as cards}:
            if owner in DIALECTS:
                return next((card for card in cards if card["id"] == options.model), first)
    raise UpstreamError(f"{client.url} is not a vLLM, SGLang or llama.cpp server with a model")


def _check_tokenizer(dialect: Dialect, checkpoint: Checkpoint) -> None:
    """Only ids are exchanged, so they must mean the same, however each side splits a text."""
    tokenizer = checkpoint.tokenizer
    signs = (tokenizer.eos_token, *CALL_MARKERS, *(s for family in FAMILIES for s in family.signs))
    added = tokenizer.get_added_vocab()
    markers = {sign: added[sign] for sign in signs if sign in added}
    theirs = dialect.tokenize(text := SAMPLE + "".join(markers))
    decoded = tokenizer.backend_tokenizer.decode(theirs, skip_special_tokens=False)
    if decoded.split() != text.split() or not set(markers.values()) <= set(theirs):
        raise ModelError(
            f"{dialect.client.url} serves {dialect.model}, whose tokenizer is not that of "
            f"{checkpoint.name}. Give the hub id or folder of the served model as model; its "
            "weights are not needed"
        )


class UpstreamPlan:
    name = "an upstream"
    # A server counts only what it wrote since its last restart.
    has_states = has_penalties = False
    device = torch.device("cpu")

    def __init__(self, dialect: Dialect, checkpoint: Checkpoint, options: LoadOptions) -> None:
        self._dialect, self._vocabulary = dialect, checkpoint.config.vocab_size
        self.batch_size = min(options.batch_size, dialect.slots or options.batch_size)
        self.context = self.capacity = (dialect.context or checkpoint.context) - SPARE
        self.precision = dialect.name

    @cached_property
    def engine(self) -> UpstreamEngine:
        return UpstreamEngine(self._dialect, self.batch_size, self.context, self._vocabulary)

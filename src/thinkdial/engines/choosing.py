"""Picks the engine for a model."""

from thinkdial.checkpoint import Checkpoint
from thinkdial.engines.contract import Plan
from thinkdial.engines.local.loading import BatchedPlan, can_batch
from thinkdial.engines.local.plain import PlainPlan
from thinkdial.options import LoadOptions
lazy from thinkdial.engines.upstream.plan import connect


def choose(options: LoadOptions) -> tuple[Checkpoint, Plan]:
    if options.upstream:
        return connect(options)
    checkpoint = Checkpoint(options.model)
    kind = BatchedPlan if can_batch(checkpoint.whole_config) else PlainPlan
    return checkpoint, kind(checkpoint, options)

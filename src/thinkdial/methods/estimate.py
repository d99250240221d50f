"""How long the model would think, read off the predictor at the first word of thinking."""

from collections.abc import Generator
from typing import Any

import numpy as np
import torch

from thinkdial.methods.draft import Draft
from thinkdial.pack.gamma import Gamma
from thinkdial.pack.moment import Moment
from thinkdial.pack.predictors import LengthPredictor
from thinkdial.program import Insert, Instruction, Peek
from thinkdial.reply import Estimate
from thinkdial.sampling import Sampling

LONGEST = 2**20


def estimate_length(
    draft: Draft, predictor: LengthPredictor, sampling: Sampling
) -> Generator[Instruction, Any, Estimate]:
    """Leaves the thinking open."""
    if draft.ended == "off":
        return Estimate(0, 0, 0)
    if not draft.trace.is_thinking:
        yield Insert(draft.trace.form.opener)
    pause = yield Peek()
    kept, log_weights = sampling.weigh(pause.logprobs)
    shape, rate = predictor.at(Moment(draft.trace, draft.request, pause), pause.candidates[kept])
    # The first token is not chosen yet, so the length is a mixture over its candidates.
    lengths = np.geomspace(1, LONGEST, 256)
    within = Gamma(shape[:, None], rate[:, None]).log_cdf(torch.from_numpy(np.log(lengths + 2)))
    chances = np.average(within.exp().numpy(), axis=0, weights=np.exp(log_weights))
    return Estimate(*(round(np.interp(share, chances, lengths)) for share in (0.5, 0.1, 0.9)))

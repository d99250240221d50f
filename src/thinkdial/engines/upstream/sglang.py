"""SGLang, through its native /generate."""

from collections.abc import AsyncIterator
from typing import Any

import numpy as np

from thinkdial.engines.upstream.dialect import TOP, Ask, Dialect, Step

# By default each event repeats all earlier ones, while a restart finds its whole prefix cached.
LONGEST_STREAM = 64


class Sglang(Dialect):
    name = "SGLang"

    async def generate(self, ask: Ask) -> AsyncIterator[list[Step]]:
        wants_top = bool(ask.top or ask.pauses)
        sampling = ask.common | {
            "max_new_tokens": min(ask.limit, LONGEST_STREAM),
            "sampling_seed": ask.seed,
            "top_k": ask.sampling.top_k or -1,
            "repetition_penalty": 1.0,
            "logit_bias": dict(ask.bias) or None,
        }
        body = {
            "input_ids": ask.context,
            "sampling_params": sampling,
            "return_logprob": wants_top,
            "top_logprobs_num": TOP * wants_top,
            "stream": True,
        }
        seen = 0
        async for event in self.client.events("/generate", body):
            facts = event["meta_info"]
            # Counting from the end suits a server that sends only what is new, too.
            if new := facts["completion_tokens"] - seen:
                seen += new
                tokens = event["output_ids"][-new:]
                if wants_top:
                    tops = (_raw(top, ask) for top in facts["output_top_logprobs"][-new:])
                    yield list(map(Step, tokens, tops, strict=False))
                else:
                    yield list(map(Step, tokens))


def _raw(top: list[Any], ask: Ask) -> dict[int, float]:
    """SGLang reports what it sampled from, so the temperature and the bias are taken out again."""
    temperature = ask.sampling.temperature or 1.0
    logits = {t: p * temperature - ask.bias.get(t, 0) for p, t, _ in top if p is not None}
    total = float(np.logaddexp.reduce(list(logits.values())))
    return {token: logit - total for token, logit in logits.items()}

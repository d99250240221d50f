"""vLLM. A restart recomputes a block of its cache, so one stream runs for as long as it can."""

from collections.abc import AsyncIterator

from thinkdial.engines.upstream.dialect import TOP, Ask, Dialect, Step


class Vllm(Dialect):
    name = "vLLM"

    async def generate(self, ask: Ask) -> AsyncIterator[list[Step]]:
        # No seed: a CPU build dies when it reads a seeded request's prompt in two chunks.
        body = ask.common | {
            "model": self.model,
            "prompt": ask.context,
            "max_tokens": ask.limit,
            "top_k": max(ask.sampling.top_k, 0),
            "repetition_penalty": 1.0,
            "logit_bias": dict(ask.bias) or None,
            "logprobs": TOP if ask.top or ask.pauses else None,
            "return_token_ids": True,
            "return_tokens_as_token_ids": True,
            "stream": True,
        }
        async for event in self.client.events("/v1/completions", body):
            for choice in event["choices"]:
                tokens = choice["token_ids"] or []
                if found := choice.get("logprobs"):
                    tops = (_by_id(top) for top in found["top_logprobs"])
                    yield list(map(Step, tokens, tops, strict=False))
                else:
                    yield list(map(Step, tokens))


def _by_id(top: dict[str, float]) -> dict[int, float]:
    return {int(name.removeprefix("token_id:")): logprob for name, logprob in top.items()}

"""Stand-ins for vLLM and SGLang, which are too large to install for a test. A tiny model writes."""

import asyncio
import json

import torch
from fastapi import FastAPI, Request
from fastapi.responses import JSONResponse, StreamingResponse
from transformers import AutoModelForCausalLM, AutoTokenizer


def fake_upstream(folder, owner):
    """`app.state` has the `bodies` that came, the `open` streams, and statuses to `refuse` with."""
    model = AutoModelForCausalLM.from_pretrained(folder).requires_grad_(False)
    tokenizer, app = AutoTokenizer.from_pretrained(folder), FastAPI()
    app.state.bodies, app.state.open, app.state.refuse, app.state.pace = [], 0, [], 0.0002

    def write(prompt, count, settings, seed):
        """Each token, with the model's log-probabilities and those that it was drawn from."""
        dice, unread, cache = torch.Generator().manual_seed(seed), prompt, None
        for _ in range(count):
            out = model(torch.tensor([unread]), cache=cache, use_cache=True)
            logits, cache = out.logits[0, -1], out.cache
            shaped = logits.clone()
            for token, bias in (settings["logit_bias"] or {}).items():
                shaped[int(token)] += bias
            shaped = (shaped / (settings["temperature"] or 1)).log_softmax(0)
            drawn = shaped.exp().multinomial(1, generator=dice)
            unread = [int(drawn if settings["temperature"] else shaped.argmax())]
            yield unread[0], logits.log_softmax(0), shaped
            if unread[0] == tokenizer.eos_token_id:
                return

    def vllm(body):
        assert "seed" not in body, "a seed can crash vLLM's CPU build"
        for token, raw, _ in write(body["prompt"], body["max_tokens"], body, len(body["prompt"])):
            best = [*raw.topk(body["logprobs"] or 0).indices.tolist(), token]
            top = {"top_logprobs": [{f"token_id:{t}": float(raw[t]) for t in best}]}
            yield {"choices": [{"token_ids": [token], "logprobs": body["logprobs"] and top}]}

    def sglang(body):
        own, tokens, tops = body["sampling_params"], [], []
        steps = write(body["input_ids"], own["max_new_tokens"], own, own["sampling_seed"])
        for token, _, shaped in steps:
            tokens.append(token)
            best = shaped.topk(body["top_logprobs_num"]).indices.tolist()
            tops.append([(float(shaped[t]), t, None) for t in best])
            facts = {"completion_tokens": len(tokens), "output_top_logprobs": tops}
            yield {"output_ids": tokens, "meta_info": facts}

    async def events(found):
        app.state.open += 1
        try:
            for event in found:
                yield f"data: {json.dumps(event)}\n\n"
                await asyncio.sleep(app.state.pace)
            yield "data: [DONE]\n\n"
        finally:
            app.state.open -= 1

    @app.post({"vllm": "/v1/completions", "sglang": "/generate"}.get(owner, "/other"))
    async def complete(request: Request):
        app.state.bodies.append(body := await request.json())
        if app.state.refuse:
            return JSONResponse({"error": dict(request.headers)}, app.state.refuse.pop(0))
        found = vllm(body) if owner == "vllm" else sglang(body)
        return StreamingResponse(events(found), media_type="text/event-stream")

    @app.get("/v1/models")
    def models():
        card = {"id": "tiny", "owned_by": owner, "root": str(folder), "max_model_len": 1024}
        return {"data": [card]}

    @app.post("/tokenize")
    def tokenize(body: dict):
        return {"tokens": tokenizer.encode(body["prompt"], add_special_tokens=False)}

    return app

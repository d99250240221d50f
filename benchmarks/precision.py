"""How far int8 is from floating point on real traces, in the next token and the pack's prediction.

The reference is transformers' own forward pass. The int8 side is the engine, cache included.
"""

import argparse
from pathlib import Path

import results
import torch
from transformers import AutoModelForCausalLM

import thinkdial
from thinkdial.engines.local.batch import Batch, Segment
from thinkdial.engines.local.int8.tile import IS_BOUNDED
from thinkdial.engines.local.pages import pages_for
from thinkdial.fit.store import TraceStore


def compare(model, reference, prompt: list[int], reply: list[int]) -> dict[str, torch.Tensor]:
    tokens, rows = prompt + reply, list(range(len(prompt) - 1, len(prompt) + len(reply) - 1))
    exact = reference(
        torch.tensor([tokens]), output_hidden_states=True, logits_to_keep=torch.tensor(rows)
    )
    batch = Batch([Segment(tokens, 0, range(pages_for(len(tokens))))])
    rounded = model.driver.plan.engine.runner.run(batch, rows)
    ours = torch.stack([torch.from_numpy(rounded.logits.whole(n)) for n in range(len(rows))])
    p, q = exact.logits[0].float().log_softmax(-1), ours.log_softmax(-1)

    predictor, means = model.pack.predictor, []
    for layers in [state[0] for state in exact.hidden_states[1:]], rounded.layers[1:]:
        states = torch.stack([layers[layer][rows] for layer in predictor.config.layers], dim=1)
        shape, rate = predictor(states.float(), torch.tensor(reply)[:, None])
        means.append(shape / rate)
    return {
        "kl": (p.exp() * (p - q)).sum(-1),
        "same_top_token": (p.argmax(-1) == q.argmax(-1)).float(),
        "shift_in_predicted_log_length": (means[0] - means[1]).abs()[:, 0],
    }


@torch.no_grad()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("store", type=Path, help="a trace store from `thinkdial fit`")
    parser.add_argument("--traces", type=int, default=4)
    parser.add_argument("--tokens", type=int, default=1024, help="the most from each trace")
    arguments = parser.parse_args()

    model, store = thinkdial.load(precision="int8"), TraceStore(arguments.store)
    reference = AutoModelForCausalLM.from_pretrained(model.options.model, dtype=results.FLOAT)
    found = []
    for key in store.keys()[: arguments.traces]:
        facts, tensors = store.read(key)
        thinking = tensors["tokens"][: min(facts["thinking_tokens"], arguments.tokens)]
        found.append(compare(model, reference, tensors["prompt"].tolist(), thinking.tolist()))
    means = {name: round(float(torch.cat([f[name] for f in found]).mean()), 5) for name in found[0]}
    sizes = {"traces": len(found), "tokens": sum(len(f["kl"]) for f in found)}
    name = "precision_avx2" if IS_BOUNDED else "precision_vnni"
    results.save(name, {"reference": results.FLOAT, **sizes, **means})


if __name__ == "__main__":
    main()

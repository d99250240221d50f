"""Times batches of prompts in vLLM's own environment, for decoding.py."""

import json
import sys
import time

from vllm import LLM, SamplingParams

FILLER = {
    "kv_connector": "DecodeBenchConnector",
    "kv_role": "kv_both",
    "kv_connector_extra_config": {"startup_fill": True},
}


def main() -> None:
    job = json.load(sys.stdin)
    filling = {"kv_transfer_config": FILLER} if job["fills"] else {}
    engine = LLM(job["model"], enforce_eager=True, max_model_len=4096, max_num_seqs=64, **filling)

    def seconds(batch: list[list[int]], count: int) -> float:
        start = time.perf_counter()
        greedy = SamplingParams(temperature=0, max_tokens=count, ignore_eos=True, detokenize=False)
        engine.generate([{"prompt_token_ids": ids} for ids in batch], greedy, use_tqdm=False)
        return time.perf_counter() - start

    seconds([[1] * 16], 2)
    print("SECONDS", json.dumps([seconds(batch, job["count"]) for batch in job["batches"]]))


if __name__ == "__main__":
    main()

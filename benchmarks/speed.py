"""Every timing, part by part. Run it on an idle machine."""

import argparse
from importlib import import_module

import results
from isolated import in_own_process

from thinkdial.options import DEFAULT_MODEL

PARTS = "decoding", "overhead", "server_speed", "startup", "interfaces", "scaling", "long_reply"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("problems", help="a file of questions and answers")
    parser.add_argument("--part", action="append", choices=PARTS, help="default: all")
    parser.add_argument("--model", default=DEFAULT_MODEL)
    parser.add_argument("--pack")
    parser.add_argument("--vllm-python", help="the Python of vLLM's environment")
    parser.add_argument("--gguf", help="the model at Q8_0, for llama.cpp")
    parser.add_argument("--llama-bench", default="llama-batched-bench")
    arguments = parser.parse_args()
    for part in arguments.part or PARTS:
        found = in_own_process(import_module(part).measure, arguments)
        results.save(f"{part}_{results.DEVICE}", found)


if __name__ == "__main__":
    main()

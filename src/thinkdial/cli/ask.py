"""The commands that take one question."""

import json
import sys
from argparse import Namespace
from dataclasses import asdict

lazy from transformers.utils.logging import set_tqdm_hook

from thinkdial.cli.flags import read_flags
from thinkdial.cli.terminal import aside, printable
from thinkdial.options import AskOptions, EstimateOptions, LoadOptions
from thinkdial.reply import Reply
lazy from thinkdial.api import Model
lazy from thinkdial.progress import SlowWorkBar


def open_model(options: LoadOptions) -> Model:
    set_tqdm_hook(lambda _, args, settings: SlowWorkBar(*args, **settings))
    return Model(options)


def _question(arguments: Namespace) -> str:
    return sys.stdin.read() if arguments.question == "-" else str(arguments.question)


def ask(arguments: Namespace) -> int:
    """Answer one question, streaming the thinking and then the answer."""
    options = read_flags(arguments, AskOptions).model_dump()
    model = open_model(read_flags(arguments, LoadOptions))
    if arguments.json:
        print(json.dumps(model.ask(_question(arguments), **options).to_dict()))
        return 0
    previous = None
    for chunk in model.stream(_question(arguments), **options):
        if previous == "thinking" and chunk.kind != "thinking":
            aside("\n")
        if chunk.kind == "thinking":
            aside(chunk.text, end="")
        elif chunk.reply:
            print(flush=True)
            for call in chunk.reply.tool_calls:
                print(printable(f"{call['name']}({call['arguments']})"))
            aside(f"\n{_counts(chunk.reply)}")
        else:
            print(printable(chunk.text), end="", flush=True)
        previous = chunk.kind
    return 0


def _counts(reply: Reply) -> str:
    budget = "" if reply.budget in (None, -1) else f" of {reply.budget}"
    probes = f" + {reply.probe_tokens} probe" if reply.probe_tokens else ""
    turns = ", ".join(turn["strategy"] for turn in reply.turns)
    return (
        f"{reply.thinking_tokens}{budget} thinking + {reply.answer_tokens} answer{probes} = "
        f"{reply.total_tokens} tokens; method {reply.method}, ended {reply.ended}"
        + (turns and f"; added turns: {printable(turns)}")
        + ("; the answer hit its token limit" if reply.truncated else "")
    )


def estimate(arguments: Namespace) -> int:
    """Predict how long the model would think about a question."""
    options = read_flags(arguments, EstimateOptions).model_dump()
    model = open_model(read_flags(arguments, LoadOptions))
    length = model.estimate(_question(arguments), **options)
    if arguments.json:
        print(json.dumps(asdict(length)))
    else:
        print(
            f"About {length.median} thinking tokens (80% interval: {length.low} to {length.high})"
        )
    return 0

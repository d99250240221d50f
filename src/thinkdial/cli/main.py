"""Parses the command line, runs a command, and turns errors into messages."""

import argparse
import gc
import io
import os
import sys
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path

from thinkdial.cli import ask, check, evaluate, features, fit, run, serve
from thinkdial.cli.flags import add_flags
from thinkdial.cli.terminal import printable
from thinkdial.errors import ThinkdialError
from thinkdial.evals.tasks import TASKS
from thinkdial.options import (
    AskOptions,
    EstimateOptions,
    EvalOptions,
    FitOptions,
    LoadOptions,
    Options,
    ReportOptions,
    ServeOptions,
)


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "thinkdial", description="Set how long, and how, an open reasoning model thinks."
    )
    parser.add_argument("--version", action="version", version=version("thinkdial"))
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    for name, action, title, options in (
        ("ask", ask.ask, "reply", AskOptions),
        ("estimate", ask.estimate, "prompt", EstimateOptions),
        ("run", run.run, "replies", AskOptions),
        ("fit", fit.fit, "fitting", FitOptions),
        ("features", features.features, "", Options),
        ("eval", evaluate.evaluate, "evaluation", EvalOptions),
        ("report", evaluate.report, "report", ReportOptions),
        ("check", check.check, "", Options),
        ("serve", serve.serve, "server", ServeOptions),
    ):
        command = commands.add_parser(
            name, help=action.__doc__, description=action.__doc__, allow_abbrev=False
        )
        command.set_defaults(action=action)
        add_flags(command, title, options)
        if name == "eval":
            add_flags(command, "replies", AskOptions, skip=EvalOptions.model_fields)
        if name == "serve":
            add_flags(command, "replies", AskOptions)
        if name != "report":
            add_flags(command, "model", LoadOptions)

    for name in ("ask", "estimate"):
        command = commands.choices[name]
        command.add_argument("question", help="The question, or - to read it from standard input.")
        command.add_argument("--json", action="store_true", help="Print one JSON record alone.")
    for name in ("features", "check"):
        command = commands.choices[name]
        command.add_argument("--json", action="store_true", help="Print JSON records, one a line.")
    command = commands.choices["run"]
    command.add_argument("file", type=Path, help="JSONL, JSON, CSV, TSV, Parquet or plain text.")
    command.add_argument("--out", type=Path, required=True, help="The JSONL file of records.")
    command.add_argument("--column", help=FitOptions.model_fields["column"].description)
    command = commands.choices["fit"]
    command.add_argument("--out", type=Path, required=True, help="The pack's folder.")
    command = commands.choices["eval"]
    command.add_argument(
        "task", help=f"A file of questions and answers, or one of {', '.join(TASKS)}."
    )
    command.add_argument("--out", type=Path, required=True, help="The folder of records.")
    commands.choices["report"].add_argument("dir", type=Path, help="The folder of records.")
    return parser


def main(argv: Sequence[str] | None = None) -> None:
    """Exits with 1 if some rows failed, 2 on any other error, and 130 on Ctrl-C."""
    arguments = build_parser().parse_args(argv)
    gc.set_threshold(100_000)  # Importing PyTorch and transformers makes many lasting objects.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # A model may write any character.
    try:
        sys.exit(arguments.action(arguments))
    except BrokenPipeError:
        # Python would otherwise complain again while flushing at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(141)
    except (ThinkdialError, OSError) as error:
        print(f"thinkdial: {printable(str(error))}", file=sys.stderr)
        sys.exit(2)
    except KeyboardInterrupt:
        print("\nthinkdial: interrupted", file=sys.stderr)
        sys.exit(130)

"""The command that tries a model and its engine."""

import json
from argparse import Namespace

from thinkdial.cli.ask import open_model
from thinkdial.cli.flags import read_flags
from thinkdial.cli.terminal import printable
from thinkdial.options import LoadOptions
lazy from thinkdial import checking
lazy from thinkdial.progress import SlowWorkBar


def check(arguments: Namespace) -> int:
    """Say what works on this model and engine, by trying it."""
    model = open_model(read_flags(arguments, LoadOptions))

    with SlowWorkBar(desc="Trying", unit=" steps", leave=False) as bar:
        findings = list(checking.check(model, bar.update))
    for found in findings:
        line = printable(f"{found.subject:<18} {found.verdict:<7} {found.detail}")
        print(json.dumps(found._asdict()) if arguments.json else line)
    return int(any(found.verdict == "fails" for found in findings))

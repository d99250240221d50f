"""The commands that measure what each budget buys."""

import sys
from argparse import Namespace

from thinkdial.cli.ask import open_model
from thinkdial.cli.extras import require
from thinkdial.cli.flags import read_flags
from thinkdial.cli.terminal import aside, printable
from thinkdial.evals.settings import settings_for
from thinkdial.options import AskOptions, EvalOptions, LoadOptions, ReportOptions
lazy from thinkdial.evals.problems import load_problems
lazy from thinkdial.evals.run import Evaluation
lazy from thinkdial.files.atomic import write_atomically
lazy from thinkdial.progress import SlowWorkBar
lazy from thinkdial.report.page import render_page
lazy from thinkdial.report.results import read_results
lazy from thinkdial.report.tables import for_terminal


def evaluate(arguments: Namespace) -> int:
    """Grade methods and budgets on a benchmark or on your own questions and answers."""
    options, loading = read_flags(arguments, EvalOptions), read_flags(arguments, LoadOptions)
    common = AskOptions.model_fields.keys() - EvalOptions.model_fields.keys()
    settings = settings_for(options, {name: getattr(arguments, name) for name in common})
    require("eval", "datasets", "math_verify", "openai", "rouge_score", "sacrebleu")

    faults = []

    def on_fault(message: str) -> None:
        faults.append(message)
        SlowWorkBar.write(printable(message), file=sys.stderr)

    chosen = load_problems(arguments.task, options, on_fault)

    Evaluation(open_model(loading), chosen, options, arguments.out, on_fault).run(settings)
    aside(f"The records are in {arguments.out}; `thinkdial report` compares them")
    return 1 if faults else 0


def report(arguments: Namespace) -> int:
    """Print a table of an evaluation's results, and write DIR/report.html."""
    options = read_flags(arguments, ReportOptions)
    require("eval", "matplotlib", "scipy", "tabulate")

    results = read_results(arguments.dir)
    print(printable("\n\n".join(for_terminal(task, options.within) for task in results)))
    page = render_page(results, options).encode(errors="replace")
    write_atomically(arguments.dir / "report.html", page)
    aside(f"\nWrote {arguments.dir / 'report.html'}")
    return 0

"""The command that learns a pack."""

from argparse import Namespace

from thinkdial.cli.extras import require
from thinkdial.cli.flags import read_flags
from thinkdial.options import FitOptions, LoadOptions
lazy from thinkdial.fit.stages import run_stages


def fit(arguments: Namespace) -> int:
    """Learn a pack for a model: collect its traces, then train on them."""
    options, loading = read_flags(arguments, FitOptions), read_flags(arguments, LoadOptions)
    require("fit", "datasets", "math_verify", "openai", "scipy", "sparsify", "tabulate")

    run_stages(arguments.out, options, loading)
    return 0

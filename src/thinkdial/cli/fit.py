"""The command that learns a pack."""

from argparse import Namespace
from importlib.util import find_spec

from thinkdial.cli.flags import read_flags
from thinkdial.errors import ThinkdialError
from thinkdial.options import FitOptions, LoadOptions


def fit(arguments: Namespace) -> int:
    """Learn a pack for a model: collect its traces, then train on them."""
    options, loading = read_flags(arguments, FitOptions), read_flags(arguments, LoadOptions)
    if missing := [name for name in ("datasets", "math_verify", "scipy") if not find_spec(name)]:
        raise ThinkdialError(
            f"fit needs {', '.join(missing)}: install thinkdial with its fit extra"
        )

    from thinkdial.fit.stages import run_stages

    run_stages(arguments.out, options, loading)
    return 0

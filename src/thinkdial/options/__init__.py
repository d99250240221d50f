"""Every option, defined once: these classes are the validation, the flags and the help text."""

from thinkdial.options.asking import (
    BUDGETED,
    FIXED_DATE,
    LEAST_TURN,
    NO_LIMIT,
    PICKERS,
    TAKE_BUDGETS,
    AskOptions,
    EstimateOptions,
    Method,
)
from thinkdial.options.base import Options, Text, Texts, Whole
from thinkdial.options.evaluating import EvalOptions, ReportOptions
from thinkdial.options.fitting import FitOptions
from thinkdial.options.judging import JudgeOptions
from thinkdial.options.loading import DEFAULT_MODEL, LoadOptions
from thinkdial.options.serving import THRIFTS, Effort, ServeOptions

__all__ = [
    "BUDGETED",
    "DEFAULT_MODEL",
    "FIXED_DATE",
    "LEAST_TURN",
    "NO_LIMIT",
    "PICKERS",
    "TAKE_BUDGETS",
    "THRIFTS",
    "AskOptions",
    "Effort",
    "EstimateOptions",
    "EvalOptions",
    "FitOptions",
    "JudgeOptions",
    "LoadOptions",
    "Method",
    "Options",
    "ReportOptions",
    "ServeOptions",
    "Text",
    "Texts",
    "Whole",
]

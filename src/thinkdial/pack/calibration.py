"""What each budget bought `auto` on held-out problems, and so which one is worth its tokens."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

# A budget under this buys no thinking worth having.
LEAST_BUDGET = 64
# Without measurements, each e-fold of budget is taken to gain about six points.
BUDGET_AT_THRIFT_ONE = 6 * 1024


class Level(NamedTuple):
    budget: int
    right: float
    """In points of accuracy."""
    tokens: float


def best_budget(levels: Sequence[Level], thrift: float, most: int) -> int:
    """The budget up to `most` with the best accuracy, less `thrift` points a thousand tokens."""
    if not thrift:
        return most
    if not levels:
        return round(min(BUDGET_AT_THRIFT_ONE / thrift, most))
    budgets = [level.budget for level in levels]
    worth = [level.right - thrift * level.tokens / 1000 for level in levels]
    # Past the last level nothing is known, so it stands for every larger budget.
    choices = [*(budget for budget in budgets[:-1] if budget < most), most]
    return choices[int(np.interp(choices, budgets, worth).argmax())]

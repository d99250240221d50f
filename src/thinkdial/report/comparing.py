"""Paired comparisons between settings."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from thinkdial.intervals import Interval, bootstrap, mean_interval
from thinkdial.report.results import Setting, TaskResults, common_problems

OURS = ("guided", "auto")


class Difference(NamedTuple):
    setting: Setting
    baseline: Setting
    problems: int
    accuracy: Interval
    tokens: Interval
    token_share: float


@lru_cache(maxsize=256)  # The tables and the advice ask for the same pairs.
def difference(setting: Setting, baseline: Setting) -> Difference:
    problems = common_problems([setting, baseline])
    (right, tokens), (base_right, base_tokens) = (
        (side.column("correct", problems), side.column("total_tokens", problems))
        for side in (setting, baseline)
    )
    gaps = mean_interval(right - base_right), mean_interval(tokens - base_tokens)
    return Difference(setting, baseline, len(problems), *gaps, tokens.sum() / base_tokens.sum())


def against_full(results: TaskResults) -> list[Difference]:
    pairs = ((setting, results.nearest(setting, "full")) for setting in results.settings)
    return [difference(setting, full) for setting, full in pairs if full and full is not setting]


def against_budget_rival(results: TaskResults, method: str) -> list[Difference]:
    """Our methods against a rival at the same budget, or one of them against its variants."""
    wanted = (method,) if method in OURS else OURS
    ours = [setting for setting in results.settings if setting.method in wanted]
    pairs = ((setting, results.nearest(setting, method, setting.budget)) for setting in ours)
    return [
        difference(setting, rival) for setting, rival in pairs if rival and rival is not setting
    ]


def cheapest_within(results: TaskResults, points: float) -> Difference | None:
    close = [d for d in against_full(results) if 100 * d.accuracy.mean >= -points - 1e-9]
    return min((d for d in close if d.token_share < 1), key=lambda d: d.token_share, default=None)


def above_cut_curve(results: TaskResults, setting: Setting) -> tuple[int, Interval] | None:
    """Accuracy over that of `cut` at the same total tokens, with the number of problems.

    The curve joins `off`, every `cut` and `full`, and is flat beyond its ends.
    """
    budgets = {other.budget for other in results.settings if other.method == "cut"}
    cuts = [results.nearest(setting, "cut", budget) for budget in budgets]
    curve = [s for s in (*cuts, *(results.nearest(setting, m) for m in ("off", "full"))) if s]
    problems = common_problems([setting, *curve])
    if not (any(cuts) and len(curve) > 1 and problems) or setting in curve:
        return None
    right, tokens = (
        np.array([side.column(name, problems) for side in (setting, *curve)])
        for name in ("correct", "total_tokens")
    )

    def height(drawn: NDArray[np.int64]) -> float:
        x, y = tokens[:, drawn].mean(1), right[:, drawn].mean(1)
        order = 1 + x[1:].argsort()
        return float(y[0] - np.interp(x[0], x[order], y[order]))

    return len(problems), bootstrap(height, len(problems))

"""The main tables, as text cells that the terminal and the page both show."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple, get_args

import numpy as np
from numpy.typing import NDArray
from scipy import stats
from tabulate import tabulate

from thinkdial.intervals import Interval
from thinkdial.reply import Ending
from thinkdial.report import comparing
from thinkdial.report.comparing import Difference
from thinkdial.report.results import Setting, TaskResults


class Table(NamedTuple):
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[object]]
    note: str = ""

    def as_text(self) -> str:
        sides = ["left", *["right"] * (len(self.header) - 1)]
        return tabulate(self.rows, self.header, disable_numparse=True, colalign=sides)


def accuracy(setting: Setting) -> Interval:
    return proportion(setting.column("correct"))


def proportion(right: NDArray[np.float64]) -> Interval:
    """Wilson's interval over problems, which unlike a bootstrap has width at 0 and 100%."""
    low, high = stats.binomtest(round(right.sum()), len(right)).proportion_ci(method="wilson")
    return Interval(right.mean(), min(low, right.mean()), max(high, right.mean()))


def _gain(value: Interval) -> str:
    is_shown = value.low > 1e-9 or value.high < -1e-9
    return value.text("+z.1f", 100) + ("" if is_shown else ", no difference shown")


def summary(results: TaskResults) -> Table:
    parts = ("thinking_tokens", "answer_tokens", "probe_tokens", "total_tokens")
    rows = [
        [
            setting.name,
            len(setting.by_problem),
            accuracy(setting).text(".1f", 100),
            *(f"{setting.column(part).mean():,.0f}" for part in parts),
            sum(record["truncated"] for record in setting.records),
            sum(record["correct"] is None for record in setting.records),
        ]
        for setting in results.settings
    ]
    header = "Setting", "n", "Right, %", "Thinking", "Answer", "Probes", "Total", "Cut short"
    note = (
        "Tokens are means. Intervals are 95%. Cut short counts answers that hit a token limit, "
        "and Ungraded those on which the grader failed, which count as not right."
    )
    return Table("Accuracy and tokens", [*header, "Ungraded"], rows, note)


def differences(title: str, found: Iterable[Difference]) -> Table:
    rows = [
        [
            f"{d.setting.name} - {d.baseline.name}",
            d.problems,
            _gain(d.accuracy),
            d.tokens.text("+z,.0f"),
            f"{d.token_share:.0%}",
        ]
        for d in found
    ]
    return Table(title, ["Pair", "n", "Right, points", "Total tokens", "Share of tokens"], rows)


def curve_heights(results: TaskResults) -> Table:
    rows = [
        [setting.name, found[0], _gain(found[1])]
        for setting in results.settings
        if setting.method != "cut" and (found := comparing.above_cut_curve(results, setting))
    ]
    note = "The curve joins off, every cut and full with straight lines, and is flat past its ends."
    header = "Setting", "n", "Right, points"
    return Table("Above the cut curve, at equal total tokens", header, rows, note)


def endings(results: TaskResults) -> Table:
    kinds, rows = get_args(Ending), []
    for setting in results.settings:
        counts = Counter(record["ended"] for record in setting.records)
        led_in = sum(r["led_in"] and r["ended"] == "natural" for r in setting.records)
        short = sum(record.get("short_answer", False) for record in setting.records)
        rows.append([setting.name, *(counts[kind] for kind in kinds), led_in, short])
    note = (
        "Led in counts the natural endings for which guidance wrote the last line's heading, "
        "and Short answer the answers that repeat that line."
    )
    return Table("How thinking ended", ["Setting", *kinds, "Led in", "Short answer"], rows, note)


def paired(results: TaskResults) -> list[Table]:
    return [
        differences("Against full", comparing.against_full(results)),
        differences("Against cut", comparing.against_budget_rival(results, "cut")),
        curve_heights(results),
    ]


def advice(results: TaskResults, points: float) -> str:
    if not any(setting.method == "full" for setting in results.settings):
        return "Evaluate the method full too, to see the cheapest setting near its accuracy."
    if (best := comparing.cheapest_within(results, points)) is None:
        return f"No cheaper setting is within {points:g} points of full."
    return (
        f"Cheapest within {points:g} points of full: {best.setting.name}, "
        f"at {best.token_share:.0%} of its tokens and {best.accuracy.text('+z.1f', 100)} points, "
        f"on {best.problems} problems."
    )


def for_terminal(results: TaskResults, points: float) -> str:
    heading = f"{results.task}: {results.model}"
    return f"{heading}\n\n{summary(results).as_text()}\n\n{advice(results, points)}"

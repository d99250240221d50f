"""The plots, as SVG."""

import io
from collections import defaultdict
from typing import Any

import matplotlib
import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from thinkdial.report.results import Setting, TaskResults, common_problems
from thinkdial.report.tables import accuracy
from thinkdial.report.turns import extended

STYLE: Any = {
    "text.parse_math": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "thinkdial",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "grid.alpha": 0.25,
}
# Okabe and Ito's colours, which stay apart for colour-blind readers.
COLOURS = {"guided": "#D55E00", "cut": "#0072B2", "instant": "#56B4E9", "full": "#000000"} | {
    "auto": "#7B3294",
    "off": "#777777",
    "nothinking": "#E69F00",
    "dynasor": "#CC79A7",
    "deer": "#009E73",
}
MARKERS = "osD^vP*X"


def _svg(figure: Figure) -> bytes:
    out = io.BytesIO()
    figure.savefig(out, format="svg", metadata={"Date": None, "Creator": None})
    return out.getvalue()


@matplotlib.rc_context(STYLE)
def accuracy_against_tokens(results: TaskResults) -> bytes:
    series: dict[str, list[Setting]] = defaultdict(list)
    for setting in results.settings:
        series[setting.series].append(setting)
    most = max(len(setting.by_problem) for setting in results.settings)
    figure = Figure((10, 4.4), layout="constrained")
    for axes, kind in zip(figure.subplots(1, 2, sharey=True), ("total", "thinking"), strict=True):
        for number, (name, settings) in enumerate(series.items()):
            mean, low, high = 100 * np.array(list(map(accuracy, settings))).T
            tokens = [setting.column(f"{kind}_tokens").mean() for setting in settings]
            colour = COLOURS.get(settings[0].method)
            sizes = [len(setting.by_problem) for setting in settings]
            counts = ", ".join(map(str, sizes if len(set(sizes)) > 1 else sizes[:1]))
            label = name if min(sizes) == most else f"{name}, n = {counts} of {most}"
            axes.vlines(tokens, low, high, colour, alpha=0.35)
            axes.plot(
                tokens,
                mean,
                color=colour,
                marker=MARKERS[number % len(MARKERS)],
                linestyle="none" if len(settings) == 1 else "--" if settings[0].variant else "-",
                label=label if kind == "total" else None,
            )
            for setting, x, y in zip(settings, tokens, mean, strict=True):
                if setting.budget and not setting.variant:
                    # Guided points often lie just left of cut ones, so their labels go that way.
                    offset, side = ((-3, 5), "right") if name == "guided" else ((4, -10), "left")
                    place: Any = {"xytext": offset, "textcoords": "offset points", "ha": side}
                    axes.annotate(str(setting.budget), (x, y), color=colour, size=7, **place)
        if len(curve := [s for n in ("off", "cut", "full") for s in series.get(n, ())]) > 1:
            points = ((s.column(f"{kind}_tokens").mean(), 100 * accuracy(s).mean) for s in curve)
            axes.plot(*zip(*sorted(points), strict=True), ":", color=COLOURS["cut"], zorder=1)
        axes.set_xlabel(f"Mean {kind} tokens")
    figure.axes[0].set_ylabel("Right, % (95% interval)")
    columns = min(len(series), 4 if max(map(len, series)) < 25 else 2)
    figure.legend(loc="outside lower center", ncols=columns, frameon=False)
    return _svg(figure)


@matplotlib.rc_context(STYLE)
def thinking_against_budget(results: TaskResults) -> bytes:
    settings = [s for s in results.settings if s.method not in ("off", "nothinking")]
    settings = sorted(settings or results.settings, key=lambda s: s.budget or float("inf"))
    figure = Figure((10, 1 + 0.3 * len(settings)), layout="constrained")
    axes = figure.subplots()
    axes.boxplot(
        [[record["thinking_tokens"] for record in setting.records] for setting in settings],
        orientation="horizontal",
        tick_labels=[setting.name for setting in settings],
        whis=(0, 100),
        medianprops={"color": "black"},
    )
    if marks := [(s.ceiling, row) for row, s in enumerate(settings, 1) if s.budget is not None]:
        axes.plot(*zip(*marks, strict=True), "|", color="red", markersize=16, label="budget")
        figure.legend(frameon=False, loc="outside right upper")
    axes.invert_yaxis()
    axes.set_xlabel("Thinking tokens: range, quartiles and median")
    return _svg(figure)


@matplotlib.rc_context(STYLE)
def accuracy_by_turn(results: TaskResults) -> bytes | None:
    """Each line keeps to the problems that all of its points have."""
    series: dict[str, list[Setting]] = {}
    for setting, base in sorted(extended(results), key=lambda pair: pair[0].turns):
        words = (word for word in setting.name.split() if not word.startswith("extend="))
        series.setdefault(" ".join(words), [base]).append(setting)
    if not series:
        return None
    figure = Figure((10, 3.6), layout="constrained")
    axes = figure.subplots()
    for number, (name, settings) in enumerate(series.items()):
        if problems := common_problems(settings):
            right = [100 * setting.column("correct", problems).mean() for setting in settings]
            turns, label = [setting.turns for setting in settings], f"{name}, n = {len(problems)}"
            axes.plot(turns, right, marker=MARKERS[number % len(MARKERS)], label=label)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.set(xlabel="Added turns", ylabel="Right, %")
    figure.legend(loc="outside right center", frameon=False)
    return _svg(figure)

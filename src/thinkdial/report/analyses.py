"""The analyses of the Budget Guidance paper, from an evaluation's records."""

import re
import warnings
from collections import defaultdict

import numpy as np
from scipy import stats

from thinkdial.report import comparing
from thinkdial.report.results import TaskResults, common_problems
from thinkdial.report.tables import Table, differences

WORD_LEVELS = {"easy": 1, "medium": 2, "hard": 3}


def all_analyses(results: TaskResults) -> list[Table]:
    ablations = comparing.against_budget_rival(results, "guided")
    # A statistic of constant data is shown as nan.
    with warnings.catch_warnings(action="ignore"):
        return [
            length_control(results),
            estimate_by_difficulty(results),
            estimate_by_prompt(results),
            reflection_words(results),
            change_in_length(results),
            differences("Variants of guided (the paper's tables 4 and 5)", ablations),
            differences("Variants of auto", comparing.against_budget_rival(results, "auto")),
        ]


def length_control(results: TaskResults) -> Table:
    rows = []
    for setting in results.settings:
        if setting.budget is not None:
            lengths = np.array([record["thinking_tokens"] for record in setting.records])
            quartiles = (f"{value:,.0f}" for value in np.quantile(lengths, [0.25, 0.5, 0.75, 1]))
            within = np.mean(lengths <= setting.ceiling)
            rows.append([setting.name, f"{within:.0%}", *quartiles])
    header = "Setting", "Within budget", "Lower quartile", "Median", "Upper quartile", "Longest"
    return Table("Length control (the paper's figure 4)", header, rows)


def _level(value: object) -> float | None:
    if number := re.search(r"\d+(?:\.\d+)?", str(value)):
        return float(number[0])
    return WORD_LEVELS.get(str(value).casefold())


def estimate_by_difficulty(results: TaskResults) -> Table:
    plain, groups, note = results.estimates.get("plain"), defaultdict(list), ""
    levels = ((_level(r["level"]), r["median"]) for r in (plain.records if plain else ()))
    if pairs := [(level, median) for level, median in levels if level is not None]:
        for level, median in pairs:
            groups[round(level)].append(median)
        found = stats.spearmanr(*zip(*pairs, strict=True))
        note = f"Spearman's correlation is {found.statistic:.2f} (p = {found.pvalue:.2g})."
    rows = [[level, len(g), f"{np.median(g):,.0f}"] for level, g in sorted(groups.items())]
    header = "Level", "n", "Median estimate"
    return Table("Estimate by difficulty (the paper's figure 5)", header, rows, note)


def estimate_by_prompt(results: TaskResults) -> Table:
    kinds, rows, note = ("short", "plain", "long"), [], ""
    settings = [results.estimates[kind] for kind in kinds if kind in results.estimates]
    if len(settings) == len(kinds) and (problems := common_problems(settings)):
        lengths = [setting.column("median", problems) for setting in settings]
        rows = [[k, len(v), f"{np.median(v):,.0f}"] for k, v in zip(kinds, lengths, strict=True)]
        test = stats.ttest_rel(np.log1p(lengths[2]), np.log1p(lengths[0]))
        note = f"Long against short, by a paired t-test of log lengths: p = {test.pvalue:.2g}."
    header = "System prompt", "n", "Median estimate"
    return Table("Estimate by prompt (the paper's figure 6)", header, rows, note)


def reflection_words(results: TaskResults) -> Table:
    rows = [
        [setting.name, f"{words:.1f}", f"{1000 * words / tokens:.1f}"]
        for setting in results.settings
        for words, tokens in [
            [setting.column(c).mean() for c in ("reflections", "thinking_tokens")]
        ]
        if tokens and setting.method != "nothinking"
    ]
    header = "Setting", "Words a reply", "Words in 1,000 thinking tokens"
    note = "The words are wait, alternatively, but, however, hmm, check and verify."
    return Table("Reflection words (the paper's figure 7)", header, rows, note)


def change_in_length(results: TaskResults) -> Table:
    rows = []
    for setting in results.settings:
        full = results.nearest(setting, "full")
        if not (setting.method == "guided" and setting.budget and full):
            continue
        problems = common_problems([setting, full])
        free, guided = (side.column("thinking_tokens", problems) for side in (full, setting))
        before, after = (side.column("correct", problems) for side in (full, setting))
        change = np.abs(free - guided) / np.maximum(free, 1)
        for kind, chosen in ("short", free <= setting.budget), ("long", free > setting.budget):
            if chosen.any():
                shares = (f"{values[chosen].mean():.1%}" for values in (change, before, after))
                rows.append([f"{setting.name}, {kind}", chosen.sum(), *shares])
    header = "Problems", "n", "Change in length", "Right with full", "Right when guided"
    note = "A problem is short if its full thinking fits the budget."
    return Table("Short and long problems (the paper's table 6)", header, rows, note)

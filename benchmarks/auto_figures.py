"""The figures on `auto`, from the committed records of `thinkdial eval`."""

from collections import defaultdict
from collections.abc import Sequence

from accuracy import TRANSFER, shown, tasks
from markup import prose

from thinkdial.intervals import bootstrap
from thinkdial.report import comparing, tables
from thinkdial.report.results import Setting, common_problems

DEFAULT = "auto 2048"


def by_ending(auto: Setting, full: Setting) -> tables.Table:
    groups = defaultdict(list)
    for problem, (record,) in auto.by_problem.items():
        groups[record["ended"]].append(problem)
    rows = [
        [ending, len(problems)]
        + [f"{side.column('correct', problems).sum():.0f}" for side in (auto, full)]
        + [f"{side.column('total_tokens', problems).mean():,.0f}" for side in (auto, full)]
        for ending, problems in [*sorted(groups.items()), ("all", auto.by_problem)]
    ]
    header = ["Ending", "n", "Right", "Right with full", "Total tokens", "Tokens with full"]
    return tables.Table("By how auto's thinking ended", header, rows)


def auto_against_rivals() -> list[str]:
    results = tasks("test")["math500"]
    by_name = {setting.name: setting for setting in results.settings}
    auto, deer, full = (by_name[name] for name in (DEFAULT, "deer", "full"))
    autos = [setting for setting in results.settings if setting.method == "auto"]
    pairs = [*((one, results.nearest(one, "guided", one.budget)) for one in autos), (auto, deer)]
    found = (comparing.difference(*pair) for pair in pairs)
    problems = common_problems([auto, deer, full])
    ours, theirs = (
        full.column("total_tokens", problems) - side.column("total_tokens", problems)
        for side in (auto, deer)
    )
    times = bootstrap(lambda drawn: ours[drawn].sum() / theirs[drawn].sum(), len(problems))
    return [
        *shown(tables.differences("Against guided and deer", found), by_ending(auto, full)),
        prose(f"`{DEFAULT}` saves {times.text('.1f')} times the tokens that `deer` saves."),
    ]


def auto_on_other_tasks() -> list[str]:
    def pooled(name: str, among: Sequence[str]) -> Setting:
        parts = [s for task in among for s in tasks("test")[task].settings if s.name == name]
        return Setting(parts[0].options, [record for part in parts for record in part.records])

    rows = []
    for label, among in [*((task, [task]) for task in TRANSFER), ("pooled", TRANSFER)]:
        gap = comparing.difference(pooled(DEFAULT, among), pooled("full", among))
        found = tables.differences("Against full", [gap])
        rows.append([label, *found.rows[0]])
    return shown(tables.Table(found.title, ["Task", *found.header], rows))


def levers() -> list[str]:
    results = tasks("levers")["dev"]
    found = comparing.against_budget_rival(results, "auto")
    each = tables.differences("Without each lever", found)
    saved = sum(one.tokens.mean for one in found)
    rows = [
        [*row[:-1], f"{one.tokens.mean / saved:z.0%}"]
        for row, one in zip(each.rows, found, strict=True)
    ]
    note = "A lever's share is what is lost without it, over the sum of that for all levers."
    shares = tables.Table(each.title, [*each.header[:-1], "Share of the saving"], rows, note)
    return shown(tables.summary(results), shares, tables.endings(results))


PARTS = auto_against_rivals, auto_on_other_tasks, levers

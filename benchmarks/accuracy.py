"""The accuracy figures in the docs, from the committed records of `thinkdial eval`."""

from functools import cache

from markup import prose, table
from results import FOLDER

from thinkdial.report import analyses, comparing, plots, tables
from thinkdial.report.results import Setting, TaskResults, read_results

HEADLINE = ("off", "cut", "guided", "auto", "deer", "full")
TRANSFER = ("gsm8k", "folio", "tablebench")
# Table 1 of Li et al., 2025: MATH-500 on DeepSeek-R1-Distill-Qwen-7B, beside our nearest setting.
PAPER = {
    "Thinking": ("91.6", "2,598", "full"),
    "NoThinking": ("74.8", "", "nothinking"),
    "Budget forcing": ("86.0", "1,547", "instant 2048"),
    "Budget Guidance": ("88.2", "1,329", "guided 2048"),
}


@cache
def tasks(folder: str) -> dict[str, TaskResults]:
    found = {results.task: results for results in read_results(FOLDER / folder)}
    # A thrift of 0 only makes the budget the ceiling, which the name says already.
    for setting in (setting for results in found.values() for setting in results.settings):
        setting.variant = setting.variant.replace("thrift=0.0", "").strip()
    return found


def shown(*found: tables.Table) -> list[str]:
    parts = []
    for one in found:
        if one.rows:
            parts += [f"**{one.title}**", table(one.header, one.rows), prose(one.note)]
    return list(filter(None, parts))


def right(setting: Setting) -> str:
    return f"{100 * setting.column('correct').mean():.1f}"


def tokens(setting: Setting, kind: str) -> str:
    return f"{setting.column(f'{kind}_tokens').mean():,.0f}"


def plot() -> bytes:
    return plots.accuracy_against_tokens(tasks("test")["math500"])


def headline() -> list[str]:
    results, rows = tasks("test")["math500"], []
    against_full = {found.setting: found for found in comparing.against_full(results)}
    for setting in results.settings:
        if setting.method in HEADLINE:
            row = [f"`{setting.name}`", len(setting.by_problem), right(setting)]
            gap = against_full.get(setting)
            paired = (
                [f"{gap.token_share:.0%}", gap.accuracy.text("+z.1f", 100)] if gap else ["", ""]
            )
            height = setting.method != "cut" and comparing.above_cut_curve(results, setting)
            above = height[1].text("+z.1f", 100) if height else ""
            rows.append([*row, tokens(setting, "total"), *paired, above])
    header = ["Setting", "n", "Right, %", "Total tokens", "Share of `full`'s"]
    return [table([*header, "Points against `full`", "Points above the `cut` curve"], rows)]


def paper() -> list[str]:
    ours = {setting.name: setting for setting in tasks("test")["math500"].settings}
    rows = [
        [method, *theirs, f"`{name}`", right(ours[name]), tokens(ours[name], "thinking")]
        for method, (*theirs, name) in PAPER.items()
    ]
    figures = ["Right, %", "Thinking tokens"]
    return [table(["The paper", *figures, "Here", *figures], rows)]


def math500() -> list[str]:
    results = tasks("test")["math500"]
    found = tables.summary(results), *tables.paired(results), tables.endings(results)
    return [*shown(*found), prose(tables.advice(results, 2))]


def math500_analyses() -> list[str]:
    return shown(*analyses.all_analyses(tasks("test")["math500"]))


def transfer() -> list[str]:
    def joined(build) -> tables.Table:
        parts = {task: build(tasks("test")[task]) for task in TRANSFER}
        rows = [[task, *row] for task, part in parts.items() for row in part.rows]
        first = next(iter(parts.values()))
        return tables.Table(first.title, ["Task", *first.header], rows)

    def against_cut(results: TaskResults) -> tables.Table:
        return tables.differences("Against cut", comparing.against_budget_rival(results, "cut"))

    return shown(*map(joined, (tables.summary, against_cut, tables.curve_heights, tables.endings)))


def development() -> list[str]:
    results = tasks("development")["dev"]
    variants = comparing.against_budget_rival(results, "guided")
    return shown(
        tables.summary(results),
        tables.differences("Against cut", comparing.against_budget_rival(results, "cut")),
        tables.differences("Against the default", variants),
        tables.endings(results),
    )


PARTS = headline, paper, math500, math500_analyses, transfer, development

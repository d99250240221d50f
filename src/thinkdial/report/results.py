"""An evaluation's records, grouped by task and setting. Texts stay on disk until they are shown."""

import json
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from thinkdial.errors import InputError
from thinkdial.files.records import read_records
from thinkdial.options import NO_LIMIT, TAKE_BUDGETS, AskOptions
from thinkdial.reply import without_text

ORDER = ("off", "nothinking", "instant", "cut", "guided", "auto", "dynasor", "deer", "full")
LONGEST_VALUE = 24
USUAL_PREDICTOR = "compact"
Record = dict[str, Any]


@dataclass(eq=False)
class Setting:
    options: dict[str, Any]
    records: list[Record] = field(default_factory=list)
    variant: str = ""
    """The options that set it apart from other settings of its method."""

    @property
    def method(self) -> str:
        return str(self.options["method"])

    @cached_property
    def budget(self) -> int | None:
        """Before any added turns. None for a method that has at most a cap."""
        budget = self.options.get("budget", NO_LIMIT)
        if self.method not in TAKE_BUDGETS or budget == NO_LIMIT:
            return None
        turns = AskOptions(extend=self.turns, turn_tokens=self.options.get("turn_tokens"))
        return int(budget - self.turns * turns.turn_share(budget))

    @property
    def ceiling(self) -> int:
        """Of a setting with a budget: that, and the room for its added turns."""
        return int(self.options["budget"])

    @property
    def turns(self) -> int:
        return int(self.options.get("extend", "strategy" in self.options))

    @property
    def series(self) -> str:
        return f"{self.method} {self.variant}".strip()

    @property
    def name(self) -> str:
        parts = self.method, self.budget, self.variant or None
        return " ".join(str(part) for part in parts if part is not None)

    @cached_property
    def by_problem(self) -> dict[str, list[Record]]:
        grouped = defaultdict(list)
        for record in self.records:
            grouped[f"{record['id']} {record['problem']}"].append(record)
        return dict(sorted(grouped.items()))

    def column(self, name: str, problems: Iterable[str] | None = None) -> NDArray[np.float64]:
        """Each problem's mean over its samples. A grader's error counts as not right."""
        groups = [self.by_problem[p] for p in (self.by_problem if problems is None else problems)]
        return np.array([sum(r[name] or 0 for r in group) / len(group) for group in groups], float)


def common_problems(settings: Sequence[Setting]) -> list[str]:
    return [p for p in settings[0].by_problem if all(p in other.by_problem for other in settings)]


@dataclass
class TaskResults:
    task: str
    model: str
    settings: list[Setting]
    estimates: dict[str, Setting]
    """By the kind of system prompt."""
    steering_tests: list[Setting]

    def nearest(self, to: Setting, method: str, budget: int | None = None) -> Setting | None:
        """The setting of that method and budget which is most like `to`, on shared problems."""

        def distance(other: Setting) -> tuple[int, int]:
            names = to.options.keys() | other.options.keys()
            unlike = sum(to.options.get(name) != other.options.get(name) for name in names)
            return (len(other.variant) if method == to.method else unlike), -len(other.records)

        fitting = [s for s in self.settings if (s.method, s.budget) == (method, budget)]
        return min((s for s in fitting if common_problems([s, to])), key=distance, default=None)


def read_results(folder: Path) -> list[TaskResults]:
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder; name the --out of `thinkdial eval`")
    groups: dict[tuple[str, str, str], dict[str, Setting]] = defaultdict(dict)
    seen = set()
    for path in sorted(folder.glob("*.jsonl")):
        for offset, record in read_records(path):
            if "task" not in record:
                continue
            options = record.pop("options")
            place = record["task"], options["model_fingerprint"], options["precision"]
            key = json.dumps(options, sort_keys=True)
            # A copied file must not count twice.
            if (
                identity := (place, key, record["id"], record["problem"], record["sample"])
            ) in seen:
                continue
            seen.add(identity)
            counts = without_text(record)
            counts["texts_at"] = (path, offset) if "answer" in record else None
            groups[place].setdefault(key, Setting(options)).records.append(counts)
    results = [
        _task_results(task, precision, list(settings.values()))
        for (task, _, precision), settings in sorted(groups.items())
    ]
    if not (results := [task for task in results if task.settings]):
        raise InputError(f"{folder} holds no replies from `thinkdial eval`")
    return results


def _task_results(task: str, precision: str, found: list[Setting]) -> TaskResults:
    estimates = {s.options["prompt"]: s for s in found if s.method == "estimate"}
    settings = [s for s in found if s.method not in ("estimate", "steering")]
    for setting in settings:
        setting.variant = _variant(setting, settings)
    settings.sort(key=lambda s: ((*ORDER, s.method).index(s.method), s.variant, s.budget or 0))
    model = f"{found[0].records[0]['model']} at {precision}"
    tests = [setting for setting in found if setting.method == "steering"]
    return TaskResults(task, model, settings, estimates, tests)


def _variant(setting: Setting, settings: Sequence[Setting]) -> str:
    """The options in which it differs from the settings that it could be taken for."""
    options = setting.options
    kin = [other for other in settings if other.method == setting.method]

    def lookalikes(name: str) -> Sequence[Setting]:
        match name:
            case "method":
                return []
            case "budget":  # A budget is in the name already, and a cap is not.
                return [o for o in kin if o.turns == setting.turns and setting.budget is None]
            case "features" | "calibration":
                return [other for other in settings if name in other.options]
            case "predictor":
                return [] if options[name] == USUAL_PREDICTOR else kin
            case "pack":
                return [o for o in kin if o.options.get("predictor") == options.get("predictor")]
        return settings

    return " ".join(
        f"{name}={_short(value)}"
        for name, value in sorted(options.items())
        if any(other.options.get(name) != value for other in lookalikes(name))
    )


def _short(value: object) -> str:
    shown = "+".join(map(str, value)) if isinstance(value, list) else str(value)
    text = "".join(c if c.isprintable() else " " for c in shown)
    return text if len(text) <= LONGEST_VALUE else text[: LONGEST_VALUE - 1] + "…"


def with_texts(record: Record) -> Record:
    path, offset = record["texts_at"]
    with path.open("rb") as file:
        file.seek(offset)
        return record | json.loads(file.readline())

"""Points in the store's traces from which a turn is tried."""

import random
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from torch import Tensor

from thinkdial.chat.trace import Kind, Trace
from thinkdial.fit.problem import question_of
from thinkdial.fit.store import TraceStore

# An answer that is wrong sooner than this has hardly been worked on.
EARLIEST_WRONG = 256


@dataclass(frozen=True, eq=False)
class Context:
    name: str
    prompt: list[int]
    trace: Trace
    """Still thinking."""
    gold: str | None
    residual: Tensor
    """The last layer's state at its last token."""

    @property
    def question(self) -> str:
        return self.trace.form.decode(self.prompt)


class Contexts:
    """A seeded order, with one context to a problem. A higher count extends it."""

    def __init__(self, store: TraceStore, empty: Trace, seed: int) -> None:
        self._store, self._empty = store, empty
        self._keys = sorted(store.keys(), key=lambda key: random.Random(f"{seed} {key}").random())

    def finished(self, count: int) -> list[Context]:
        """Where the model stopped thinking by itself."""
        ends = ((key, None) for key, facts in self._facts() if facts["ended"] == "natural")
        return self._first(ends, count)

    def wrong(self, count: int) -> list[Context]:
        """Finished thinking whose answer is wrong; then wrong answers under a tight budget."""
        points: list[tuple[int, str, int | None]] = []
        for key, facts in self._facts():
            early = [
                probe
                for probe in facts["probes"]
                if probe["correct"] is False and probe["position"] >= EARLIEST_WRONG
            ]
            if facts["ended"] == "natural" and facts["correct"] is False:
                points.append((0, key, None))
            elif stated := [probe for probe in early if probe["stated"] and probe["text"]]:
                points.append((1, key, stated[0]["position"]))
            elif early:
                points.append((2, key, early[-1]["position"]))
        return self._first((point[1:] for point in sorted(points, key=lambda p: p[0])), count)

    def _facts(self) -> Iterator[tuple[str, dict[str, Any]]]:
        return ((key, self._store.read(key)[0]) for key in self._keys)

    def _first(self, points: Iterator[tuple[str, int | None]], count: int) -> list[Context]:
        found: dict[str, Context] = {}
        for key, position in points:
            if len(found) == count:
                break
            facts, tensors = self._store.read(key)
            trace = self._empty.copy()
            trace.extend(tensors["tokens"][:position].tolist())
            if Kind.THINKING in trace.kinds and question_of(key) not in found:
                trace.rewind(trace.thinking_end)
                residual = tensors["residuals"][len(trace)].float()
                prompt, name = tensors["prompt"].tolist(), f"{key}@{len(trace)}"
                found[question_of(key)] = Context(name, prompt, trace, facts["gold"], residual)
        return list(found.values())

"""Narrows the recalled features: by strength, by causal effect, and by corrected answers."""

import re
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from thinkdial.fit.steering.contexts import Context
from thinkdial.fit.steering.trials import Trial, Trials
from thinkdial.judge.judge import Judge
from thinkdial.methods.loops import repeats
from thinkdial.options import FitOptions
from thinkdial.pack.features import Feature

# Tried in turn. A feature's are shares of the residual's norm, and the baseline's are logits.
STRENGTHS = {
    "gated": (0.4, 0.3, 0.2, 0.1),
    "constant": (0.25, 0.2, 0.15, 0.1, 0.05, 0.02),
    "keywords": (12.0, 10.0, 8.0, 6.0, 4.0, 2.0),
}
LONGEST_EXAMPLE, QUOTED_WORDS = 160, 3


class Selection:
    def __init__(
        self, trials: Trials, judge: Judge, contexts: Sequence[Context], options: FitOptions
    ) -> None:
        self._trials, self._judge, self._contexts, self._options = trials, judge, contexts, options

    def _texts(
        self, pushes: Sequence[tuple[Feature | None, str, float]], title: str
    ) -> list[list[str]]:
        """For each feature, kind and strength, its turn in each context."""
        contexts, tokens = self._contexts, self._options.steer_tokens
        trials = [Trial(context, *push, tokens) for push in pushes for context in contexts]
        texts = iter(outcome["text"] for outcome in self._trials.run(trials, title))
        return [[next(texts) for _ in contexts] for _ in pushes]

    def find_strengths(self, features: Sequence[tuple[Feature, str]]) -> None:
        """Appendix D.1: the highest at which no context repeats, or 0."""
        left = [(feature, kind, list(STRENGTHS[kind])) for feature, kind in features]
        while left:
            pushes = [(feature, kind, strengths[0]) for feature, kind, strengths in left]
            # The unsteered turns ride along. A context that repeats by itself is no evidence.
            plain, *steered = self._texts([(None, "", 0), *pushes], "Searching strengths")
            for (feature, kind, strengths), texts in zip(left, steered, strict=True):
                strength = strengths.pop(0)
                if any(repeats(a) and not repeats(b) for a, b in zip(texts, plain, strict=True)):
                    strength = 0.0
                feature.facts["strengths"][kind] = strength
            left = [
                (f, kind, rest) for f, kind, rest in left if rest and not f.facts["strengths"][kind]
            ]

    def measure_effects(self, features: Sequence[Feature]) -> None:
        """Equation 7, where a text follows a strategy if it uses it more than its counterpart."""
        kind = self._options.steering
        self.find_strengths([(feature, kind) for feature in features])
        usable = [feature for feature in features if feature.facts["strengths"][kind]]
        pushes = [(feature, kind, feature.facts["strengths"][kind]) for feature in usable]
        plain, *steered = self._texts([(None, "", 0), *pushes], "Steering")
        asked = [
            (feature.strategy, text)
            for feature, texts in zip(usable, steered, strict=True)
            for text in (*plain, *texts)
        ]
        matches = iter(self._judge.matches(asked))
        for feature in usable:
            before, after = ([next(matches) for _ in plain] for _ in range(2))
            gains = np.array([len(a) - len(b) for a, b in zip(after, before, strict=True)])
            feature.facts |= {
                "effect": round(float(np.sign(gains).mean()), 3),
                "success": round(float((gains > 0).mean()), 3),
                "gain": round(float(gains.mean()), 3),
                "example": self._example(after, gains),
            }

    def _example(self, found: Sequence[list[str]], gains: NDArray[np.int64]) -> str:
        """Packs get shared, so it must not quote its question."""
        for place in np.argsort(-gains, kind="stable"):
            for sentence in found[place]:
                if not _runs(sentence) & _runs(self._contexts[place].question):
                    return sentence[:LONGEST_EXAMPLE]
        return ""

    def corrections(
        self, features: Sequence[Feature], wrong: Sequence[Context]
    ) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
        """Whether a turn mends each wrong answer: [contexts, features], and unsteered."""
        kind, tokens = self._options.steering, self._options.turn_tokens
        pushes = [(None, "", 0), *((f, kind, f.facts["strengths"][kind]) for f in features)]
        trials = [Trial(c, *push, tokens, is_graded=True) for c in wrong for push in pushes]
        outcomes = self._trials.run(trials, "Correcting")
        right = np.array([outcome["correct"] for outcome in outcomes]).reshape(len(wrong), -1)
        return right[:, 1:], right[:, 0]


def _runs(text: str) -> set[tuple[str, ...]]:
    words = re.findall(r"\w+", text.casefold())
    return set(zip(*(words[start:] for start in range(QUOTED_WORDS)), strict=False))


def most_correcting(features: Sequence[Feature], right: NDArray[np.bool_], count: int) -> list[int]:
    """The places of each strategy's best features. A tie goes to the earlier one."""
    order = np.argsort(-right.sum(0), kind="stable").tolist()
    names = dict.fromkeys(feature.strategy for feature in features)
    return [n for name in names for n in [n for n in order if features[n].strategy == name][:count]]

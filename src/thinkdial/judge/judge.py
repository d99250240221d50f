"""Splits texts into sentences, and sends each to the judge that suits its strategy."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property
from pathlib import Path

from thinkdial.driver import Driver
from thinkdial.judge import asking
from thinkdial.judge.classifier import DEFAULT_ENCODER, Classifier
from thinkdial.options import JudgeOptions
from thinkdial.strategies import NAME, Strategy, read_strategies

PLAIN = Path(__file__).with_name("plain.toml")
SENTENCE_END = re.compile(r"(?<=[.?!])\s+(?=[A-Z])|\n+")
HAS_WORDS = re.compile(r"(?<![\\\w])[^\W\d_]{2,}\W+(?:.*\s)?[^\W\d_]{2,}")
LONGEST_SENTENCE = 300
# With fewer, a strategy cannot be learned, and the loaded model goes by its description.
LEAST_EXAMPLES = 12


def sentences(text: str) -> list[str]:
    """Bare formulas and single words hold no strategy, and are not worth asking about."""
    parts = (part.strip()[:LONGEST_SENTENCE] for part in SENTENCE_END.split(text))
    return [part for part in parts if HAS_WORDS.search(part)]


class Judge:
    def __init__(
        self, strategies: Mapping[str, Strategy], options: JudgeOptions, driver: Driver
    ) -> None:
        self._plain = read_strategies(PLAIN)
        self._examples = {
            name: strategy.examples
            for name, strategy in strategies.items()
            if len(strategy.examples) >= LEAST_EXAMPLES and not options.judge
        }
        self._ask = asking.remote(options) if options.judge else asking.local(driver)
        self.name = options.judge_model or DEFAULT_ENCODER
        self.briefing = asking.briefing({**self._plain, **strategies})
        self.labels: dict[str, str] = {}
        """Those that a language model gave, by sentence. They are slow to get again."""
        self.on_label: Callable[[str, str], object] = lambda *_: None

    def matches(self, texts: Sequence[tuple[str, str]]) -> list[list[str]]:
        """For each strategy and text, the sentences that use it."""
        split = [(name, sentences(text)) for name, text in texts]
        learned = sorted({s for name, parts in split if name in self._examples for s in parts})
        found = dict(zip(learned, learned and self._classifier.labels(learned), strict=True))
        self._label(s for name, parts in split if name not in self._examples for s in parts)
        return [
            [s for s in parts if (found if name in self._examples else self.labels)[s] == name]
            for name, parts in split
        ]

    @cached_property
    def _classifier(self) -> Classifier:
        plain = [example for kind in self._plain.values() for example in kind.examples]
        return Classifier(self.name, self._examples, plain)

    def _label(self, wanted: Iterable[str]) -> None:
        if not (asked := sorted(set(wanted) - self.labels.keys())):
            return
        questions = [[*self.briefing, {"role": "user", "content": text}] for text in asked]
        for number, reply in self._ask(questions):
            found = NAME.search(reply.casefold())
            label = self.labels[asked[number]] = found[0] if found else ""
            self.on_label(asked[number], label)

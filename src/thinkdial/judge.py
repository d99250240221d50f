"""Counts how often a text uses a strategy, by having a language model label each sentence."""

import os
import re
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from thinkdial.chat.prompt import Messages
from thinkdial.driver import Driver
from thinkdial.errors import ThinkdialError
from thinkdial.methods.frame import write_reply
from thinkdial.options import FIXED_DATE, AskOptions, JudgeOptions
from thinkdial.strategies import NAME, Strategy

KEY_VARIABLE = "THINKDIAL_JUDGE_KEY"
SENTENCE_END = re.compile(r"(?<=[.?!])\s+(?=[A-Z])|\n+")
HAS_WORDS = re.compile(r"(?<![\\\w])[^\W\d_]{2,}\W+(?:.*\s)?[^\W\d_]{2,}")
LONGEST_SENTENCE, MOST_EXAMPLES, LABEL_TOKENS, REMOTE_CALLS = 300, 6, 16, 8
# A small model says yes to most yes-or-no questions, and does well at choosing among labels.
NO_STRATEGY = {
    "calculate": Strategy(
        description="does a step of the work, or states a fact",
        examples=(
            "So the total is 12 + 30 = 42.",
            "The area of a circle is pi times the radius squared.",
            "Dividing both sides by 4 gives y = 9.",
            "Then each side is 5 cm long.",
            "A prime has exactly two divisors.",
            "He earns 20 dollars a day, which makes 140 in a week.",
        ),
    ),
    "conclude": Strategy(
        description="states the result, or says that all is well",
        examples=(
            "Therefore, the answer is 15.",
            "Yes, that looks correct.",
            "Both ways give 8, so I am confident.",
            "I see no error there.",
            "Wait, that is just what I had.",
            "Yep, it all adds up.",
        ),
    ),
}

Ask = Callable[[Sequence[Messages]], Iterator[tuple[int, str]]]


def sentences(text: str) -> list[str]:
    """Bare formulas and single words hold no strategy, and are not worth asking about."""
    parts = (part.strip()[:LONGEST_SENTENCE] for part in SENTENCE_END.split(text))
    return [part for part in parts if HAS_WORDS.search(part)]


class Judge:
    def __init__(
        self, strategies: Mapping[str, Strategy], options: JudgeOptions, driver: Driver
    ) -> None:
        self._ask = _remote(options) if options.judge else _local(driver)
        self.name = options.judge_model or driver.checkpoint.identity.name
        self.briefing = _briefing({**NO_STRATEGY, **strategies})
        self.labels: dict[str, str] = {}
        """By sentence."""
        self.on_label: Callable[[str, str], object] = lambda *_: None

    def matches(self, texts: Sequence[tuple[str, str]]) -> list[list[str]]:
        """For each strategy and text, the sentences that use it."""
        split = [(name, sentences(text)) for name, text in texts]
        asked = sorted({sentence for _, parts in split for sentence in parts} - self.labels.keys())
        questions = [[*self.briefing, {"role": "user", "content": text}] for text in asked]
        for number, reply in self._ask(questions):
            found = NAME.search(reply.casefold())
            label = self.labels[asked[number]] = found[0] if found else ""
            self.on_label(asked[number], label)
        return [[s for s in parts if self.labels[s] == name] for name, parts in split]


def _briefing(kinds: Mapping[str, Strategy]) -> Messages:
    task = "Each message is one sentence from someone's reasoning. Reply with the one label that"
    meanings = (f"{name}: the sentence {kind.description}." for name, kind in kinds.items())
    messages = [{"role": "system", "content": "\n".join([f"{task} fits it best.\n", *meanings])}]
    shown = [(text, name) for name, kind in kinds.items() for text in kind.examples[:MOST_EXAMPLES]]
    # Mixed, since a model leans toward the labels that it saw last.
    for text, name in sorted(shown, key=lambda pair: zlib.crc32(pair[0].encode())):
        messages += [{"role": "user", "content": text}, {"role": "assistant", "content": name}]
    return messages


def _local(driver: Driver) -> Ask:
    options = AskOptions(
        method="off", temperature=0, max_answer_tokens=LABEL_TOKENS, date=FIXED_DATE
    )

    def ask(questions: Sequence[Messages]) -> Iterator[tuple[int, str]]:
        setups = enumerate(driver.set_up(question, options) for question in questions)
        jobs = (((n, setup.draft), setup.job(write_reply(setup.draft))) for n, setup in setups)
        for (number, draft), error in driver.run(jobs):
            if error:
                raise error
            yield number, draft.finish().answer

    return ask


def _remote(options: JudgeOptions) -> Ask:
    import openai

    url = str(options.judge).rstrip("/").removesuffix("/v1") + "/v1"
    # An explicit key keeps the client from sending OPENAI_API_KEY to whichever server is named.
    client = openai.OpenAI(base_url=url, api_key=os.environ.get(KEY_VARIABLE) or "none")

    def one(messages: Any) -> str:
        try:
            found = client.chat.completions.create(
                model=str(options.judge_model), messages=messages, temperature=0
            )
        except openai.OpenAIError as error:
            raise ThinkdialError(f"the judge {options.judge_model} failed: {error}") from None
        return (found.choices[0].message.content or "").rpartition("</think>")[2]

    def ask(questions: Sequence[Messages]) -> Iterator[tuple[int, str]]:
        with ThreadPoolExecutor(REMOTE_CALLS) as pool:
            yield from enumerate(pool.map(one, questions))

    return ask

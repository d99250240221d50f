"""Has a language model label sentences: the loaded one, or one behind OpenAI's API."""

import os
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

lazy import openai

from thinkdial.chat.prompt import Messages
from thinkdial.driver import Driver
from thinkdial.errors import ThinkdialError
from thinkdial.methods.frame import write_reply
from thinkdial.options import FIXED_DATE, AskOptions, JudgeOptions
from thinkdial.strategies import Strategy

KEY_VARIABLE = "THINKDIAL_JUDGE_KEY"
MOST_EXAMPLES, LABEL_TOKENS, REMOTE_CALLS = 6, 16, 8

Ask = Callable[[Sequence[Messages]], Iterator[tuple[int, str]]]


def briefing(kinds: Mapping[str, Strategy]) -> Messages:
    """A small model says yes to most yes-or-no questions, so it is given labels to choose from."""
    task = "Each message is one sentence from someone's reasoning. Reply with the one label that"
    meanings = (f"{name}: the sentence {kind.description}." for name, kind in kinds.items())
    messages = [{"role": "system", "content": "\n".join([f"{task} fits it best.\n", *meanings])}]
    shown = [(text, name) for name, kind in kinds.items() for text in kind.examples[:MOST_EXAMPLES]]
    # Mixed, since a model leans toward the labels that it saw last.
    for text, name in sorted(shown, key=lambda pair: zlib.crc32(pair[0].encode())):
        messages += [{"role": "user", "content": text}, {"role": "assistant", "content": name}]
    return messages


def local(driver: Driver) -> Ask:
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


def remote(options: JudgeOptions) -> Ask:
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

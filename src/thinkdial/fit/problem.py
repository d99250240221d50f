"""One thing to collect a trace for."""

import hashlib
import json
from collections.abc import Iterable
from dataclasses import dataclass

from thinkdial.chat.prompt import Question


def _digest(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:16]


@dataclass(frozen=True)
class Problem:
    source: str
    id: str
    question: Question
    gold: str | None = None
    reply: str | None = None
    """An existing trace, to be read instead of generated."""
    brisk: bool = False
    """Whether the thinking starts with the opening that guidance writes."""

    @property
    def key(self) -> str:
        """Names its shard. The first half is the question's, whose traces stay in one split."""
        return f"{_digest(self.question)}-{'brisk' if self.brisk else _digest(self.reply)[:8]}"


def question_of(key: str) -> str:
    return key.partition("-")[0]


def questions_in(keys: Iterable[str]) -> list[str]:
    return sorted(set(map(question_of, keys)))

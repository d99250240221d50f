"""What a question gives back."""

from dataclasses import asdict, dataclass, field
from typing import Any, Literal

Ending = Literal["natural", "early_exit", "forced", "loop", "off"]
# The fields of a record that hold a problem's or a model's words.
TEXTS = ("question", "gold", "thinking", "answer", "text", "unsteered", "tool_calls")


def without_text(record: dict[str, Any]) -> dict[str, Any]:
    kept = {name: value for name, value in record.items() if name not in TEXTS}
    return kept | ({"turns": list(map(without_text, kept["turns"]))} if "turns" in kept else {})


@dataclass(frozen=True)
class Reply:
    answer: str
    thinking: str
    method: str
    budget: int | None
    ended: Ending
    thinking_tokens: int
    """Tokens between the markers, inserted ones included."""
    answer_tokens: int
    """Every other token of the reply: the answer, the markers and end-of-sequence."""
    probe_tokens: int
    total_tokens: int
    brisk: bool
    """Whether guidance wrote the thinking's first line, which sets a brisk pace."""
    led_in: bool
    """Whether guidance wrote the heading of the thinking's final line."""
    short_answer: bool
    """Whether the answer is the thinking's last line, repeated."""
    truncated: bool
    """Whether the answer ran into a token limit."""
    seed: int
    predictor: str | None = None
    """The kind that guided the thinking; `text` is the portable one's."""
    turns: list[dict[str, Any]] = field(default_factory=list)
    """The added turns, each with its `strategy`, SAE `feature` and `text`."""
    decisions: list[dict[str, Any]] = field(default_factory=list)
    """What `auto` or `seconds` decided: `at` so many thinking tokens, `what`, and `why`."""
    tool_calls: list[dict[str, str]] = field(default_factory=list)
    """Each has a function's `name`, and its `arguments` as JSON text."""

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)


@dataclass(frozen=True)
class Forecast:
    """Thinking tokens at one of guidance's pauses."""

    spent: int
    budget_left: int
    remaining: int
    """How many more the predictor expects without guidance."""


@dataclass(frozen=True)
class Chunk:
    """A piece of a streamed reply. The last one is `done`, and carries the whole reply."""

    kind: Literal["thinking", "answer", "forecast", "done"]
    text: str = ""
    reply: Reply | None = None
    mark: str = ""
    """With `annotate`: guided, inserted, or an added turn's strategy."""
    forecast: Forecast | None = None
    """Sent only with `annotate`."""


@dataclass(frozen=True)
class Estimate:
    """Predicted thinking tokens with no budget: the median and an 80% interval."""

    median: int
    low: int
    high: int

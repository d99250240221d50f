"""Options that come with a question."""

import datetime
import json
import re
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from thinkdial.options.base import Options, Real, Text, Whole, as_list, json_text

NO_LIMIT = -1
# Some templates print the date. A fixed one keeps a collection or an evaluation repeatable.
FIXED_DATE = datetime.date(2026, 1, 15)
Method = Literal["guided", "auto", "cut", "instant", "full", "off", "nothinking", "dynasor", "deer"]
# The methods that need a budget, and those that work toward one.
BUDGETED = ("guided", "cut", "instant")
TAKE_BUDGETS = (*BUDGETED, "auto")
# Values of `strategy` that name no strategy.
PICKERS = ("routed", "random", "wait")
DEFAULT_THRIFT = 3
TURN_RESERVE = 512
# Less room than this is no turn.
LEAST_TURN = 24
SteeringKind = Literal["gated", "constant", "keywords"]
TOOL_NAME = re.compile(r"[\w.:/-]{1,128}")


class EstimateOptions(Options):
    """What shapes the prompt."""

    system: str | None = None
    """A system prompt."""
    date: datetime.date | None = None
    """The date that the chat template is told, as YYYY-MM-DD. Default: today."""


class AskOptions(EstimateOptions):
    """Given with each question."""

    budget: Whole | None = Field(default=None, ge=NO_LIMIT)
    """The most thinking tokens. 0 switches thinking off; -1 sets no limit."""
    seconds: Real | None = Field(default=None, gt=0, le=10**6)
    """A budget in time, which is turned into tokens at the engine's rate as the reply starts."""
    method: Method | None = None
    """Default: auto with a thrift, else guided with a budget and full without."""
    soft: bool = False
    """Guide toward the budget but allow thinking past it."""
    max_tokens: Whole | None = Field(default=None, ge=1)
    """The most tokens in the whole reply. Default: 16384, or more if the budget needs it."""
    max_answer_tokens: Whole | None = Field(default=None, ge=1)
    """The most tokens after the thinking."""
    stop: Annotated[
        tuple[Annotated[Text, Field(max_length=1000)], ...], BeforeValidator(as_list)
    ] = Field(default=(), max_length=64)
    """End the answer before this text. The thinking may contain it."""
    temperature: Real | None = Field(default=None, ge=0, le=100)
    """0 is greedy. Default: the model's own, as for top_p and top_k."""
    top_p: Real | None = Field(default=None, gt=0, le=1)
    """Sample among the likeliest tokens that hold this much probability."""
    top_k: Whole | None = Field(default=None, ge=-1)
    """Sample among this many tokens; 0 or -1 means all."""
    min_p: Real | None = Field(default=None, ge=0, le=1)
    """Sample among tokens at least this share as likely as the best."""
    presence_penalty: Real = Field(default=0, ge=-2, le=2)
    """Taken from the logit of each token that the reply has used."""
    frequency_penalty: Real = Field(default=0, ge=-2, le=2)
    """The same, for each time it was used."""
    repetition_penalty: Real = Field(default=1, ge=0.1, le=10)
    """Divides the logit of each token in the prompt or the reply."""
    logit_bias: Annotated[str, json_text(dict)] | None = None
    """A JSON object from token ids to numbers from -100 to 100, which are added to their logits."""
    json_schema: Annotated[str, json_text(dict)] | None = None
    """A JSON schema that the answer must follow."""
    tools: Annotated[str, json_text(list)] | None = None
    """A JSON list of functions that the model may call, as OpenAI describes them."""
    tool_choice: Text = "auto"
    """auto, none, required, or the name of the one function to call."""
    one_call: bool = False
    """Allow one tool call at most."""
    annotate: bool = False
    """Have the stream mark guided words and added turns, and carry the predictor's forecasts."""
    seed: Whole | None = None
    """Makes the reply repeatable. Default: a random one, which the record gives."""
    strength: Real | None = Field(default=None, ge=0, le=100)
    """How hard guidance pushes; 0 leaves the model alone. Default: the rule's own."""
    guide_at: Literal["paragraph", "sentence", "token"] = "paragraph"
    """Where guidance acts."""
    rule: Literal["landing", "paper"] = "landing"
    """landing steers to a finished answer; paper is Budget Guidance as published."""
    answer_style: Literal["auto", "short", "long"] = "auto"
    """short has guided answer with the result that its thinking ends on; long lets the model work
    through it again. auto is short where the question asks for a boxed answer and no more."""
    thrift: Real | None = Field(default=None, ge=0, le=1000)
    """For auto: the points of accuracy that a thousand more tokens must be worth. Default: 3."""
    without: Annotated[tuple[Literal["skip", "exit", "turn"], ...], BeforeValidator(as_list)] = ()
    """A lever that auto must not use."""
    extend: Whole | None = Field(default=None, ge=0, le=1000)
    """Turns of thinking to add after the model stops. Default: 0, or 1 if a strategy is given."""
    strategy: Annotated[Text, AfterValidator(str.casefold)] | None = None
    """What added turns are steered toward: routed (default), random, wait (no steering), or one
    of the pack's strategies, such as understand, plan, backtrack, verify and hypothesize."""
    min_thinking: Whole = Field(default=0, ge=0)
    """Add turns until the thinking has this many tokens."""
    turn_tokens: Whole | None = Field(default=None, ge=64)
    """The most tokens in an added turn."""
    steering: SteeringKind = "gated"
    """gated rests once a line has taken up the strategy; constant is SAE-Scaling as published;
    keywords is its baseline, for a named strategy."""
    steer_tokens: Whole = Field(default=128, ge=1)
    """How many of a turn's first tokens are steered."""
    steer_strength: Real = Field(default=1, ge=0, le=100)
    """Multiplies each feature's own strength."""
    features_kept: Whole | None = Field(default=None, ge=1)
    """Choose among only the best so many features of each strategy."""

    @property
    def functions(self) -> list[dict[str, Any]]:
        """Those that may be called."""
        found = [tool["function"] for tool in json.loads(self.tools or "[]")]
        is_any = self.tool_choice in ("auto", "required")
        return [
            f
            for f in found
            if self.tool_choice != "none" and (is_any or f["name"] == self.tool_choice)
        ]

    @property
    def is_shaped(self) -> bool:
        """Whether the answer is for a program, so that no method may word it."""
        return self.json_schema is not None or bool(self.functions)

    @property
    def bias(self) -> tuple[tuple[int, float], ...]:
        return tuple((int(token), b) for token, b in json.loads(self.logit_bias or "{}").items())

    @property
    def turns(self) -> int:
        """The turns that are added whatever the length of the thinking."""
        is_implied = self.strategy is not None and not self.min_thinking
        return int(is_implied) if self.extend is None else self.extend

    def turn_share(self, ceiling: int) -> int:
        """What is kept for each of them. Together they take half of the ceiling at most."""
        share = min(self.turn_tokens or TURN_RESERVE, ceiling // (2 * max(self.turns, 1)))
        return share if share >= LEAST_TURN else 0

    @property
    def extends(self) -> bool:
        is_off = self.chosen_method == "off" or self.budget == 0
        return bool(self.turns or self.min_thinking) and not is_off

    @property
    def steers(self) -> bool:
        return self.extends and self.strategy != "wait"

    @property
    def limit(self) -> int | None:
        return None if self.budget == NO_LIMIT else self.budget

    @property
    def chosen_method(self) -> Method:
        if self.method or self.thrift is not None:
            return self.method or "auto"
        return "guided" if self._has_budget else "full"

    @property
    def chosen_thrift(self) -> float:
        return DEFAULT_THRIFT if self.thrift is None else self.thrift

    @property
    def _has_budget(self) -> bool:
        return self.limit is not None or self.seconds is not None

    @property
    def is_guided(self) -> bool:
        """Whether the pack's predictor shapes the thinking."""
        method = self.chosen_method
        return (method == "auto" or (method == "guided" and self._has_budget)) and self.budget != 0

    @model_validator(mode="after")
    def _check_together(self) -> Self:
        if self.method in BUDGETED and self.budget is None and not self.seconds:
            raise ValueError(f"method {self.method} needs a budget")
        if self.soft and self.chosen_method != "guided":
            raise ValueError("soft needs a budget and the guided method")
        most = 0 if self.method == "off" else None if self.soft else self.limit
        if most is not None and self.min_thinking > most:
            raise ValueError(f"min_thinking is {self.min_thinking}, above the budget of {most}")
        if self.steering == "keywords" and self.strategy in (None, "routed"):
            raise ValueError("steering by keywords needs a named strategy, or random")
        return self

    @model_validator(mode="after")
    def _check_json(self) -> Self:
        for token, bias in json.loads(self.logit_bias or "{}").items():
            if not (
                re.fullmatch(r"[0-9]{1,9}", token)
                and type(bias) in (int, float)
                and abs(bias) <= 100
            ):
                raise ValueError("logit_bias should map token ids to numbers from -100 to 100")
        for number, tool in enumerate(json.loads(self.tools or "[]"), 1):
            match tool:
                case {"function": {"name": str(name), **rest}} if TOOL_NAME.fullmatch(name):
                    if isinstance(rest.get("parameters") or {}, dict):
                        continue
            raise ValueError(
                f"tools: tool {number} needs a function with a plain name and a schema"
            )
        if self.tool_choice not in ("auto", "none") and not self.functions:
            raise ValueError(
                f"tool_choice is {self.tool_choice[:80]!r}, and tools has no such function"
            )
        return self

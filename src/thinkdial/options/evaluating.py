"""Options of `eval` and `report`."""

from typing import Annotated, Literal

from pydantic import Field

from thinkdial.options.asking import SteeringKind
from thinkdial.options.base import Location, Options, Real, Text, Texts, Whole
from thinkdial.options.judging import JudgeOptions


class EvalOptions(JudgeOptions):
    """What an evaluation compares, and on which problems."""

    method: Texts = ()
    """A method, with options of its own if wanted: guided,guide_at=token. Default: full and off,
    and with a budget cut and guided too."""
    budget: tuple[Annotated[Whole, Field(ge=1)], ...] = ()
    """A budget for guided, auto, cut and instant, before any added turns."""
    cap: Whole | None = Field(default=None, ge=1)
    """The most thinking tokens for full, auto, dynasor and deer, before any added turns."""
    extend: tuple[Annotated[Whole, Field(ge=1)], ...] = ()
    """Also run each setting with this many added turns."""
    strategy: Texts = ()
    """What those turns are steered toward, as in ask. Default: routed."""
    steering_test: tuple[SteeringKind, ...] = ()
    """Also measure how often this kind of steering (gated, constant or keywords) brings out each
    strategy, in one turn after the last method's thinking."""
    samples: Whole = Field(default=1, ge=1, le=1024)
    """Replies to each problem in each setting, with successive seeds."""
    limit: Whole | None = Field(default=None, ge=1)
    """The most problems, as a fixed random sample. A higher limit extends it."""
    data: Location | None = None
    """A local copy of the benchmark."""
    column: Text | None = None
    """The column that holds the questions, if it is not found."""
    answer_column: Text | None = None
    """The column that holds the right answers, if it is not found."""
    instruction: str | None = None
    """Added to each of your own questions. Default: a request for a boxed answer."""
    grader: Literal["auto", "maths", "choice", "label", "text"] | None = None
    """Default: the benchmark's own; for your file auto, which goes by each right answer."""
    estimate: bool = False
    """Also record the predicted thinking length, under a plain, a long and a short prompt."""
    no_text: bool = False
    """Keep questions and replies out of the records."""


class ReportOptions(Options):
    """What a report picks out."""

    within: Real = Field(default=2, ge=0, le=100)
    """Name the cheapest setting within this many points of full's accuracy."""
    problem: Texts = ()
    """The id of a problem whose replies are shown. Default: 50 on which settings disagree."""

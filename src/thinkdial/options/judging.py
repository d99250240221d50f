"""The choice of a judge, which fitting and evaluation share."""

from typing import Annotated, Self

from pydantic import Field, model_validator

from thinkdial.options.base import Location, Options


class JudgeOptions(Options):
    """Who decides whether a sentence uses a strategy."""

    judge: Annotated[str, Field(pattern="^https?://")] | None = None
    """The base URL of an OpenAI-compatible server, whose key is read from THINKDIAL_JUDGE_KEY.
    Default: a small encoder judges here."""
    judge_model: Location | None = None
    """The model to ask there; without a judge, the encoder's hub id or folder."""

    @model_validator(mode="after")
    def _check_judge(self) -> Self:
        if self.judge and not self.judge_model:
            raise ValueError("judge needs a judge_model")
        return self

"""Options of `serve`."""

from typing import Annotated, Literal, get_args

from pydantic import Field

from thinkdial.options.asking import NO_LIMIT
from thinkdial.options.base import Options, Real, Text, Whole

Effort = Literal["none", "minimal", "low", "medium", "high", "xhigh", "max"]
EFFORTS = dict(zip(get_args(Effort), (0, 128, 512, 1024, 4096, 8192, NO_LIMIT), strict=True))
THRIFTS = {"minimal": 40, "low": 12, "medium": 3, "high": 1, "xhigh": 0.3, "max": 0}


class ServeOptions(Options):
    """Where the server listens, and what it allows."""

    host: Text = "127.0.0.1"
    """Any but a loopback address needs an API key."""
    port: Whole = Field(default=8000, ge=0, le=65535)
    """0 takes a free one."""
    api_key: Text | None = Field(default=None, repr=False)
    """The key that clients must send. Default: THINKDIAL_API_KEY, which other users cannot see."""
    cap: Whole | None = Field(default=None, ge=0)
    """The most thinking tokens that any request gets."""
    effort: tuple[Annotated[str, Field(pattern=rf"^({'|'.join(EFFORTS)})=(-1|[0-9]+)$")], ...] = ()
    """The budget of an effort word, as low=256."""
    queue: Whole = Field(default=256, ge=0)
    """The most replies that wait for a place in the batch."""
    max_body_mb: Real = Field(default=8, gt=0)
    """The largest request."""

    @property
    def efforts(self) -> dict[str, int]:
        return EFFORTS | {word: int(n) for word, _, n in (e.partition("=") for e in self.effort)}

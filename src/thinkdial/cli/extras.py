"""Checks for optional packages before a command imports them."""

from importlib.util import find_spec

from thinkdial.errors import ThinkdialError


def require(extra: str, *modules: str) -> None:
    if missing := [name for name in modules if not find_spec(name)]:
        raise ThinkdialError(
            f"this needs {', '.join(missing)}: install thinkdial with its {extra} extra"
        )

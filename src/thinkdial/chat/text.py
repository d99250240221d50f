"""Text as the user sees it. Streamed and whole replies pass through the same filter."""

from collections.abc import Sequence


class TextFilter:
    """Trims outer blank space and ends at a stop string, holding back what may yet be dropped."""

    def __init__(self, stops: Sequence[str] = ()) -> None:
        self._stops = stops
        self._held = ""
        self._parts: list[str] = []
        self.stopped = False

    @property
    def text(self) -> str:
        return "".join(self._parts)

    def feed(self, piece: str) -> str:
        """Take more text, and return whatever is now safe to show."""
        if self.stopped:
            return ""
        held = self._held + piece if self._parts else (self._held + piece).lstrip()
        if hits := [at for stop in self._stops if (at := held.find(stop)) >= 0]:
            self.stopped, self._held = True, held[: min(hits)]
            return self.flush()
        longest = max(map(len, self._stops), default=0)
        tails = range(max(len(held) - longest + 1, 0), len(held))
        unsure = (at for at in tails if any(stop.startswith(held[at:]) for stop in self._stops))
        return self._release(held, next(unsure, len(held)))

    def flush(self) -> str:
        return self._release(self._held, len(self._held))

    def _release(self, held: str, end: int) -> str:
        shown = held[:end].rstrip()
        self._held = held[len(shown) :]
        if shown:
            self._parts.append(shown)
        return shown

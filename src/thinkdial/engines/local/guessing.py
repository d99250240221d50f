"""Guesses a request's next tokens from its own past, since reasoning repeats itself."""

from collections.abc import Callable

LONGEST_MATCH = 4


class Guesser:
    """Every guess is checked, so it does no harm that rewound tokens are remembered."""

    def __init__(self) -> None:
        self._follower: dict[tuple[int, ...], int] = {}
        self._learned = 0

    def guess(self, read: Callable[[int, int], list[int]], length: int, most: int) -> list[int]:
        """What last followed the longest match. A short match is not followed far."""
        start = min(self._learned, length - 1)
        tokens = read(start - LONGEST_MATCH, length)
        self._learn(tokens, min(start, LONGEST_MATCH))
        self._learned, recent = length, tokens[-LONGEST_MATCH:]
        guessed: list[int] = []
        most = min(most, 2 * len(self._match(recent)))
        while len(guessed) < most and (match := self._match(recent + guessed)):
            guessed.append(self._follower[match])
        return guessed

    def _learn(self, tokens: list[int], start: int) -> None:
        for at in range(start, len(tokens)):
            for size in range(1, min(at, LONGEST_MATCH) + 1):
                self._follower[tuple(tokens[at - size : at])] = tokens[at]

    def _match(self, tokens: list[int]) -> tuple[int, ...]:
        ends = (tuple(tokens[-size:]) for size in range(LONGEST_MATCH, 0, -1))
        return next((end for end in ends if end in self._follower), ())

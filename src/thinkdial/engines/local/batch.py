"""One forward pass's tokens, from many requests, packed into a single row."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from thinkdial.engines.local.pages import PAGE


class Segment(NamedTuple):
    """A run of one request's tokens that begins at position `start`."""

    tokens: Sequence[int]
    start: int
    pages: Sequence[int]


class Batch:
    def __init__(self, segments: Sequence[Segment]) -> None:
        self.counts = np.array([len(segment.tokens) for segment in segments])
        self.ends = self.counts.cumsum()
        self.tokens = np.array([token for segment in segments for token in segment.tokens])
        self.owners = np.repeat(np.arange(len(segments)), self.counts)
        self.lengths = np.array([segment.start for segment in segments]) + self.counts
        self.positions = np.arange(len(self.tokens)) + (self.lengths - self.ends)[self.owners]
        # Padding repeats a request's own page, so that no row ever reads another's.
        widest = max(len(segment.pages) for segment in segments)
        self.tables = np.empty((len(segments), widest), np.int64)
        for table, segment in zip(self.tables, segments, strict=True):
            table[: len(segment.pages)] = segment.pages
            table[len(segment.pages) :] = segment.pages[0]
        self.slots = self.tables[self.owners, self.positions // PAGE] * PAGE + self.positions % PAGE

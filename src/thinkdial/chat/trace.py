"""The thinking state machine, which the budget, the stream and the token counts all read."""

from collections import Counter
from collections.abc import Iterable
from copy import copy
from enum import Enum, auto
from operator import indexOf

from tokenizers.decoders import DecodeStream

from thinkdial.chat.format import Marker, ThinkingFormat

# A rewind reads the reply again from the last state that was saved.
SAVE_EVERY = 64
QUOTES = ("`", "'", '"')
SENTENCE_ENDS = (".", "!", "?", "。", "！", "？")  # noqa: RUF001


class Phase(Enum):
    OUTSIDE = auto()
    """No block is open and the answer has not begun."""
    THINKING = auto()
    ANSWERING = auto()
    FINISHED = auto()


class Kind(Enum):
    THINKING = auto()
    ANSWER = auto()
    MARKUP = auto()
    """Markers, end-of-sequence and the blank space around them."""


class Signal(Enum):
    OPEN = auto()
    CLOSE = auto()
    CALL = auto()
    CALL_END = auto()
    END = auto()


class Trace:
    """A reply's tokens, and what follows from them alone.

    `kinds` and `pieces` give each token's kind and text. They lag behind `tokens` while the last
    tokens could still be the start of a marker. A character goes to the token that completes it.
    """

    def __init__(self, form: ThinkingFormat, opened: bool, tokens: Iterable[int] = ()) -> None:
        self.form, self._opened = form, opened
        self._markers: dict[int, list[tuple[Marker, Signal]]] = {}
        spellings: dict[Signal, list[Marker]] = {
            Signal.OPEN: form.openers,
            Signal.CLOSE: form.closers + form.answer_headers,
            Signal.CALL: form.call_openers,
            Signal.CALL_END: form.call_closers,
            Signal.END: [(token,) for token in form.end_ids],
        }
        for signal, markers in spellings.items():
            for marker in markers:
                self._markers.setdefault(marker[0], []).append((marker, signal))
        self.tokens: list[int] = []
        self.kinds: list[Kind] = []
        self.pieces: list[str] = []
        self.phase = Phase.THINKING if self._opened else Phase.OUTSIDE
        self.thinking_tokens = 0
        self.has_thought = False
        self.ended_in_thinking = False
        self.counts: Counter[int] = Counter()
        self.call_start: int | None = None
        """Where the first tool call opens."""
        self._in_call = False
        self._literal_openers = 0
        self._decoder = DecodeStream(skip_special_tokens=False)
        self._saved: list[tuple[int, dict[str, object]]] = []
        self._save()
        self.extend(tokens)

    def copy(self) -> Trace:
        return Trace(self.form, self._opened, self.tokens)

    def __len__(self) -> int:
        return len(self.tokens)

    @property
    def is_thinking(self) -> bool:
        return self.phase is Phase.THINKING

    @property
    def is_finished(self) -> bool:
        return self.phase is Phase.FINISHED

    @property
    def rest_of_closer(self) -> Marker:
        """What a closer still lacks, once it has begun with a token that can be nothing else."""
        begun, closer = tuple(self.tokens[len(self.kinds) :]), self.form.closer
        is_due = self.form.closer_is_committed and begun and begun == closer[: len(begun)]
        return closer[len(begun) :] if is_due else ()

    @property
    def thinking_end(self) -> int:
        """The position after the last thinking token, of which there must be one."""
        return len(self.kinds) - indexOf(reversed(self.kinds), Kind.THINKING)

    def thinking_text(self, start: int, end: int | None = None) -> str:
        pieces = zip(self.kinds[start:end], self.pieces[start:end], strict=True)
        return "".join(piece for kind, piece in pieces if kind is Kind.THINKING).strip()

    def starts_line(self, position: int) -> bool:
        """Whether the token at `position` comes first in its block or follows a line break."""
        if position > len(self.kinds):
            return False
        before = position - 1
        return position == 0 or self.kinds[before] is Kind.MARKUP or "\n" in self.pieces[before]

    def starts_paragraph(self, position: int) -> bool:
        return "".join(self.pieces[max(position - 2, 0) : position]).endswith("\n\n")

    @property
    def paragraph_break(self) -> str:
        """What the text lacks to end a paragraph."""
        tail = "".join(self.pieces[-2:])
        return "\n" * (2 - len(tail) + len(tail.rstrip("\n")))

    def starts_sentence(self, position: int) -> bool:
        if self.starts_line(position):
            return True
        tail = "".join(self.pieces[max(position - 2, 0) : position])
        # "3." may go on as a decimal.
        return tail.endswith(SENTENCE_ENDS) and not (tail[-1] == "." and tail[-2:-1].isdigit())

    def extend(self, tokens: Iterable[int]) -> None:
        for token in tokens:
            self.append(token)

    def append(self, token: int) -> None:
        self.tokens.append(token)
        self.counts[token] += 1
        while waiting := tuple(self.tokens[len(self.kinds) :]):
            for marker, signal in self._markers.get(waiting[0], ()):
                if waiting[: len(marker)] == marker:
                    self._take_marker(marker, signal)
                    break
                if marker[: len(waiting)] == waiting:
                    return
            else:
                self._take_text(waiting[0])
        if len(self) >= self._saved[-1][0] + SAVE_EVERY:
            self._save()

    def _save(self) -> None:
        """The lists are shared with the copy, since a rewind only has to shorten them."""
        fields = vars(self) | {"_decoder": copy(self._decoder)}
        del fields["_saved"]
        self._saved.append((len(self), fields))

    def flush(self) -> None:
        """No more tokens will come, so an unfinished marker is text."""
        for token in self.tokens[len(self.kinds) :]:
            self._take_text(token)

    def rewind(self, length: int) -> None:
        while self._saved[-1][0] > length:
            self._saved.pop()
        start, fields = self._saved.pop()
        again = self.tokens[start:length]
        for token in self.tokens[start:]:
            self.counts[token] -= 1
            if not self.counts[token]:
                del self.counts[token]
        del self.tokens[start:], self.kinds[start:], self.pieces[start:]
        vars(self).update(fields)
        self._save()
        self.extend(again)

    def _take_text(self, token: int) -> None:
        piece = self._decoder.step(self.form.tokenizer.backend_tokenizer, token) or ""
        if self.phase is Phase.OUTSIDE and piece.strip():
            self.phase = Phase.ANSWERING
        if self.is_thinking:
            self.thinking_tokens += 1
            self.has_thought = self.has_thought or bool(piece.strip())
            self.kinds.append(Kind.THINKING)
        else:
            self.kinds.append(Kind.ANSWER if self.phase is Phase.ANSWERING else Kind.MARKUP)
        self.pieces.append(piece)

    def _take_marker(self, marker: Marker, signal: Signal) -> None:
        if self._is_markup(signal):
            self.kinds += [Kind.MARKUP] * len(marker)
            self.pieces += [""] * len(marker)
            self._decoder = DecodeStream(skip_special_tokens=False)
        else:
            for token in marker:
                self._take_text(token)

    def _is_markup(self, signal: Signal) -> bool:
        """Move to the next phase, and say whether the marker acted as one or was mere text."""
        if signal is Signal.END:
            self.ended_in_thinking, self.phase = self.is_thinking, Phase.FINISHED
            return True
        if signal in (Signal.CALL, Signal.CALL_END):
            self._in_call = signal is Signal.CALL
            if self._in_call:
                self.phase = Phase.ANSWERING
                self.call_start = len(self.kinds) if self.call_start is None else self.call_start
            return False
        if self.phase is not Phase.ANSWERING:
            was_thinking = self.is_thinking
            self.phase = Phase.THINKING if signal is Signal.OPEN else Phase.OUTSIDE
            return not (was_thinking and self.is_thinking)
        if self._in_call:
            return False
        if signal is Signal.OPEN:
            self._literal_openers += 1
            return False
        if self._literal_openers:
            self._literal_openers -= 1
            return False
        # A lone closer ends reasoning that spilled into the answer, unless it is being quoted.
        return not self.pieces[-1].endswith(QUOTES)

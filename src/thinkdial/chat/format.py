"""How a model marks its thinking."""

from collections.abc import Iterable
from functools import cached_property
from typing import Any

from thinkdial.errors import ModelError

Marker = tuple[int, ...]

KNOWN_MARKERS = (("<think>", "</think>"), ("[THINK]", "[/THINK]"))
CALL_MARKERS = ("<tool_call>", "</tool_call>")


class ThinkingFormat:
    """A tokenizer with the ids of its markers. A marker may be several tokens long."""

    def __init__(
        self, tokenizer: Any, end_ids: Iterable[int], markers: tuple[str, str] | None = None
    ) -> None:
        self.tokenizer = tokenizer
        self.end_ids = frozenset(end_ids)
        found = markers or next(filter(self._are_tokens, KNOWN_MARKERS), None)
        if found is None:
            raise ModelError(
                f"{tokenizer.name_or_path} has no thinking format that thinkdial recognises. If it "
                "does think, name its markers: --markers '<think>' '</think>', or "
                "markers=('<think>', '</think>') in Python"
            )
        self.opener_text, self.closer_text = found
        self.opener, self.closer = (tuple(self.encode(text)) for text in found)
        self.openers, self.closers = map(self._spellings, found)
        has_calls = self._are_tokens(CALL_MARKERS)
        self.call_openers, self.call_closers = (
            self._spellings(text) if has_calls else [] for text in CALL_MARKERS
        )

    def encode(self, text: str) -> list[int]:
        return list(self.tokenizer.backend_tokenizer.encode(text, add_special_tokens=False).ids)

    def decode(self, tokens: Iterable[int]) -> str:
        return str(self.tokenizer.backend_tokenizer.decode(list(tokens), skip_special_tokens=False))

    @cached_property
    def blank_ids(self) -> frozenset[int]:
        ids = [[token] for token in range(len(self.tokenizer))]
        texts = self.tokenizer.backend_tokenizer.decode_batch(ids, skip_special_tokens=False)
        return frozenset(token for token, text in enumerate(texts) if not text.strip())

    def _are_tokens(self, texts: tuple[str, str]) -> bool:
        return all(self.tokenizer.backend_tokenizer.token_to_id(text) is not None for text in texts)

    def _spellings(self, text: str) -> list[Marker]:
        """A marker made of ordinary tokens may end in one that takes in the next line break."""
        plain = len(self.encode(text))
        spellings = {tuple(self.encode(text + tail))[:plain] for tail in ("", "\n", "\n\n")}
        return sorted(spellings)

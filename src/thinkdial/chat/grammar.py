"""The shapes that an answer can be held to: JSON, and calls of tools. llguidance does the work."""

import json
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from llguidance import LLMatcher, LLTokenizer
from numpy.typing import NDArray

from thinkdial.chat.format import ThinkingFormat
from thinkdial.errors import ModelError, OptionError
from thinkdial.options import AskOptions

# With free blank space, a model can fill its whole limit with it.
SPACING = {"whitespace_flexible": False, "item_separator": ", ", "key_separator": ": "}
NO_ARGUMENTS = {"type": "object", "additionalProperties": False}
MAY_NEED_MORE_KEYS = {"allOf", "anyOf", "oneOf", "$ref", "minProperties", "const", "enum"}
DEEPEST = 32


class Grammar:
    """One text's progress through a grammar."""

    def __init__(self, matcher: LLMatcher) -> None:
        self._matcher = matcher

    def again(self) -> Grammar:
        return Grammar(self._matcher.deep_copy())

    @property
    def is_whole(self) -> bool:
        return self._matcher.is_accepting()

    def restrict(self, logits: NDArray[np.float32]) -> None:
        bits = np.frombuffer(self._matcher.compute_bitmask(), np.uint8)
        if self._matcher.is_error():
            raise OptionError(f"the schema is too hard to follow: {_reason(self._matcher)}")
        logits[np.unpackbits(bits, count=len(logits), bitorder="little") == 0] = -np.inf

    def take(self, token: int) -> None:
        self._matcher.consume_token(token)


@dataclass(frozen=True)
class Shape:
    answer: Grammar | None = None
    call: Grammar | None = None
    """What stands between a call's markers."""
    must_call: bool = False

    @property
    def is_fixed(self) -> bool:
        """Whether not even the answer's first token is free."""
        return self.answer is not None or self.must_call


class Grammars:
    def __init__(self, form: ThinkingFormat, vocabulary: int) -> None:
        self._form, self._vocabulary = form, vocabulary

    @cached_property
    def _tokenizer(self) -> LLTokenizer:
        text = self._form.tokenizer.backend_tokenizer.to_str()
        return LLTokenizer(text, n_vocab=self._vocabulary, eos_token=sorted(self._form.end_ids))

    def shape_for(self, options: AskOptions) -> Shape:
        answer = call = None
        if options.json_schema is not None:
            answer = self._compile("json_schema", _rule(json.loads(options.json_schema), True))
        if functions := options.functions:
            if not self._form.call_openers:
                raise ModelError("tools: this model has no <tool_call> marker to call them with")
            call = self._compile("tools", " | ".join(map(_call_rule, functions)))
        return Shape(answer, call, call is not None and options.tool_choice != "auto")

    def _compile(self, option: str, rule: str) -> Grammar:
        matcher = LLMatcher(self._tokenizer, f"start: {rule}", log_level=0)
        if matcher.is_error():
            raise OptionError(f"{option}: the schema cannot be used: {_reason(matcher)}")
        return Grammar(matcher)


def _rule(schema: dict[str, Any], is_strict: bool) -> str:
    loose = {} if is_strict else {"lenient": True, "coerce_one_of": True}
    return f"%json {json.dumps(_closed(schema) | {'x-guidance': SPACING | loose})}"


def _closed(schema: Any, depth: int = 0) -> Any:
    """Without the keys that it only fails to forbid: a model can invent those without end."""
    if not isinstance(schema, dict) or schema.keys() & MAY_NEED_MORE_KEYS or depth > DEEPEST:
        return schema
    if "items" in schema:
        return schema | {"items": _closed(schema["items"], depth + 1)}
    named, required = schema.get("properties"), schema.get("required", [])
    if not (named and isinstance(named, dict) and isinstance(required, list)):
        return schema
    inner = {name: _closed(part, depth + 1) for name, part in named.items()}
    is_whole = all(isinstance(name, str) and name in named for name in required)
    return {"additionalProperties": not is_whole} | schema | {"properties": inner}


def _call_rule(function: dict[str, Any]) -> str:
    """As at OpenAI, only a strict function is refused for a keyword that cannot be enforced."""
    start = f'{{"name": {json.dumps(function["name"])}, "arguments": '
    schema = (function.get("parameters") or NO_ARGUMENTS) | {"type": "object"}
    return f'{json.dumps(start)} {_rule(schema, bool(function.get("strict")))} "}}"'


def _reason(matcher: LLMatcher) -> str:
    return matcher.get_error().strip().splitlines()[0][:300]

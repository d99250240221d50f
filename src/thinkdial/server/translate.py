"""From a chat request to a question and its options."""

import json
from collections.abc import Mapping
from typing import Any

from thinkdial.chat.prompt import Messages
from thinkdial.errors import InputError, OptionError
from thinkdial.options import BUDGETED, NO_LIMIT, THRIFTS, AskOptions, ServeOptions
from thinkdial.server.schema import ASKED, ChatFields, Message, NamedChoice

BUDGETS = (
    "budget",
    "thinking_token_budget",
    "reasoning_budget_tokens",
    "thinking_budget_tokens",
    "thinking_budget",
    "reasoning.max_tokens",
    "thinking.budget_tokens",
)
EFFORTS = ("reasoning_effort", "reasoning.effort")
SWITCHES = ("enable_thinking", "chat_template_kwargs.enable_thinking", "reasoning.enabled")


def options_of(request: ChatFields, defaults: Mapping[str, Any], serve: ServeOptions) -> AskOptions:
    values = dict(defaults) | request.model_dump(include=set(ASKED), exclude_unset=True)
    if any(message.role in ("system", "developer") for message in request.messages):
        values["system"] = _read(request, "system")
    if (length := _agreed(request, ("max_tokens", "max_completion_tokens"))) is not None:
        values["max_tokens"] = length
    if (choice := request.tool_choice) is not None:
        values["tool_choice"] = choice.function.name if isinstance(choice, NamedChoice) else choice
    if not request.parallel_tool_calls:
        values["one_call"] = True
    if (form := request.response_format) and form.type != "text":
        if form.type == "json_schema" and not form.json_schema:
            raise OptionError("response_format.json_schema is missing")
        values["json_schema"] = form.json_schema.schema_ if form.json_schema else {"type": "object"}

    efforts, default = serve.efforts, defaults.get("budget")
    if _method(values) == "auto" and (effort := _agreed(request, EFFORTS)) in THRIFTS:
        efforts[effort] = default or NO_LIMIT
        if "thrift" not in request.model_fields_set:
            values["thrift"] = THRIFTS[effort]
    budget = values["budget"] = _budget(request, default, efforts)
    if budget is None and defaults.get("method") in BUDGETED:
        values["budget"] = NO_LIMIT
    if serve.cap is not None:
        if values.get("soft"):
            raise OptionError(f"soft is not allowed here: thinking is capped at {serve.cap} tokens")
        if budget in (None, NO_LIMIT):
            return AskOptions.parse(values | {"method": _method(values), "budget": serve.cap})
        values["budget"] = min(budget, serve.cap)
    return AskOptions.parse(values)


def _method(values: Mapping[str, Any]) -> str:
    """As it would be with no budget in tokens."""
    choosing = {name: values.get(name) for name in ("method", "thrift", "seconds")}
    return AskOptions.model_construct(**choosing).chosen_method


def _budget(request: ChatFields, default: int | None, efforts: Mapping[str, int]) -> Any:
    """A switch that is off wins, then a number, then an effort word, then the server's default."""
    number, effort, is_on = (_agreed(request, names) for names in (BUDGETS, EFFORTS, SWITCHES))
    if is_on is False or _read(request, "thinking.type") == "disabled":
        return 0
    if number is not None:
        return number
    if effort is not None:
        return efforts[effort]
    return NO_LIMIT if default == 0 and (is_on or request.thinking) else default


def _read(request: ChatFields, path: str) -> Any:
    value: Any = request
    for name in path.split("."):
        value = getattr(value, name, None)
    return value


def _agreed(request: ChatFields, paths: tuple[str, ...]) -> Any:
    given = {path: value for path in paths if (value := _read(request, path)) is not None}
    if len(set(given.values())) > 1:
        raise OptionError(" and ".join(f"{p} ({v})" for p, v in given.items()) + " disagree")
    return next(iter(given.values()), None)


def shows_reasoning(request: ChatFields) -> bool:
    return request.include_reasoning and not _read(request, "reasoning.exclude")


def messages_of(request: ChatFields) -> Messages:
    """System messages are joined at the start, the only place where many templates read one."""
    messages = [_message(message, number) for number, message in enumerate(request.messages, 1)]
    system = [message["content"] for message in messages if message["role"] == "system"]
    first = [{"role": "system", "content": "\n\n".join(system)}] if system else []
    return first + [message for message in messages if message["role"] != "system"]


def _message(message: Message, number: int) -> dict[str, Any]:
    content = message.content or ""
    if isinstance(content, list):
        if other := [part.get("type") for part in content if not isinstance(part.get("text"), str)]:
            raise InputError(f"message {number} has a part of type {other[0]!r}; only text is read")
        content = "\n".join(part["text"] for part in content)
    found = message.model_dump(include={"name", "tool_call_id"}, exclude_none=True)
    if reasoning := message.reasoning_content or message.reasoning:
        found["reasoning_content"] = reasoning
    for call in message.tool_calls or ():
        try:
            arguments = json.loads(call.function.arguments or "{}")
        except ValueError, RecursionError:
            raise InputError(f"message {number} has a call whose arguments are not JSON") from None
        function = {"name": call.function.name, "arguments": arguments}
        found.setdefault("tool_calls", []).append(
            {"type": "function", "id": call.id, "function": function}
        )
    return found | {"role": message.role.replace("developer", "system"), "content": content}

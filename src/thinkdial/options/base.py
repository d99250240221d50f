"""The kinds of value, and the checking that all options share."""

import difflib
import json
import re
import reprlib
from collections.abc import Mapping
from typing import Annotated, Any, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from thinkdial.errors import OptionError


def _refuse_bool(value: object) -> object:
    if isinstance(value, bool):
        raise ValueError("should be a number")
    return value


def as_list(value: object) -> object:
    return [value] if isinstance(value, str) else value


def _path_as_text(value: Any) -> object:
    return value.__fspath__() if hasattr(value, "__fspath__") else value


def json_text(kind: type) -> Any:
    """Options must be hashable, so JSON is kept as its text. It may be given either way."""

    def as_text(value: object) -> str:
        try:
            value = json.loads(value) if isinstance(value, str) else value
            text = json.dumps(value, allow_nan=False)
        except (ValueError, TypeError, RecursionError) as error:
            raise ValueError(f"should be JSON: {error}") from None
        if not isinstance(value, kind):
            raise ValueError(f"should be a JSON {'list' if kind is list else 'object'}")
        return text

    return BeforeValidator(as_text, json_schema_input_type=kind)


Whole = Annotated[int, BeforeValidator(_refuse_bool)]
Real = Annotated[float, BeforeValidator(_refuse_bool), Field(allow_inf_nan=False)]
Text = Annotated[str, Field(min_length=1)]
Texts = Annotated[tuple[Text, ...], BeforeValidator(as_list)]
Location = Annotated[Text, BeforeValidator(_path_as_text)]


class Options(BaseModel):
    model_config = ConfigDict(
        defer_build=True, frozen=True, extra="forbid", use_attribute_docstrings=True
    )

    @classmethod
    def parse(cls, values: Mapping[str, Any]) -> Self:
        """Validate `values`; None means the default."""
        try:
            return cls(**{name: value for name, value in values.items() if value is not None})
        except ValidationError as error:
            raise OptionError("; ".join(map(cls._explain, error.errors()))) from None

    @classmethod
    def _explain(cls, fault: Mapping[str, Any]) -> str:
        message = fault["msg"].removeprefix("Value error, ").removeprefix("Input ")
        if not fault["loc"]:
            return str(message)
        name = ".".join(str(part) for part in fault["loc"] if re.fullmatch(r"[^\[]*", str(part)))[
            :80
        ]
        if fault["type"] == "extra_forbidden":
            near = difflib.get_close_matches(name, cls.model_fields, n=1)
            return f"{name} is not an option here" + (f"; did you mean {near[0]}?" if near else "")
        if fault["type"] == "missing":
            return f"{name} is incomplete or missing"
        return f"{name}: {message} (got {reprlib.repr(fault['input'])})"

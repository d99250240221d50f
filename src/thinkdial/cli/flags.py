"""Turns option classes into flags, and parsed flags back into checked options."""

import argparse
from collections.abc import Container, Iterator
from typing import Any, Literal, get_args, get_origin

from thinkdial.options import Options


class _Once(argparse.Action):
    def __call__(self, parser: Any, namespace: Any, values: Any, flag: Any = None) -> None:
        if (earlier := getattr(namespace, self.dest)) not in (None, values):
            parser.error(f"{flag} was given twice, as {earlier} and {values}")
        setattr(namespace, self.dest, values)


def _parts(annotation: Any) -> Iterator[Any]:
    yield annotation
    for argument in get_args(annotation):
        yield from _parts(argument)


def add_flags(
    parser: argparse.ArgumentParser, title: str, options: type[Options], skip: Container[str] = ()
) -> None:
    group = parser.add_argument_group(title)
    for name, field in options.model_fields.items():
        if name in skip:
            continue
        parts = list(_parts(field.annotation))
        text = field.description or ""
        settings: dict[str, Any] = {"action": _Once}
        if bool in parts:
            settings = {"action": "store_true", "default": None}
        elif Ellipsis in parts:
            settings, text = {"action": "append"}, f"{text} May be repeated."
        elif any(get_origin(part) is tuple for part in parts):
            settings["nargs"] = 2
        elif choices := next((get_args(p) for p in parts if get_origin(p) is Literal), None):
            settings["metavar"] = "|".join(choices)
        if field.default not in (None, ()) and field.default is not False:
            text += f" Default: {field.default}."
        group.add_argument(f"--{name.replace('_', '-')}", help=text.replace("%", "%%"), **settings)


def read_flags[Group: Options](arguments: argparse.Namespace, options: type[Group]) -> Group:
    return options.parse({name: getattr(arguments, name) for name in options.model_fields})

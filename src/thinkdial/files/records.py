"""A JSONL file of records that a killed run can go on with."""

import json
import os
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any, Self

from thinkdial.errors import InputError
from thinkdial.files.atomic import naming
from thinkdial.files.locking import sole_writer

FORMAT = 1
FIRST_BYTES = b'{"id": '


class RecordFile:
    """Every record carries the options that made it, and one file holds one set of them."""

    def __init__(self, path: Path, options: dict[str, Any]) -> None:
        self._path, self._options = path, options
        self._stack = ExitStack()

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            stack.enter_context(sole_writer(self._path))
            self._file = stack.enter_context(self._path.open("a+b"))
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        with naming(self._path):
            self._stack.close()

    def finished(self) -> Iterator[dict[str, Any]]:
        """The records so far. Read them all before adding: this drops one that a kill cut short."""
        self._file.seek(0)
        whole_bytes = 0
        for number, line in enumerate(self._file, 1):
            is_ended = line.endswith(b"\n")
            if line.strip():
                if _is_cut_short(line):
                    self._file.truncate(whole_bytes)
                    return
                if (record := _record(line, self._path)) is None:
                    raise InputError(
                        f"line {number} of {self._path} is not a record; choose another --out"
                    )
                yield self._checked(record)
            if not is_ended:
                self._file.write(b"\n")
                return
            whole_bytes += len(line)

    def _checked(self, record: dict[str, Any]) -> dict[str, Any]:
        theirs, ours = record["options"], self._options
        if differences := [
            f"{name} is {theirs.get(name, 'unset')} there and {ours.get(name, 'unset')} now"
            for name in theirs | ours
            if theirs.get(name) != ours.get(name)
        ]:
            raise InputError(
                f"{self._path} was made with other options ({'; '.join(differences)}); "
                "use the same ones, or another --out"
            )
        return record

    def add(self, row_id: str | int, fields: dict[str, Any]) -> None:
        record = {"id": row_id, **fields, "options": self._options, "format": FORMAT}
        with naming(self._path):
            self._file.write(json.dumps(record, default=str).encode() + b"\n")
            self._file.flush()
            os.fsync(self._file.fileno())


def read_records(path: Path) -> Iterator[tuple[int, dict[str, Any]]]:
    """Each record with its offset, while a run may be adding more. Other JSONL files give none."""
    with path.open("rb") as file:
        offset, has_records = 0, False
        for number, line in enumerate(file, 1):
            if record := _record(line, path):
                has_records = True
                yield offset, record
            elif line.strip() and not _is_cut_short(line):
                if has_records or (line.startswith(FIRST_BYTES) and _parse(line) is None):
                    raise InputError(f"line {number} of {path} is not a record; mend or delete it")
                return
            offset += len(line)


def _is_cut_short(line: bytes) -> bool:
    is_unended = not line.endswith(b"\n") and line.startswith(FIRST_BYTES[: len(line)])
    return is_unended and _parse(line) is None


def _record(line: bytes, path: Path) -> dict[str, Any] | None:
    record = _parse(line)
    if not isinstance(record, dict) or not {"id", "format", "options"} <= record.keys():
        return None
    if record["format"] != FORMAT:
        raise InputError(f"{path} has format {record['format']}; upgrade thinkdial")
    return record


def _parse(line: bytes) -> Any:
    try:
        return json.loads(line)
    except ValueError:
        return None

"""A JSONL file of records that a killed run can go on with."""

import json
import os
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any, Self

from filelock import FileLock, Timeout

from thinkdial.errors import InputError

FORMAT = 1
FIRST_BYTES = b'{"id": '


class RecordFile:
    """Every record carries the options that made it, and one file holds one set of them."""

    def __init__(self, path: Path, options: dict[str, Any]) -> None:
        self._path, self._options = path, options
        self._stack = ExitStack()

    def __enter__(self) -> Self:
        self._path.parent.mkdir(parents=True, exist_ok=True)
        lock = FileLock(self._path.with_name(f".{self._path.name}.lock"), timeout=0)
        with ExitStack() as stack:
            try:
                stack.enter_context(lock)
            except Timeout:
                raise InputError(f"another run is writing {self._path}") from None
            self._file = stack.enter_context(self._path.open("a+b"))
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def finished(self) -> Iterator[dict[str, Any]]:
        """The records so far. Read them all before adding: this drops one that a kill cut short."""
        self._file.seek(0)
        whole_bytes = 0
        for number, line in enumerate(self._file, 1):
            is_ended = line.endswith(b"\n")
            if line.strip():
                record = _parse(line)
                if record is None and not is_ended and line.startswith(FIRST_BYTES[: len(line)]):
                    self._file.truncate(whole_bytes)
                    return
                yield self._checked(record, number)
            if not is_ended:
                self._file.write(b"\n")
                return
            whole_bytes += len(line)

    def _checked(self, record: Any, number: int) -> dict[str, Any]:
        if not isinstance(record, dict) or not {"id", "format", "options"} <= record.keys():
            raise InputError(f"line {number} of {self._path} is not a record; choose another --out")
        if record["format"] != FORMAT:
            raise InputError(f"{self._path} has format {record['format']}; upgrade thinkdial")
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
        self._file.write(json.dumps(record, default=str).encode() + b"\n")
        self._file.flush()
        os.fsync(self._file.fileno())


def _parse(line: bytes) -> Any:
    try:
        return json.loads(line)
    except ValueError:
        return None

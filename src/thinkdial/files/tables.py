"""Reads JSONL, JSON, CSV, Parquet and plain text into rows with tidy column names."""

import csv
import gzip
import io
import json
import re
import zlib
from collections.abc import Collection, Iterable, Iterator, Mapping
from itertools import islice, zip_longest
from pathlib import Path
from typing import Any

lazy import pyarrow
lazy from pyarrow.parquet import ParquetFile

from thinkdial.errors import InputError

MOST_BYTES = 500 * 10**6
MOST_ROWS = 10**6
CSV, JSON, TEXT = {".csv", ".tsv"}, {".json", ".jsonl", ".ndjson"}, {".txt", ""}
SUFFIXES = CSV | JSON | TEXT | {".parquet", ".gz"}
SEPARATORS = ",;\t|"
# Titles and notes may stand above a header, within this many rows.
HEADER_ROWS = 50
PLAIN = ""
"""The column of a file that has none: lines of text, or a JSON list of strings."""

Row = dict[str, Any] | InputError


def tidy(name: object) -> str:
    return "_".join(str(name).casefold().split())


def read_rows(
    path: Path, header_names: Collection[str], wanted: Collection[str] | None = None
) -> list[Row]:
    """The non-empty rows; an unreadable one is its error. A header has one of `header_names`."""
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    try:
        _check_size(path.stat().st_size)
        if suffix == ".parquet":
            rows = _parquet_rows(path, wanted)
        elif suffix in CSV:
            rows = _csv_rows(_text(path), header_names)
        elif suffix in JSON:
            rows = _json_rows(_text(path), header_names, is_lines=suffix != ".json")
        elif suffix in TEXT:
            rows = _text_rows(_text(path), header_names)
        else:
            raise InputError("the name should end in .jsonl, .json, .csv, .tsv, .parquet or .txt")
        found = list(islice(rows, MOST_ROWS + 1))
    except OSError as error:
        raise InputError(f"{path}: {error.strerror or error}") from None
    except (InputError, RecursionError, EOFError, zlib.error) as error:
        raise InputError(f"{path}: {error}") from None
    if len(found) > MOST_ROWS:
        raise InputError(f"{path} has more than {MOST_ROWS:,} rows; split it")
    return found


def _check_size(size: int) -> None:
    if size > MOST_BYTES:
        raise InputError(f"it holds more than {MOST_BYTES // 10**6} MB; split it")


def _text(path: Path) -> str:
    opener: Any = gzip.open if path.suffix.lower() == ".gz" else open
    try:
        with opener(path, "rt", encoding="utf-8-sig") as file:
            text: str = file.read(MOST_BYTES + 1)
        _check_size(len(text))
    except UnicodeDecodeError as error:
        raise InputError(f"byte {error.start} is not UTF-8; save the file as UTF-8") from None
    if "\0" in text:
        raise InputError("it has zero bytes, so it is not UTF-8 text; save the file as UTF-8")
    return text


def _lines(text: str) -> Iterator[str]:
    return io.StringIO(text)


def as_row(item: object) -> Row:
    if isinstance(item, Mapping):
        return {tidy(name): value for name, value in item.items()}
    return {PLAIN: item}


def _text_rows(text: str, header_names: Collection[str]) -> Iterator[Row]:
    """Spreadsheets save tables as .txt too, and a row's answer must not be asked with it."""
    lines = [line.strip() for line in _lines(text) if line.strip()]
    candidates = lines[:1] + [line for line in lines[:HEADER_ROWS] if "\t" in line]
    if any(_is_header(line, header_names) for line in candidates):
        return _csv_rows(text, header_names)
    if lines and lines[0].startswith('{"') and lines[0].endswith("}"):
        return _json_lines(text)
    return ({PLAIN: line} for line in lines)


def _is_header(line: str, header_names: Collection[str]) -> bool:
    cells = [tidy(cell.strip('" ')) for cell in re.split(f"[{SEPARATORS}]", line)]
    are_names = all(cell.count("_") < 3 and not cell.endswith(("?", ".")) for cell in cells)
    return are_names and any(cell in header_names for cell in cells)


def _json_rows(text: str, header_names: Collection[str], is_lines: bool) -> Iterator[Row]:
    try:
        document = json.loads(text)
    except json.JSONDecodeError as error:
        if not is_lines and error.msg != "Extra data":
            raise InputError(f"it is not valid JSON: {error}") from None
        return _json_lines(text)
    return map(as_row, _items(document, header_names, is_lines))


def _items(document: Any, header_names: Collection[str], is_lines: bool) -> Iterable[Any]:
    """A list's items, wherever the document keeps them."""
    if not isinstance(document, dict):
        return document if isinstance(document, list) else [document]
    named = [value for name, value in document.items() if tidy(name) in header_names]
    if named and all(isinstance(column, dict) for column in document.values()):
        # pandas writes {column: {index: value}} unless told otherwise.
        return ({name: column.get(i) for name, column in document.items()} for i in named[0])
    is_columns = named and all(isinstance(column, list) for column in document.values())
    if is_columns and not any(isinstance(item, dict) for item in named[0]):
        return (dict(zip(document, row, strict=True)) for row in zip_longest(*document.values()))
    lists = [value for value in document.values() if isinstance(value, list)]
    is_one_row = named and (is_lines or lists != named or not all(map(_is_row, lists[0])))
    return lists[0] if len(lists) == 1 and not is_one_row else [document]


def _is_row(item: object) -> bool:
    """As opposed to a chat message."""
    return not (isinstance(item, dict) and "role" in item)


def _json_lines(text: str) -> Iterator[Row]:
    for number, line in enumerate(_lines(text), 1):
        if line.strip():
            try:
                yield as_row(json.loads(line))
            except json.JSONDecodeError as error:
                yield InputError(f"line {number} is not valid JSON: {error.msg}")


def _csv_rows(text: str, header_names: Collection[str]) -> Iterator[Row]:
    if not text.strip():
        return
    csv.field_size_limit(MOST_BYTES)
    separator, above, header = _find_header(text, header_names)
    if repeated := {name for name in header if name in header_names and header.count(name) > 1}:
        raise InputError(f"two columns are called {min(repeated)}; rename one")
    # With a single column, a comma in an unquoted question is part of the question.
    lines = list(_lines(text))
    reader = _csv_reader(lines, separator if len(header) > 1 else "\0")
    read = 0
    for index, raw in enumerate(reader):
        first, read = read, reader.line_num
        cells = [cell.strip() for cell in raw]
        # An open quote would silently swallow the rows after it.
        if read > first + 1 and sum(line.count('"') for line in lines[first:read]) % 2:
            raise InputError(f"line {first + 1} opens a quote that is not closed")
        # Files that were joined repeat their header.
        if index <= above or not any(cells) or list(map(tidy, cells)) == header:
            continue
        if any(cells[len(header) :]):
            yield InputError(f"line {first + 1} has more cells than the header; quote its text")
        else:
            yield dict(zip(header, cells, strict=False))


def _csv_reader(lines: Iterable[str], separator: str) -> Any:
    return csv.reader(lines, delimiter=separator, skipinitialspace=True)


def _find_header(text: str, header_names: Collection[str]) -> tuple[str, int, list[str]]:
    """The widest early row that names a question column; failing that, the widest early row."""
    rows = [
        (separator, above, [tidy(cell) for cell in cells])
        for separator in SEPARATORS
        for above, cells in enumerate(islice(_csv_reader(_lines(text), separator), HEADER_ROWS))
    ]
    headers = [row for row in rows if any(name in header_names for name in row[2])]
    if not headers:
        first = min(
            (row for row in rows if any(row[2])), key=lambda r: (r[1], -len(r[2])), default=None
        )
        raise no_question_column(first[2] if first else [])
    return max(headers, key=lambda row: (sum(map(bool, row[2])), -row[1], len(row[2])))


def no_question_column(columns: Iterable[str]) -> InputError:
    seen = ", ".join(repr(name[:40]) for name in islice(columns, 20)) or "none"
    return InputError(
        f"no question column was found; the columns are {seen}. Name one with --column"
    )


def _parquet_rows(path: Path, wanted: Collection[str] | None) -> Iterator[Row]:
    try:
        with ParquetFile(path) as file:
            names = file.schema_arrow.names
            blank = dict.fromkeys(map(tidy, names))
            size = 0
            columns = [name for name in names if wanted is None or tidy(name) in wanted]
            for batch in file.iter_batches(256, columns=columns or names[:1]):
                _check_size(size := size + batch.nbytes)
                for item in batch.to_pylist():
                    yield blank | {tidy(name): value for name, value in item.items()}
    except pyarrow.ArrowException as error:
        raise InputError(f"it is not a readable Parquet file: {error}") from None

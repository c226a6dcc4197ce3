"""A user's own fields for her documents, from a table beside them."""

import json
import math
import re
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import date, datetime, time
from decimal import Decimal
from functools import partial
from pathlib import Path
from typing import Any

from pixelrag.qa.questions.columns import column_name, listed
from pixelrag.qa.questions.files import MAX_BYTES, unpacked
from pixelrag.qa.questions.records import READERS, Record, csv_records
from pixelrag.qa.questions.spreadsheet import excel_records
from pixelrag.types import UserError

Metadata = dict[str, Any]
"""One document's fields, each text, a number, a flag or a list of those. A date is ISO text."""

SIDECARS = ("metadata.csv", "metadata.jsonl", "metadata.parquet")
KEYS = ("source", "file_name", "filename", "path", "file")
"""The columns that may name the document."""
ISO_DATE = re.compile(r"\d{4}(-(0[1-9]|1[0-2])(-(0[1-9]|[12]\d|3[01])(T\d\d:\d\d\S*)?)?)?")
NUMBER = re.compile(r"[-+]?(?!0\d)(\d{1,30}(\.\d*)?|\.\d+)([eE][-+]?\d{1,3})?")
"""With a leading zero, it is a code."""
FLAGS = {"true": True, "false": False}
MISSING = ("n/a", "na", "nan", "null", "none", "-", "\N{EN DASH}", "#n/a", "#div/0!", "#value!", "#ref!")
"""Among numbers, dates or flags."""
PLAIN_DATES = ("%Y-%m-%d", "%Y/%m/%d", "%d.%m.%Y", "%d %b %Y", "%d %B %Y", "%d-%b-%Y", "%b %d, %Y", "%B %d, %Y")
DAY_FIRST, MONTH_FIRST = ("%d/%m/%Y", "%d-%m-%Y"), ("%m/%d/%Y", "%m-%d-%Y")
TIMES = ("", " %H:%M", " %H:%M:%S", " %I:%M %p", " %I:%M:%S %p")


def source_key(source: str) -> str:
    """macOS spells a file's accents in another way than a keyboard does."""
    return unicodedata.normalize("NFC", source)


def read_metadata(path: Path, corpus: Path | None = None) -> dict[str, Metadata]:
    """By `source_key`. A document may also be named by its whole path, if that is under the corpus."""
    if path.suffix.lower() not in READERS:
        raise UserError(f"metadata: {path} must end in one of {', '.join(READERS)}.")
    if not path.is_file():
        raise UserError(f"metadata: {path} is not a file.")
    if path.stat().st_size > MAX_BYTES:
        raise UserError(f"metadata: {path} is larger than the limit of 1 GiB.")
    reader = READERS[path.suffix.lower()]
    has_header = reader in (csv_records, excel_records)
    try:
        return _by_source((partial(reader, telltales=KEYS) if has_header else reader)(path), corpus)  # type: ignore[call-arg]
    except ValueError as error:
        raise UserError(f"metadata: {path}: {error}") from error


def checked_metadata(given: Mapping[str, Any]) -> Metadata:
    """As if it were a row of such a table."""
    try:
        return _typed([("it", _cells("it", given))])[0]
    except ValueError as error:
        raise UserError(f"metadata: {error}") from error


def _by_source(records: Iterator[Record], corpus: Path | None) -> dict[str, Metadata]:
    rows = [(place, cells) for place, record in records if (cells := _cells(place, record))]
    names = dict.fromkeys(name for _, cells in rows for name in cells)
    # Beside a file's name, `source` says where the document came from.
    key = next((name for name in (*KEYS[1:3], *KEYS) if name in names), KEYS[0])
    sources = []
    for place, cells in rows:
        if key not in cells:
            raise ValueError(f"{place} has no `{key}`, the document's path under the corpus. It has: {listed(cells)}.")
        sources.append(_source(str(cells.pop(key)), corpus))
    found: dict[str, Metadata] = {}
    for source, (place, _), row in zip(sources, rows, _typed(rows), strict=True):
        if found.setdefault(source, row) != row:
            raise ValueError(f"{place} describes {source} a second time. Give each document one row.")
    return found


def _source(cell: str, corpus: Path | None) -> str:
    path = cell if "://" in cell else cell.replace("\\", "/").removeprefix("./")
    return source_key(path.removeprefix(f"{corpus}/") if corpus else path)


def _cells(place: str, record: object) -> Metadata:
    """Those that are not empty."""
    if not isinstance(record, Mapping):
        raise ValueError(f"{place} is not an object of fields with their values.")
    cells = {column_name(name): plain(unpacked(value)) for name, value in record.items()}
    return {name: value for name, value in cells.items() if name and value not in (None, "", [])}


def plain(value: Any) -> Any:
    """As JSON can hold it."""
    value = value.tolist() if hasattr(value, "tolist") else value  # NumPy's
    match value:
        case None | bool() | int():
            return value
        case float() | Decimal():
            # Tables turn a column of whole numbers with gaps into floats and NaN.
            return None if not math.isfinite(value) else int(value) if value == int(value) else float(value)
        case date() if value != value:  # pandas's NaT
            return None
        case date():
            return (value.date() if isinstance(value, datetime) and value.time() == time() else value).isoformat()
        case list() | tuple() | set() | frozenset():
            return [item for item in map(plain, value) if item not in (None, "")]
        case Mapping():
            return json.dumps(value, ensure_ascii=False, default=str)
    return plain_text(str(value))


def plain_text(text: str) -> str:
    return unicodedata.normalize("NFC", text).replace("\N{NO-BREAK SPACE}", " ").replace("\0", "").strip()


def _typed(rows: Sequence[tuple[str, Metadata]]) -> list[Metadata]:
    """A CSV file has only text. A column becomes numbers, flags or dates if all its cells are such."""
    columns: dict[str, dict[str, str]] = {}
    for place, cells in rows:
        for name, value in cells.items():
            if name == "date" or isinstance(value, str):
                columns.setdefault(name, {}).setdefault(str(value), place)
    meanings = {name: _meanings(name, places) for name, places in columns.items()}
    typed = (
        {name: meanings.get(name, {}).get(str(value), value) for name, value in cells.items()} for _, cells in rows
    )
    return [{name: value for name, value in row.items() if value is not None} for row in typed]


def _meanings(name: str, places: Mapping[str, str]) -> dict[str, Any]:
    """For a column's texts, each with the place where it first stands. Nothing, if they stay as they are."""
    texts = [text for text in places if text.lower() not in MISSING]
    gaps = dict.fromkeys(places) if texts or name == "date" else {}
    if name != "date" and all(map(NUMBER.fullmatch, texts)):
        # Version 1.10 is not 1.1, so such a column stays text. It can still be compared with numbers.
        is_exact = not any(re.search(r"\.\d+0$", text) for text in texts)
        return gaps | {text: plain(Decimal(text)) if is_exact else text for text in texts}
    if name != "date" and all(text.lower() in FLAGS for text in texts):
        return gaps | {text: FLAGS[text.lower()] for text in texts}
    readings = [found for order in (DAY_FIRST, MONTH_FIRST) if (found := _dates(texts, order)) is not None]
    if readings and readings[0] == readings[-1]:
        return gaps | readings[0]
    if name != "date":
        return {}
    if readings:
        odd = next(text for text in texts if readings[0][text] != readings[1][text])
        cause = f"could be {readings[0][odd]} or {readings[1][odd]}"
    else:
        odd = next((text for text in texts if not _iso(text, DAY_FIRST + MONTH_FIRST)), None) or next(
            text for text in texts if not _iso(text, DAY_FIRST)
        )
        cause = "cannot be read as the others are" if len(texts) > 1 else "cannot be read"
    raise ValueError(f"{places[odd]} has the date {odd[:80]!r}, which {cause}. Write dates as 2024-03-31.")


def _dates(texts: Sequence[str], order: Sequence[str]) -> dict[str, str] | None:
    found = {}
    for text in texts:
        if not (iso := _iso(text, order)):
            return None
        found[text] = iso
    return found


def _iso(text: str, order: Sequence[str]) -> str | None:
    if ISO_DATE.fullmatch(joined := text.replace(" ", "T", 1)):
        return joined.removesuffix("T00:00:00")
    for clock in TIMES:
        for day in (*order, *PLAIN_DATES):
            with suppress(ValueError):
                return plain(datetime.strptime(text, day + clock))
    return None

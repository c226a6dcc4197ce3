"""Parquet tables, whose columns are declared by dataclasses."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import fields
from functools import cache
from pathlib import Path
from types import NoneType, UnionType
from typing import Any, Literal, TypeVar, get_args, get_origin, get_type_hints

import pyarrow as pa
import pyarrow.parquet as pq

Row = TypeVar("Row")

SCALARS = {str: pa.string(), int: pa.int64(), float: pa.float64(), bool: pa.bool_(), bytes: pa.binary()}
ROW_GROUP = 65_536


def write_rows(path: Path, kind: type[Row], rows: Iterable[Row]) -> None:
    """The column types follow from `kind`, so they hold for empty tables and all-null columns too."""
    pq.write_table(pa.Table.from_pylist([vars(row) for row in rows], _schema(kind)), path, compression="zstd")


def read_rows(path: Path, kind: type[Row]) -> Iterator[Row]:
    with pq.ParquetFile(path) as table:
        for batch in table.iter_batches(batch_size=4096):
            yield from (kind(**row) for row in batch.to_pylist())


def select_rows(path: Path, kind: type[Row], column: str, values: Collection[str]) -> list[Row]:
    """The rows whose `column` is among `values`, without making Python objects of the others."""
    if not values:
        return []
    return [kind(**row) for row in pq.read_table(path, filters=[(column, "in", list(values))]).to_pylist()]


def concatenate(sources: Iterable[Path], target: Path, kind: type) -> None:
    """Joins tables, holding little more than one of them in memory."""
    with pq.ParquetWriter(target, _schema(kind), compression="zstd") as writer:
        held, rows = [], 0
        for source in sources:
            with pq.ParquetFile(source) as file:
                held.append(file.read(use_threads=False))
            rows += len(held[-1])
            if rows >= ROW_GROUP:
                writer.write_table(pa.concat_tables(held))
                held, rows = [], 0
        if held:
            writer.write_table(pa.concat_tables(held))


@cache
def _schema(kind: type) -> pa.Schema:
    hints = get_type_hints(kind)
    return pa.schema([(item.name, _arrow_type(hints[item.name])) for item in fields(kind)])


def _arrow_type(hint: Any) -> pa.DataType:
    origin, arguments = get_origin(hint), get_args(hint)
    if origin is UnionType:
        return _arrow_type(next(argument for argument in arguments if argument is not NoneType))
    if origin is list:
        return pa.list_(_arrow_type(arguments[0]))
    return pa.string() if origin is Literal else SCALARS[hint]

"""Filters, and the tables that give them their fields."""

import json
import re
from datetime import date, datetime

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from openpyxl import Workbook

from pixelrag.api.metadata import checked_metadata, read_metadata
from pixelrag.api.where import Field, parse_where
from pixelrag.types import UserError

ROWS = {
    "a.pdf": {"year": 2019, "team": "Zürich", "date": "2024-03-31", "open": True, "code": "007"},
    "sub/b [1].pdf": {"year": 900, "team": "what?", "date": "2024-04-01T09:30:00", "open": False, "code": "7"},
    "c.pdf": {"team": "whats"},
}
CSV = (
    "source,year,team,date,open,code\na.pdf,2019,Zürich,2024-03-31,true,007\n"
    "sub/b [1].pdf,900,what?,2024-04-01T09:30:00,false,7\nc.pdf,,whats,,,\n"
)


def admitted(where, rows=ROWS):
    rows = [row | {"source": source} for source, row in rows.items()]
    fields = {name: Field.of(row[name] for row in rows if name in row) for row in rows for name in row}
    mask = parse_where(where, fields).mask(lambda test: np.array([test.admits(row.get(test.field)) for row in rows]))
    return np.flatnonzero(mask).tolist()


@pytest.mark.parametrize(
    ("where", "expected"),
    [
        ({"year": {"$gte": 1000}}, [0]),
        ({"Year": {"gt": "99", "lt": 2019}}, [1]),
        ({"year": "2019.00"}, [0]),
        ({"year": {"ne": 2019.0}}, [1, 2]),
        ({"team": "what?"}, [1, 2]),
        ({"team": {"eq": "what?"}}, [1]),
        ({"team": {"nin": ["w*", "x"]}}, [0]),
        ({"team": "Zu\u0308rich"}, [0]),
        ({"team": []}, []),
        ({"source": "*[1].pdf"}, [1]),
        ({"date": 2024}, [0, 1]),
        ({"date": {"lte": "2024-03"}}, [0]),
        ({"date": {"gt": date(2024, 3, 31)}}, [1]),
        ({"date": {"gte": datetime(2024, 4, 1, 10)}}, []),
        ({"open": False}, [1]),
        ({"open": 1}, []),
        ({"code": 7}, [1]),
        ({"code": "007"}, [0]),
        ({"$or": [{"open": True}, {"$and": [{"team": "w*"}, {"year": {"ne": 900}}]}]}, [0, 2]),
    ],
)
def test_what_a_filter_admits(where, expected):
    assert admitted(where) == expected


@pytest.mark.parametrize("name", ["Annual\N{NO-BREAK SPACE}report.pdf", " draft.pdf"])
def test_a_document_is_found_by_its_own_source(name):
    assert admitted({"source": {"eq": name}}, {"a.pdf": {}, name: {}}) == [1]


@pytest.mark.parametrize(
    ("where", "message"),
    [
        ({"yaer": 1}, "no field named yaer. Did you mean year?"),
        ({"$or": [{"colour": "red"}]}, "no field named colour"),
        ({"year": {"$between": 1}}, r"operator \$between"),
        ({"year": {"gt": "soon"}}, "holds numbers"),
        ({"year": {"gt": [1, 2]}}, "one number or date"),
        ({"year": None}, "takes text"),
        ({"year": {}}, "needs a value"),
        ({"team": {"gt": 3}}, "team holds text"),
        ({"date": "31/03/2024"}, "takes a date such as"),
        ("year > 2000", "takes fields with their values"),
        ({"$and": []}, "a list of filters"),
        ({"team": [f"{number}*" for number in range(99)]}, "over 64"),
        (json.loads('{"$or": [' * 200 + "{}" + "]}" * 200), "over 64"),
    ],
)
def test_a_filter_is_refused_by_name(where, message):
    with pytest.raises(UserError, match=message):
        admitted(where)


@pytest.mark.parametrize(
    ("cell", "wanted"), [("1,234", 1234), ("2,5", 2.5), ("1.234,5", 1234.5), ("$7", 7), ("01/02/2024", "2024-02-01")]
)
def test_a_local_notation_is_never_guessed_at(cell, wanted):
    rows = {"a": {"value": "3"}, "b": {"value": cell}}
    assert admitted({"value": cell}, rows) == [1]
    for where in (wanted, {"gte": wanted}):
        with pytest.raises(UserError, match=re.escape(cell)):
            admitted({"value": where}, rows)


@pytest.mark.parametrize(
    "text",
    [
        CSV,
        "\ufeffMy documents\r\n\r\n" + CSV.replace(",", ";").replace("\n", "\r\n").replace("source", "File name"),
        CSV.replace("2024-03-31", "31/03/2024").replace("2024-04-01T09:30:00", "01/04/2024 09:30"),
        CSV.replace("2024-03-31", "3/31/2024").replace("2024-04-01T09:30:00", "4/1/2024 9:30 AM"),
        CSV.replace("2019", "2019.0")
        .replace("true", "TRUE")
        .replace("c.pdf,,", "./c.pdf,N/A,")
        .replace("sub/", "sub\\"),
    ],
)
def test_a_table_is_read_however_it_was_saved(tmp_path, text):
    (tmp_path / "table.csv").write_text(text, newline="")
    assert read_metadata(tmp_path / "table.csv") == ROWS


def test_every_format_gives_the_same_fields(tmp_path):
    records = [{"source": source} | dict.fromkeys(ROWS["a.pdf"]) | row for source, row in ROWS.items()]
    (tmp_path / "table.json").write_text(json.dumps(records))
    records = [row | {"date": row["date"] and datetime.fromisoformat(row["date"])} for row in records]
    pq.write_table(pa.Table.from_pylist(records), tmp_path / "table.parquet")
    for row in [list((book := Workbook()) and records[0]), *(list(row.values()) for row in records)]:
        book.active.append(row)
    book.active["D2"].number_format = "mm/dd/yy"
    book.save(tmp_path / "table.xlsx")
    assert [read_metadata(path) for path in tmp_path.iterdir()] == [ROWS] * 3


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("name,year\na.pdf,1\n", "a header with `source`"),
        ("source,year\n,1\n", "line 2 has no `source`"),
        ("source,year\na.pdf,1\na.pdf,2\n", "line 3 describes a.pdf a second time"),
        ("source,date\na.pdf,01/02/2024\n", "could be 2024-02-01 or 2024-01-02"),
        ("source,date\na.pdf,2024\nb.pdf,soon\n", "line 3 has the date 'soon'"),
    ],
)
def test_a_table_is_refused_with_its_cause(tmp_path, text, message):
    (tmp_path / "table.csv").write_text(text)
    with pytest.raises(UserError, match=message):
        read_metadata(tmp_path / "table.csv")


def test_values_from_python_lose_nothing():
    given = {
        "Version": "1.10",
        "date": 2020,
        "size": np.int64(3),
        "tags": ("a", "b"),
        "in csv": "['c', 'd']",
        "gap": float("nan"),
    }
    assert checked_metadata(given) == {
        "version": "1.10",
        "date": "2020",
        "size": 3,
        "tags": ["a", "b"],
        "in_csv": ["c", "d"],
    }

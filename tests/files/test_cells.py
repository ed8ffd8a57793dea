import bz2
import csv
import gzip
import io
import lzma
import zipfile
from datetime import datetime

import openpyxl
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cohortkg.errors import InputError
from cohortkg.files import compression, frame_cells, grid, read_cells

CLEAN = "id,ward,code\n007,Süd,345.10\n7,NA,\n9,None,0117\n"
ROWS = [["007", "Süd", "345.10"], ["7", "NA", ""], ["9", "None", "0117"]]


@pytest.fixture
def read(tmp_path):
    def read(content, name="t.csv", **options):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return read_cells(tmp_path / name, **options).frame

    return read


def workbook(**sheets):
    book, stream = openpyxl.Workbook(), io.BytesIO()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(stream)
    return stream.getvalue()


def zipped(*names):
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w") as archive:
        for name in names:
            archive.writestr(name, CLEAN)
    return stream.getvalue()


SAVED = {
    "clean": CLEAN,
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "byte-order mark": "\ufeff" + CLEAN,
    "windows lines": CLEAN.replace("\n", "\r\n"),
    "old mac lines": CLEAN.replace("\n", "\r"),
    "separate accents": CLEAN.replace("ü", "u\u0308"),
    "title": "Stroke unit; export\n\n" + CLEAN,
    "padded title": "Stroke unit,,\n,,\n" + CLEAN,
    "empty rows": CLEAN.replace("\n", "\n\n,,\n  \n"),
    "padded cells": CLEAN.replace(",", " \xa0,  "),
    "excel's hint": "sep=;\n" + CLEAN.replace(",", ";"),
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "trailing separator below the header": CLEAN.replace("\n", ",\n").replace("code,", "code"),
}


@pytest.mark.parametrize("text", SAVED.values(), ids=SAVED)
def test_cells_are_exact_however_the_file_was_saved(read, text):
    frame = read(text)
    assert list(frame) == ["id", "ward", "code"]
    assert frame.to_numpy().tolist() == ROWS


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("t.CSV.GZ", gzip.compress(CLEAN.encode())),
        ("t.csv.bz2", bz2.compress(CLEAN.encode())),
        ("t.csv.xz", lzma.compress(CLEAN.encode())),
        ("t.csv.zst", pa.compress(CLEAN.encode(), "zstd", asbytes=True)),
        ("t.zip", zipped("t.csv", "__MACOSX/._t.csv")),
        ("t.xlsx", workbook(note=[["Read me"]], data=[["Title"], [], ["id", "ward", "code"], *ROWS])),
        ("t.parquet", pd.DataFrame(ROWS, columns=["id", "ward", "code"], index=[5, 1, 2]).to_parquet()),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_other_formats(read, name, content):
    assert read(content, name).to_numpy().tolist() == ROWS


@pytest.mark.parametrize("encoding", ["cp1252", "cp850", "utf-16-le"])
def test_another_encoding_is_named_and_never_guessed(read, encoding):
    with pytest.raises(InputError, match=r"encoding utf-8.*cohort\.encoding=cp1252"):
        read(CLEAN.encode(encoding), prefix="cohort.")
    assert read(CLEAN.encode(encoding), encoding=encoding).to_numpy().tolist() == ROWS


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be", "utf-8"])
@pytest.mark.parametrize("named", ["utf-8", "cp1252", "utf-16"])
def test_a_byte_order_mark_names_the_encoding(read, encoding, named):
    assert read(f"\ufeff{CLEAN}".encode(encoding), encoding=named).to_numpy().tolist() == ROWS


def test_rows_are_numbered_as_a_spreadsheet_shows_them(read):
    frame = read('Notes\n\nid,note,by\n1,"two\nlines, ""quoted""",a\n\n2,' + "x" * 200_000 + ",b\n")
    assert list(frame.index) == [4, 6]
    assert csv.field_size_limit() < 200_000
    assert frame["note"].tolist() == ['two\nlines, "quoted"', "x" * 200_000]


def test_decimal_commas_do_not_pass_for_separators(read):
    assert read("1,5;2,5\n3,5;4,5\n", header=False).to_numpy().tolist() == [["1,5", "2,5"], ["3,5", "4,5"]]


@pytest.mark.parametrize("header", ["a,b", ",a,b"], ids=["R", "pandas"])
def test_an_unnamed_first_field_is_the_row_id(read, header):
    assert read(f"{header}\n1,x,\n2,x,y\n").to_dict("list") == {
        "row id": ["1", "2"],
        "a": ["x", "x"],
        "b": ["", "y"],
    }


def test_typed_cells_are_spelled_as_text_would_be(read):
    rows = [
        ["n", "flag", "at"],
        [1.0, True, datetime(2024, 3, 1)],
        ["#DIV/0!", None, datetime(2024, 3, 1, 8)],
    ]
    assert read(workbook(a=rows), "t.xlsx").to_numpy().tolist() == [
        ["1", "true", "2024-03-01 00:00:00"],
        ["#DIV/0!", "", "2024-03-01 08:00:00"],
    ]
    frame = pd.DataFrame({"id": [2**53 + 1, 1], "n": [12345678901.0, None], "mixed": [1.0, "<2"]})
    assert frame_cells(frame.set_index("id")).frame.to_numpy().tolist() == [
        ["9007199254740993", "12345678901", "1"],
        ["1", "", "<2"],
    ]


@pytest.mark.parametrize(
    ("content", "name", "message"),
    [
        ("", "t.csv", "is empty"),
        ("a,b,c\n1,2,3\n4,5\n6,7,8\n", "t.csv", "row 3 has 2 fields"),
        ("a,b,c\n1,2,3\n4,5,6,\n6,7,8\n", "t.csv", "row 3 has 4 fields"),
        ('a,b\n1,"open\n2,x\n', "t.csv", "row 2: a quoted cell"),
        ("a,b,a\nx,y,z\n", "t.csv", "several columns are named 'a'"),
        ("a,,c\nx,y,z\n", "t.csv", "column 2 has no name"),
        ("61,male,no\n47,male,yes\n", "t.csv", "look like values.*header=false"),
        (gzip.compress(CLEAN.encode())[:-12], "t.csv.gz", "cannot be read"),
        (zipped("a.csv", "b.csv"), "t.zip", "name one table"),
        (workbook(a=ROWS, b=ROWS), "t.xlsx", "several sheets: 'a', 'b'"),
        (CLEAN, "t.xlsx", "cannot be read as a workbook"),
        (CLEAN, "t.parquet", "cannot be read as Parquet"),
        (CLEAN, "t.sav", "Export the table"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "",
)
def test_a_damaged_or_ambiguous_file_is_refused(read, content, name, message):
    with pytest.raises(InputError, match=message) as refusal:
        read(content, name, header=None)
    assert name in str(refusal.value)


@pytest.mark.parametrize(
    ("module", "limit", "what"),
    [(grid, "MAX_ROWS", "rows"), (grid, "MAX_COLUMNS", "columns"), (compression, "MAX_BYTES", "bytes")],
)
def test_limits(read, monkeypatch, module, limit, what):
    monkeypatch.setattr(module, limit, 2)
    with pytest.raises(InputError, match=f"more than 2 {what}"):
        read(CLEAN)


@given(
    rows=st.lists(st.lists(st.text("ab0,;\t|\"'\n\\µ ", max_size=6), min_size=3, max_size=3), max_size=6),
    separator=st.sampled_from(",;\t|"),
)
def test_what_a_csv_writer_wrote_comes_back(tmp_path_factory, rows, separator):
    path = tmp_path_factory.getbasetemp() / "written.csv"
    with path.open("w", newline="", encoding="utf-8") as stream:
        csv.writer(stream, delimiter=separator).writerows([["x", "y", "z"], *rows])
    expected = [[cell.strip() for cell in row] for row in rows if "".join(row).strip()]
    assert read_cells(path).frame.to_numpy().tolist() == expected


def test_cells_merged_over_rows_do_not_pass_for_missing(tmp_path):
    book = openpyxl.load_workbook(io.BytesIO(workbook(a=[["Title"], ["id", "ward", "code"], *ROWS])))
    book.active.merge_cells("A1:C1")
    book.save(tmp_path / "t.xlsx")
    assert read_cells(tmp_path / "t.xlsx").frame.to_numpy().tolist() == ROWS
    book.active.merge_cells("B3:B4")
    book.save(tmp_path / "t.xlsx")
    with pytest.raises(InputError, match="rows 3 to 4: the cells of column 2 are merged"):
        read_cells(tmp_path / "t.xlsx")


def test_a_long_file_keeps_every_row_when_a_late_one_is_wider(read):
    frame = read("a,b\n" + "1,x\n" * 600 + "2,y,\n" * 900)
    assert frame["b"].value_counts().to_dict() == {"x": 600, "y": 900}

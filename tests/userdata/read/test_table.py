"""Parsing of files, numbers and timestamps, and errors that name the location and cause."""

import numpy as np
import pandas as pd
import pytest

from rulbench.errors import DataError
from rulbench.userdata.layout import Layout
from rulbench.userdata.read import files
from rulbench.userdata.read.files import read_table
from rulbench.userdata.read.time_parsing import parse_times


@pytest.fixture
def read_text(tmp_path):
    def read_text(text, **options):
        path = tmp_path / "fleet.csv"
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return read_table(path, Layout(**options))

    return read_text


@pytest.mark.parametrize(
    ("text", "rows"),
    [
        ("id,t,x\na,1,-0.5\na,2,1234.25\n", [2, 3]),
        ("\ufeffid;t;x\r\na;1;-0,5\r\na;2;1234,25", [2, 3]),
        ("id;t;x\ra;1;-0,5\ra;2;1.234,25\r;;\r", [2, 3]),
        ("id\tt\tx\na\t1\t\N{MINUS SIGN}0,5\na\t2\t1\N{NO-BREAK SPACE}234,25\n", [2, 3]),
        ('"id","t","x"\n"a",1,-5e-01\n"a",2,"1,234.25"\n', [2, 3]),
        ('id,t,x\na,1,"-0,5"\na,2,"1234,25"\n', [2, 3]),
        ("id , t , x,\na, 1, -0.5,\n\n  \na, 2, 1234.25,\n", [2, 5]),
        ("id|t|x\n|h|mm\na|1|-0.5\na|2|1234.25\n", [3, 4]),
        ("Pump test\n\nid,t,x\na,1,-0.5\na,2,1234.25\n", [4, 5]),
        ("sep=;\nid;t;x\na;1;-0.5\na;2;1234.25\n", [3, 4]),
        ("# id t x\n a  1 -0.5  \n a  2 1234.25  \n", [2, 3]),
        ("id t x\na 1 -0,5\na 2 1234,25\n", [2, 3]),
        ('"id" "t" "x"\n"1" "a" 1 -0.5\n"2" "a" 2 1234.25\n', [2, 3]),
    ],
)
def test_text_dialects_give_same_table(read_text, text, rows):
    table = read_text(text)
    assert list(table.columns[-3:]) == ["id", "t", "x"]
    assert list(table.cells.index) == rows
    assert list(table.parse_numbers("x")) == [-0.5, 1234.25]
    assert table.encode_labels("id")[1] == ["a"]


@pytest.mark.parametrize(
    "text", ["7 1 0.5  \n7 2 2.5  \n", "7;1;0,5\n7;2;2,5\n", "7 1 0,5\n7 2 2,5"]
)
def test_headerless_columns_are_named_by_position(read_text, text):
    table = read_text(text)
    assert list(table.cells.index) == [1, 2]
    assert list(table.parse_numbers(table.find_column("3"))) == [0.5, 2.5]
    with pytest.raises(DataError, match=r"by position.* Columns: 1, 2, 3"):
        table.find_column("unit")


def test_default_pandas_header_is_not_data(read_text):
    assert list(read_text("0,1,2,3\n1,1,5,6\n1,2,5,7\n").cells.index) == [2, 3]


def test_find_column_ignores_case_and_suggests_similar_name(read_text):
    table = read_text("Engine,Cycle\n1,1\n")
    assert table.find_column("ENGINE") == "Engine"
    with pytest.raises(DataError, match=r"'cycel' for --time \(did you mean 'Cycle'"):
        table.find_column("cycel", "--time")


def test_decimal_mark_comes_from_other_cells_or_option(read_text):
    assert list(read_text("x;y\n1.234;0,5\n987;1\n").parse_numbers("x")) == [1234, 987]
    assert list(read_text("x;y\n1,234;0,5\n987;1\n").parse_numbers("x")) == [1.234, 987]
    assert list(read_text("x,y\n1.234,1\n9.870,1\n").parse_numbers("x")) == [1.234, 9.87]
    text = "x;y\n987;1\n1,234;2\n"
    assert list(read_text(text, decimal=",").parse_numbers("x")) == [987, 1.234]
    assert list(read_text(text, decimal=".").parse_numbers("x")) == [987, 1234]
    with pytest.raises(DataError, match=r"row 3: column 'x' contains '1,234'.*--decimal"):
        read_text(text).parse_numbers("x")


def test_missing_value_strings_parse_as_nan(read_text):
    values = read_text("t,x\n1,2.5\n2,\n3,NA\n4,n/a\n5,NaN\n6,-\n").parse_numbers("x")
    np.testing.assert_array_equal(values, [2.5, *[np.nan] * 5])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("t,x\n1,2.5\n\n2,high\n", r"fleet.csv, row 4: column 'x' contains 'high'"),
        ("t,x\n1,2.5\n2,inf\n", "row 3: column 'x' contains 'inf'"),
        ("t,x\n1,2\n2,3\n3,4,5\n", "row 4: found 3 cells where other rows have 2"),
        ("t,x\n1,2,5\n1,3,5\n", "the header has 2 names but the rows have 3 cells"),
        ('t,x\n1,2\n2,"3\n3,4\n', "row 3: a quote is never closed"),
        ("t,x,x\n1,2,3\n", "two columns are named 'x'"),
        ("t,x\n", "no rows of data"),
        ("", "no rows of data"),
        ("t,x\n1,2\n2,é\n".encode("cp1252"), "row 3: the file is not UTF-8.*--encoding"),
    ],
)
def test_malformed_text_is_rejected(read_text, text, message):
    with pytest.raises(DataError, match=message):
        read_text(text).parse_numbers("x")


def test_encoding_option_reads_utf16(read_text):
    assert list(read_text("t\t°C\n1\t2\n".encode("utf-16"), encoding="utf-16").columns) == [
        "t",
        "°C",
    ]


@pytest.mark.parametrize("name", ["missing.csv", "bad.xlsx", "bad.parquet"])
def test_unreadable_file_error_names_file(tmp_path, name):
    if name.startswith("bad"):
        (tmp_path / name).write_text("t,x\n1,2\n")
    with pytest.raises(DataError, match=name):
        read_table(tmp_path / name)


def test_byte_and_cell_limits_are_enforced(read_text, monkeypatch):
    monkeypatch.setattr(files, "MAX_BYTES", 7)
    monkeypatch.setattr(files, "MAX_CELLS", 3)
    with pytest.raises(DataError, match="size limit"):
        read_text("t,x\n1,2\n")
    with pytest.raises(DataError, match="4 cells, over the size limit"):
        read_table(pd.DataFrame(np.ones((2, 2))))


@pytest.mark.filterwarnings("error")
def test_workbook_handles_notes_sheet_offset_and_numeric_text(tmp_path):
    import openpyxl

    workbook = openpyxl.Workbook()
    workbook.active.append(["Read me first"])
    sheet = workbook.create_sheet("Data")
    for row in [], [None, "t", "x"], [None, 1, 1.234], [None, 2, "2,5"], [None, 3, None]:
        sheet.append(row)
    workbook.save(path := tmp_path / "fleet.xlsx")
    table = read_table(path)
    assert list(table.cells.index) == [3, 4, 5]
    np.testing.assert_array_equal(table.parse_numbers("x"), [1.234, 2.5, np.nan])
    workbook.copy_worksheet(sheet)
    workbook.save(path)
    with pytest.raises(DataError, match="--sheet, from: Data, Data Copy"):
        read_table(path)
    assert len(read_table(path, Layout(sheet="data"))) == 3


def test_directory_error_names_file(tmp_path):
    (tmp_path / "a.csv").write_text("t,x\n1,2\n")
    (tmp_path / "b.csv").write_text("X;T\n2;1\noops;2\n")
    with pytest.raises(DataError, match=r"b\.csv, row 3: column 'x' contains 'oops'"):
        read_table(tmp_path).parse_numbers("x")
    (tmp_path / "c.csv").write_text("t\tz\n1\t2\n")
    with pytest.raises(DataError, match=r"c\.csv has the columns t, z, .* move it out"):
        read_table(tmp_path)


@pytest.mark.parametrize(
    ("first", "second", "hours"),
    [
        ("2024-01-31", "2024-02-01 06:00:00", 30),
        ("2024-03-31T01:00+01:00", "2024-03-31T03:00+02:00", 1),
        ("01/02/2024", "13/02/2024", 12 * 24),
        ("1/2/2024 11:00 AM", "1/13/2024 1:00 PM", 11 * 24 + 2),
        ("01.02.2024 10:00", "02.02.2024 10:30", 24.5),
        ("2024/01/02", "2024/01/03", 24),
        ("31 Jan 2024", "1 Feb 2024", 24),
        ("20240131", "20240201", 24),
        ("0:30:00", "26:00:00", 25.5),
    ],
)
def test_timestamp_formats_parse_to_hours(read_text, first, second, hours):
    times, _ = parse_times(read_text(f"t,x\n{first},1\n{second},2\n"), "t", None)
    assert np.diff(times) == [hours]


def test_ambiguous_day_and_month_require_date_format(read_text):
    table = read_text("t,x\n01/01/2024,1\n01/02/2024,2\n")
    with pytest.raises(DataError, match=r"row 3.*'01/02/2024'.*--date-format '%d/%m/%Y'"):
        parse_times(table, "t", None)
    assert np.diff(parse_times(table, "t", "%d/%m/%Y")[0]) == [31 * 24]
    assert np.diff(parse_times(table, "t", "%m/%d/%Y")[0]) == [24]

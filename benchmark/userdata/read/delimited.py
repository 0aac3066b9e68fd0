"""Parsing of text delimited by commas, semicolons, tabs, vertical bars or whitespace."""

import csv
import io
from collections import Counter
from itertools import chain
from pathlib import Path
from statistics import mode
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv

from rulbench.errors import ConfigurationError, DataError
from rulbench.userdata.layout import Layout
from rulbench.userdata.read.header import MAX_SCANNED_ROWS, detect_header
from rulbench.userdata.read.value_parsing import ANY_NUMBER

MAX_SCANNED_CHARACTERS = 4_000_000


def read_delimited(
    path: Path, content: bytes, layout: Layout
) -> tuple[pd.DataFrame, list[str] | None]:
    """Read the data rows as text, indexed by row number, and the header if there is one."""
    text = _decode_text(path, content, layout.encoding)
    lines = text[:MAX_SCANNED_CHARACTERS].split("\n")[:MAX_SCANNED_ROWS]
    delimiter = max("\t;|, ", key=lambda mark: _score_rows(_split_lines(lines, mark), layout))
    rows = _split_lines(lines, delimiter)
    header = detect_header(rows, layout)
    if not (data_rows := [row for row in rows[header.data_start :] if "".join(row).strip()]):
        return pd.DataFrame(), header.names
    width = mode(map(len, data_rows))
    if delimiter == " ":
        text = "\n".join(" ".join(line.split()) for line in text.split("\n"))
    content = text.encode()
    del text  # Reduces peak memory.
    cells = _parse_rows(path, content, delimiter, width, header.data_start)
    if header.names is None:
        return cells, None
    return cells, _align_header(path, header.names, [r for r in data_rows if len(r) == width])


def _decode_text(path: Path, content: bytes, encoding: str | None) -> str:
    try:
        return io.TextIOWrapper(io.BytesIO(content), encoding or "utf-8-sig").read()
    except LookupError:
        raise ConfigurationError(f"--encoding {encoding} is not a known text encoding") from None
    except UnicodeError as error:
        location = str(path)
        if isinstance(error, UnicodeDecodeError):
            location += f", row {len(error.object[: error.start + 1].splitlines())}"
        raise DataError(
            f"{location}: the file is not {encoding or 'UTF-8'} text. Save it as CSV in UTF-8, "
            "pass its encoding, such as --encoding cp1252 or utf-16, or load it as a DataFrame"
        ) from None


def _split_lines(lines: list[str], delimiter: str) -> list[list[str]]:
    """Split the first lines into cells, removing the "# " that NumPy writes before a header."""
    lines = [line.removeprefix("# ").strip(" ") + "\n" for line in lines]
    return list(csv.reader(lines, delimiter=delimiter, skipinitialspace=delimiter == " "))


def _score_rows(rows: list[list[str]], layout: Layout) -> tuple[int, ...]:
    """Score a delimiter by the column names, the rows of equal width and the numbers it gives."""
    rows = [[cell.strip().casefold() for cell in row] for row in rows if len(row) > 1]
    names = {str(name).casefold() for name in (layout.unit, layout.time) if not str(name).isdigit()}
    digit_count = sum(len(cell) for row in rows for cell in row if ANY_NUMBER.fullmatch(cell))
    row_count = max(Counter(map(len, rows)).values(), default=0)
    return len(names.intersection(chain(*rows))), row_count, digit_count


def _parse_rows(path: Path, content: bytes, delimiter: str, width: int, start: int) -> pd.DataFrame:
    """Parse the rows from index `start`. Unless blank, each must have `width` cells."""
    ragged_rows: list[Any] = []

    def handle_ragged_row(row: Any) -> str:
        ragged_rows.append(row)
        return "skip" if row.number <= start or not row.text.strip(delimiter + " \t") else "error"

    names = [str(index) for index in range(width)]
    try:
        arrow_table = pyarrow.csv.read_csv(
            pa.BufferReader(content),
            pyarrow.csv.ReadOptions(use_threads=False, block_size=1 << 22, column_names=names),
            pyarrow.csv.ParseOptions(
                delimiter=delimiter,
                newlines_in_values=True,
                ignore_empty_lines=False,
                invalid_row_handler=handle_ragged_row,
            ),
            pyarrow.csv.ConvertOptions(
                column_types=dict.fromkeys(names, pa.large_string()),
                null_values=["", "NA"],
                strings_can_be_null=True,
                check_utf8=False,
            ),
        )
    except pa.ArrowInvalid as error:
        if not ragged_rows or "Expected" not in str(error):
            raise DataError(f"{path}: cannot split rows. Check for an unclosed quote") from error
        row = ragged_rows[-1]
        raise DataError(
            f"{path}, row {row.number}: found {row.actual_columns} cells where other rows have "
            f"{width}: {row.text[:60]!r}"
        ) from None
    cells: pd.DataFrame = arrow_table.to_pandas(types_mapper=lambda _: pd.StringDtype("pyarrow"))
    row_numbers = np.arange(1, len(cells) + len(ragged_rows) + 1)
    cells.index = pd.Index(np.delete(row_numbers, [row.number - 1 for row in ragged_rows]))
    if str(cells.iloc[-1, -1]).endswith("\n"):
        raise DataError(f"{path}, row {cells.index[-1]}: a quote is never closed")
    return cells.iloc[cells.index.searchsorted(start + 1) :]


def _align_header(path: Path, names: list[str], rows: list[list[str]]) -> list[str]:
    """Pad or trim the header to one name per column. R writes none above its row numbers."""
    width = len(rows[0])
    if not any(names[width:]) and not any("".join(row[len(names) :]).strip() for row in rows):
        return (names + [""] * width)[:width]
    if len(names) == width - 1 and len({row[0] for row in rows if row[0].isdigit()}) == len(rows):
        return ["", *names]
    raise DataError(
        f"{path}: the header has {len(names)} names but the rows have {width} cells. "
        "Quote the names and values that contain the delimiter"
    )

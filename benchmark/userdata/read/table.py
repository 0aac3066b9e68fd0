"""Access to a table's columns as numbers or labels, with errors that name the file and row."""

import difflib
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from rulbench.core import Bools, Floats, Ints
from rulbench.errors import DataError
from rulbench.userdata.read import value_parsing
from rulbench.userdata.read.value_parsing import normalize_cell, parse_category, parse_label

type EncodedColumn = tuple[Ints, list[str]]
"""Each row's code, which is -1 where missing, and the distinct labels that the codes index."""

FILE_COLUMN = "file name"
"""The column that is added to a table read from a directory."""
MAX_FOOTER_ROWS = 30


def format_names(names: Iterable[str], max_count: int = 40) -> str:
    """Join the first `max_count` names with commas, and count the remainder."""
    names = list(names)
    text = ", ".join(names[:max_count]) or "none"
    return f"{text} and {len(names) - max_count:,} more" if len(names) > max_count else text


def format_count(count: float, plural: str) -> str:
    """Format a number with a noun that agrees with it, as in "1 cycle" and "180 days"."""
    return f"{count:g} {plural.removesuffix('s') if count == 1 else plural}"


@dataclass(frozen=True, eq=False)
class Table:
    """A user's table. The cells of a text file are parsed on demand, one column at a time."""

    cells: pd.DataFrame
    """Indexed by row number, or by file and row number for a directory."""
    source: str
    decimal_mark: str | None
    """The value of `--decimal`."""
    detected_marks: set[str]
    """The decimal marks that a sample of the cells implies."""
    as_of: float = np.inf
    """The time after which rows were removed."""
    ongoing_ids: frozenset[str] = frozenset()
    """The units that had such rows."""

    @classmethod
    def from_cells(cls, cells: pd.DataFrame, source: str, decimal_mark: str | None) -> Table:
        sample = cells.iloc[:: max(1, len(cells) // 500)].select_dtypes(["string", "category"])
        text = pd.Series(sample.to_numpy(object).ravel()).dropna().astype("string[pyarrow]")
        return cls(
            cells, source, decimal_mark, value_parsing.detect_decimal_marks(text.str.strip())
        )

    def __len__(self) -> int:
        return len(self.cells)

    @property
    def columns(self) -> list[str]:
        return list(self.cells.columns)

    def select_rows(self, indices: Ints) -> Table:
        return replace(self, cells=self.cells.iloc[indices])

    def locate_row(self, index: int | np.integer) -> tuple[str, int]:
        """Get the file that a row came from, and its row number in that file."""
        key = self.cells.index[int(index)]
        return key if isinstance(key, tuple) else (self.source, key)

    def build_row_error(self, index: int | np.integer, message: str) -> DataError:
        source, row_number = self.locate_row(index)
        tail = np.asarray(self.cells.index.get_level_values(-1)[-MAX_FOOTER_ROWS:])
        footer = tail[1:][np.cumsum(np.diff(tail) > 1) > 0]
        if row_number in footer and self.cells.index.is_monotonic_increasing:
            message += f". If rows {footer[0]} to {footer[-1]} are a summary block, delete them"
        return DataError(f"{source}, row {row_number}: {message}")

    def build_column_error(self, message: str) -> DataError:
        return DataError(f"{self.source}: {message}. Columns: {format_names(self.columns)}")

    def reject_cells(self, column: str, invalid: Bools, reason: str) -> None:
        """Raise an error that quotes the first invalid cell of `column`, if there is one."""
        if invalid.any():
            cell = self.cells[column].iloc[invalid.argmax()]
            content = "is empty" if pd.isna(cell) else f"contains {str(cell)[:60]!r}"
            raise self.build_row_error(invalid.argmax(), f"column {column!r} {content}, {reason}")

    def match_column(self, name: str | None) -> str | None:
        """Get the column called `name`, or the only case-insensitive match, or None."""
        name = normalize_cell(name or "")
        if name in self.columns:
            return name
        matches = [column for column in self.columns if column.casefold() == name.casefold()]
        return matches[0] if len(matches) == 1 else None

    def find_column(self, name: str | None, option: str = "") -> str:
        """Get the column that matches `name`, or raise an error that names `option`."""
        if column := self.match_column(name):
            return column
        message = (f"no column {name!r}" if name else "no column") + (option and f" for {option}")
        columns = {column.casefold(): column for column in self.columns}
        if all(column.isdigit() or column == FILE_COLUMN for column in columns):
            message += ". The table has no header, so columns are named by position"
        elif similar := difflib.get_close_matches(normalize_cell(name).casefold(), columns, n=1):
            message += f" (did you mean {columns[similar[0]]!r}?)"
        raise self.build_column_error(message)

    def encode_labels(self, column: str) -> EncodedColumn:
        """Factorize a column by label."""
        codes, cells = pd.factorize(self.cells[column])
        return _merge_codes(codes, map(parse_label, cells.tolist()))

    def encode_categories(self, column: str, missing: Sequence[object] = ()) -> EncodedColumn:
        """Factorize a column case-insensitively. Values in `missing` get the code -1."""
        codes, labels = self.encode_labels(column)
        excluded = set(map(parse_category, missing))
        categories = map(parse_category, labels)
        return _merge_codes(codes, (None if name in excluded else name for name in categories))

    def parse_numbers(self, column: str) -> Floats:
        """Parse a column as numbers, with NaN where missing. Reject text and infinity."""
        values, is_text = self.parse_mixed(column)
        self.reject_cells(column, is_text, "which is not a number")
        return values

    def parse_readings(self, column: str, missing: Sequence[object]) -> tuple[Floats, Bools]:
        """Parse a column like `parse_mixed`, with the values in `missing` as NaN."""
        values, is_text = self.parse_mixed(column)
        if missing and is_text.any():
            is_text = is_text & (self.encode_categories(column, missing)[0] >= 0)
        numbers = filter(value_parsing.ANY_NUMBER.fullmatch, map(parse_category, missing))
        sentinels = pd.to_numeric([number.replace(",", ".") for number in numbers], "coerce")
        return np.where(np.isin(values, sentinels), np.nan, values), is_text

    def reject_text(self, column: str, rows: Ints) -> None:
        """Reject the text in `rows`. Suggest --missing, except for malformed numbers: (0.5)."""
        if len(rows):
            cells = map(normalize_cell, self.cells[column].iloc[np.sort(rows)].unique()[:8])
            words = [cell[:30] for cell in cells if not re.search(r"\d[.,]\d|^\(?\d+[-)]$", cell)]
            reason = "which is not a number. Correct or clear the cell, or --drop the column"
            if options := " ".join(f'--missing "{word}"' for word in words):
                reason += f". If the value denotes a missing reading, pass {options}"
            self.reject_cells(column, np.bincount(rows) > 0, reason)

    def parse_mixed(self, column: str) -> tuple[Floats, Bools]:
        """Parse a column into numbers, with NaN elsewhere, and a mask of the non-numeric text."""
        cells, values = self.cells[column], None
        marks = {self.decimal_mark} if self.decimal_mark else self.detected_marks
        if cells.dtype.kind in "biuf":
            values = cells.to_numpy(np.float64, na_value=np.nan)
        elif len(marks) == 1:
            values = value_parsing.parse_plain_numbers(cells.astype("string[pyarrow]"), min(marks))
        if values is None:
            return self._parse_formatted(column)
        return np.where(np.isinf(values), np.nan, values), np.isinf(values)

    def _parse_formatted(self, column: str) -> tuple[Floats, Bools]:
        """Parse each distinct cell with both decimal marks, and resolve the ambiguous ones."""
        codes, distinct = pd.factorize(self.cells[column].astype("string[pyarrow]").fillna(""))
        text = pd.Series(distinct).str.replace("\N{MINUS SIGN}", "-").str.strip().str.strip('"')
        if text.str.contains("[^ -~]").any():
            text = text.str.normalize("NFKC")
        point, comma = (value_parsing.parse_formatted_numbers(text, mark) for mark in ".,")
        values = np.where(np.isnan(point), comma, point)
        if (ambiguous := np.abs(point - comma) > 0).any():
            mark = self.decimal_mark or self._infer_decimal_mark(text, np.isfinite(point))
            if mark is None:
                reason = "whose decimal mark is ambiguous. Pass --decimal . or --decimal ,"
                self.reject_cells(column, ambiguous[codes], reason)
            if mark == ",":
                values[ambiguous] = comma[ambiguous]
        is_missing = text.str.lower().isin(value_parsing.MISSING_NUMBERS).to_numpy(bool)
        return values[codes], (np.isnan(values) & ~is_missing)[codes]

    def _infer_decimal_mark(self, text: pd.Series[str], is_number: Bools) -> str | None:
        """Infer the mark from the column, else from the table, else from a point in all numbers."""
        marks = value_parsing.detect_decimal_marks(text) or self.detected_marks
        if not marks and text[is_number].str.fullmatch(r"[^,]*\.[^,]*").all():
            return "."
        return min(marks) if len(marks) == 1 else None


def _merge_codes(codes: Ints, labels: Iterable[str | None]) -> EncodedColumn:
    """Merge the codes that have equal labels. A label of None gets the code -1."""
    merged, distinct = pd.factorize(np.array([*labels, None], dtype=object))
    return merged[codes], distinct.tolist()

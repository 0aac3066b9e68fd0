"""Parsing of time columns. Numbers are unchanged, and timestamps and durations become hours."""

import re
import warnings
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd
from pandas.tseries.api import guess_datetime_format

from rulbench.core import Floats
from rulbench.errors import ConfigurationError
from rulbench.userdata.layout import Layout
from rulbench.userdata.read.table import Table
from rulbench.userdata.read.value_parsing import ANY_NUMBER, MISSING_NUMBERS

type TimeKind = Literal["numbers", "timestamps", "durations"]

COMPACT_DATE_FORMATS = {8: "%Y%m%d", 12: "%Y%m%d%H%M", 14: "%Y%m%d%H%M%S"}
"""The formats of dates without separators, by digit count."""
TIME_UNIT_PATTERNS = {
    "cycles": "cycles?",
    "hours": "hours?|hrs?|h",
    "days": "days?",
    "minutes": "minutes?|mins?",
    "seconds": "seconds?|secs?|s",
}
MIN_SERIAL_DATE, MAX_SERIAL_DATE = 20_000, 80_000
"""Spreadsheet serial dates from 1954 to 2119."""
EPOCH = pd.Timestamp("2020-01-01", tz="UTC")
"""Hour 0. A recent date preserves floating-point precision."""
EPOCH_SERIAL_DATE = 43831
"""`EPOCH` as a spreadsheet serial date."""


@dataclass(frozen=True)
class Clock:
    """The kind and the spelling of the times in a table's time column."""

    kind: TimeKind
    date_format: str | None

    def parse_column(self, table: Table, column: str) -> Floats:
        """Parse another column of times of this kind, with NaN where it is blank."""
        time, kind = parse_times(table, column, self.date_format)
        if self.kind == "timestamps" and kind == "numbers" and is_serial_date(time, column):
            return convert_serial_dates(time)
        reason = f"but the readings' times are {self.kind}. Give both in the same format"
        table.reject_cells(column, np.isfinite(time) & (kind != self.kind), reason)
        return time


def parse_time_column(table: Table, layout: Layout) -> tuple[Floats, Clock]:
    """Parse `--time`. On a calendar, 45292 and 45292.25 are spreadsheet serial dates."""
    column = table.find_column(layout.time, "--time")
    time, kind = parse_times(table, column, layout.date_format)
    is_date = layout.time_is == "date" or re.search("dat|day|time|stamp", column.lower())
    if kind == "numbers" and layout.uses_calendar and is_date and is_serial_date(time, column):
        time, kind = convert_serial_dates(time), "timestamps"
    return time, Clock(kind, layout.date_format)


def detect_time_unit(column: str) -> str | None:
    """Detect a time unit in a column's name."""
    words = re.findall("[a-z]+", column.lower())
    for time_unit, pattern in TIME_UNIT_PATTERNS.items():
        if any(re.fullmatch(pattern, word) for word in words):
            return time_unit
    return None


def is_serial_date(time: Floats, column: str) -> bool:
    out_of_range = (time < MIN_SERIAL_DATE) | (time > MAX_SERIAL_DATE)
    return detect_time_unit(column) in (None, "days") and not out_of_range.any()


def parse_times(table: Table, column: str, date_format: str | None) -> tuple[Floats, TimeKind]:
    """Parse each row's time, with NaN where it is blank, and detect the kind of time."""
    cells = table.cells[column]
    if cells.dtype.kind == "M":
        return _convert_to_hours(pd.to_datetime(cells, utc=True) - EPOCH), "timestamps"
    if cells.dtype.kind == "m":
        return _convert_to_hours(cells), "durations"
    filled = np.flatnonzero(cells.notna())
    values, is_text = table.select_rows(filled[:: max(1, len(filled) // 500)]).parse_mixed(column)
    if np.isfinite(values).sum() >= is_text.sum():
        date_format = _detect_compact_format(values, date_format)
        if not date_format:
            return table.parse_numbers(column), "numbers"
    return _parse_time_text(table, column, date_format)


def is_date_column(table: Table, column: str) -> bool:
    """Check whether a column's first value is a date. A number must be under the word "date"."""
    cells = table.cells[column].array
    cell = str(cells[cells.isna().argmin() if pd.isna(cells[0]) else 0]).strip()
    is_named_date = re.search(r"(?<![a-z])dat(e|um)(?![a-z])", column.lower())
    if ANY_NUMBER.fullmatch(cell):
        return bool(is_named_date and re.fullmatch(r"([2-7]\d{4}|(19|20)\d{6})([.,]\d*)?", cell))
    return bool(is_named_date) or "%d" in _infer_date_format(cell)


def _infer_date_format(example: str) -> str:
    with warnings.catch_warnings(action="ignore"):
        return guess_datetime_format(example) or "ISO8601"


def convert_serial_dates(days: Floats) -> Floats:
    """Convert spreadsheet serial dates to hours, rounded to the second."""
    return np.round((days - EPOCH_SERIAL_DATE) * 86400) / 3600


def convert_to_dates(hours: Floats) -> pd.DatetimeIndex:
    """Convert hours back to timestamps, in UTC if they had an offset. Beyond 200 years: NaT."""
    seconds = np.round(np.where(np.abs(hours) < 200 * 8766, hours, np.nan) * 3600)
    return EPOCH.tz_localize(None) + pd.to_timedelta(seconds, unit="s")


def _parse_time_text(table: Table, column: str, date_format: str | None) -> tuple[Floats, TimeKind]:
    cells = table.cells[column]
    if cells.dtype.kind in "iuf":
        codes, labels = table.encode_labels(column)
        cells = pd.Series([*labels, None]).iloc[codes]
    codes, distinct = pd.factorize(cells.astype("string[pyarrow]").fillna(""))
    text = pd.Series(distinct).str.strip()
    text = text.mask(text.str.lower().isin((*MISSING_NUMBERS, "nat")))
    if not date_format and text.str.fullmatch(r"(\d+ days?,? )?\d+:\d\d:\d\d(\.\d+)?").all():
        return _convert_to_hours(pd.to_timedelta(text, errors="coerce"))[codes], "durations"
    formats = _list_date_formats(text.dropna().iloc[0], date_format)
    candidates = [_parse_timestamps(text, candidate)[codes] for candidate in formats]
    best = min(candidates, key=lambda hours: np.isnan(hours).sum())
    reason = "which is not a number or a known date. Pass --date-format, such as '%d/%m/%Y %H:%M'"
    table.reject_cells(column, np.isnan(best) & text.notna().to_numpy()[codes], reason)
    if len(candidates) == 2 and np.array_equal(*np.isnan(np.array(candidates))):
        options = " or ".join(f"--date-format '{candidate}'" for candidate in formats)
        reason = f"which may be day-first or month-first. Pass {options}"
        table.reject_cells(column, np.abs(candidates[0] - candidates[1]) > 0, reason)
    return best, "timestamps"


def _convert_to_hours(durations: pd.Series[pd.Timedelta]) -> Floats:
    return np.asarray(durations.dt.total_seconds(), dtype=np.float64) / 3600


def _parse_timestamps(text: pd.Series[str], date_format: str) -> Floats:
    try:
        timestamps = pd.to_datetime(text, format=date_format, errors="coerce", utc=True)
        return _convert_to_hours(timestamps - EPOCH)
    except ValueError as error:
        raise ConfigurationError(f"--date-format {date_format!r} is invalid: {error}") from None


def _detect_compact_format(values: Floats, user_format: str | None) -> str | None:
    """Detect the format of numbers such as 20240131, if all of them are dates."""
    if user_format and re.fullmatch(r"(%\w\.?)+", user_format):
        return user_format
    text = pd.Series([f"{value:.15g}" for value in values[np.isfinite(values)]], dtype=str)
    for digit_count, date_format in COMPACT_DATE_FORMATS.items():
        matches = len(text) and text.str.fullmatch(rf"(19|20)\d{{{digit_count - 2}}}").all()
        if matches and np.isfinite(_parse_timestamps(text, date_format)).all():
            return date_format
    return None


def _list_date_formats(example: str, user_format: str | None) -> list[str]:
    """List the possible formats of the date `example`: two if day and month could be swapped."""
    is_iso = example[:4].isdigit() and example[4:5] == "-"
    if user_format and (user_format.startswith("%Y") or not is_iso):
        return [user_format]
    if is_iso:  # Any `user_format` is then meant for another column or table.
        return ["ISO8601"]
    guessed = _infer_date_format(example)
    if guessed.startswith("%Y") or "%m" not in guessed or "%d" not in guessed:
        return [guessed]
    swapped = guessed.replace("%d", "%_").replace("%m", "%d").replace("%_", "%m")
    day_first, month_first = sorted((guessed, swapped))
    return [day_first] if day_first.startswith("%d.") else [day_first, month_first]

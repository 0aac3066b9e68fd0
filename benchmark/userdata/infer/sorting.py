"""Sorting of a table's rows by unit and time, and rejection of invalid units and times."""

import re
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pandas as pd

from rulbench.core import Floats, Ints
from rulbench.errors import DataError
from rulbench.userdata.infer.event_indicator import RUNNING, parse_states
from rulbench.userdata.infer.readings import Readings
from rulbench.userdata.infer.time_axis import TimeAxis, compute_median_interval, infer_time_axis
from rulbench.userdata.infer.unit_rows import UnitRows
from rulbench.userdata.layout import Layout
from rulbench.userdata.read import time_parsing
from rulbench.userdata.read.table import Table
from rulbench.userdata.read.time_parsing import Clock, is_date_column, parse_times

TOTALS_LABEL = re.compile(r"(grand |sub)?totals?:?|sum|mean|average", re.IGNORECASE)
MAX_GAP_RATIO = 5
"""A gap longer than this multiple of the longest history indicates an invalid time."""


def sort_readings(table: Table, layout: Layout, axis: TimeAxis | None = None) -> Readings:
    """Sort a table by a resolved `layout`. A second table takes the `axis` of the first."""
    unit, ids = _encode_units(table, layout.unit or "")
    if not layout.time:
        time, clock = _convert_rul_to_time(table, layout.rul, unit, axis), Clock("numbers", None)
    elif axis:
        time, clock = axis.parse_column(table, layout.time), axis
    else:
        time, clock = time_parsing.parse_time_column(table, layout)
    table.reject_cells(layout.time or "", np.isnan(time), "but every row needs a time")
    start = clock.parse_column(table, layout.start) if layout.start else time
    table.reject_cells(layout.start or "", ~(start <= time), "but a row must start by its --time")
    offsets = accumulate_restarts(table, layout, clock, unit, time, start)
    time, start = time + offsets, start + offsets
    order = np.lexsort((time, unit))
    rows, start = UnitRows(unit[order], np.minimum(time[order], table.as_of)), start[order]
    _reject_duplicate_times(table, layout, rows, order, clock.kind)
    axis = axis or infer_time_axis(table.source, rows, start[rows.first_row], clock, layout)
    duration, origin = np.maximum(rows.time - start, 0), np.zeros(len(ids))
    readings = Readings(
        rows.unit, rows.time, table, order, ids, origin, axis, layout.missing, duration
    )
    if layout.start:
        overlaps = (np.diff(rows.unit, prepend=-1) == 0) & (start < np.roll(rows.time, 1) - 1e-9)
        readings.reject_cells(layout.start, overlaps, "which is before the previous row's stop")
    elif layout.time:
        _reject_outlying_times(readings, layout.time)
        _reject_meter_resets(readings, layout.time, layout.drop)
    return replace(readings, origin=readings.implied_origin) if axis.assumes_new else readings


def _encode_units(table: Table, column: str) -> tuple[Ints, list[str]]:
    """Compute each row's unit index, and the ids in natural sort order."""
    codes, names = table.encode_labels(column)
    table.reject_cells(column, codes < 0, "but every row needs a unit")
    spellings: dict[str, str] = {}
    for code, (name, row_count) in enumerate(zip(names, np.bincount(codes), strict=True)):
        if row_count == 1 and TOTALS_LABEL.fullmatch(name):
            table.reject_cells(column, codes == code, "so this is a row of totals. Delete it")
        if (other := spellings.setdefault(name.casefold(), name)) != name:
            reason = f"which differs from {other!r} only in case. Use one spelling, or distinct ids"
            table.reject_cells(column, codes == code, reason)
    ids = sorted(names, key=lambda name: (re.sub(r"\d+", lambda n: n[0].zfill(20), name), name))
    return pd.Index(ids).get_indexer(pd.Index(names))[codes], ids


def _convert_rul_to_time(
    table: Table, rul: str | None, unit: Ints, axis: TimeAxis | None
) -> Floats:
    """Use negative RUL as time. Rows of units with no RUL are one interval apart, in file order."""
    time = -table.parse_numbers(rul) if rul else np.full(len(table), np.nan)
    has_rul = (np.bincount(unit, np.isfinite(time)) > 0)[unit]
    if rul:
        table.reject_cells(rul, has_rul & np.isnan(time), "but RUL orders the rows. Pass --time")
    if has_rul.all():
        return time
    groups = pd.Series(time).groupby(unit)
    interval = axis.interval if axis else compute_median_interval(groups.diff().abs().to_numpy())
    return np.where(has_rul, time, interval * groups.cumcount().to_numpy())


def accumulate_restarts(
    table: Table, layout: Layout, clock: Clock, unit: Ints, time: Floats, start: Floats
) -> Floats:
    """Compute the offsets that make times cumulative, if each restart follows a flagged row."""
    if not (layout.time and layout.event) or clock.kind == "timestamps":
        return np.zeros(len(time))
    order = np.argsort(unit, kind="stable")
    current, previous = (start if layout.start else time)[order], np.roll(time[order], 1)
    same_unit, offsets = np.diff(unit[order], prepend=-2) == 0, np.zeros(len(time))
    if (restarts := same_unit & (current < previous)).any():
        stopped = parse_states(table, table.find_column(layout.event), layout)[order] > RUNNING
        if np.all((np.roll(stopped, 1) & (current == 0 if layout.start else ~stopped))[restarts]):
            gap = 0 if layout.start else compute_median_interval((current - previous)[same_unit])
            jumps = restarts * (previous + np.where(current > 0, 0, gap))
            offsets[order] = pd.Series(jumps).groupby(unit[order]).cumsum()
    return offsets


def _reject_duplicate_times(
    table: Table, layout: Layout, rows: UnitRows, order: Ints, kind: str
) -> None:
    duplicates = np.flatnonzero((np.diff(rows.unit) == 0) & (np.diff(rows.time) == 0))
    if not len(duplicates):
        return
    earlier, later = order[duplicates], order[duplicates + 1]
    column = layout.time or layout.rul or ""
    remedy = "Correct or delete one of the rows"
    if not layout.time:
        remedy = "A capped or rounded RUL cannot replace --time"
    elif len(later) >= 0.2 * len(table):
        remedy = (
            f"With one row per sensor, pass --tag and --value. If {column!r} restarts after a "
            "repair, flag each failure's row with --event, or give each lifetime its own id. If "
            "there are many rows per time, aggregate them, or pass a finer --time"
        )
    elif kind == "timestamps":
        remedy += ". If daylight saving time repeats this hour, export the times in UTC"
    cells = table.cells.iloc[later[0]]
    raise table.build_row_error(
        later[0],
        f"duplicate time: unit {cells[layout.unit or '']} already has {column} = {cells[column]} "
        f"in row {table.locate_row(earlier[0])[1]}. {remedy}",
    )


def _reject_outlying_times(rows: Readings, column: str) -> None:
    """Reject a few times that are far from their unit's other times, such as 1970-01-01."""
    gap_end = np.flatnonzero(np.diff(rows.unit) == 0) + 1
    if not len(gap_end):
        return
    gaps, unit = rows.compute_intervals(), rows.unit[gap_end]
    clipped_gaps = np.minimum(gaps, np.quantile(gaps, 0.9, method="lower"))
    is_long = gaps > MAX_GAP_RATIO * np.bincount(unit, clipped_gaps).max()
    before, after = gap_end - rows.first_row[unit], rows.last_row[unit] + 1 - gap_end
    is_outlier = is_long & (np.minimum(before, after) <= np.maximum(2, 0.1 * (before + after)))
    if is_outlier.any() and is_long.sum() <= len(rows.first_row) + 2:  # More gaps mean bursts.
        row = np.where(before <= after, gap_end - 1, gap_end)[is_outlier][0]
        reason = "which is far from this unit's other times. Correct it, or delete the row"
        rows.reject_cells(column, np.arange(len(rows.time)) == row, reason)


def _reject_meter_resets(readings: Readings, column: str, dropped: tuple[str, ...]) -> None:
    """Reject a counter that runs backwards against a column with the date of each reading."""
    table, same_unit = readings.table, np.diff(readings.unit, prepend=-1) == 0
    for name in table.columns if readings.axis.kind != "timestamps" else ():
        steps = np.zeros(1)
        if name != column and name not in dropped and is_date_column(table, name):
            with suppress(DataError):
                dates = parse_times(table, name, readings.axis.date_format)[0][readings.order]
                steps = np.diff(readings.fill_forward(dates), prepend=np.nan) * same_unit
        if np.sum(steps > 0) > 3 * np.sum(steps < 0) + len(readings.ids):
            reason = f"so it runs backwards against the dates in {name!r}. Correct a meter that"
            remedy = f"rolled over or was reset, or pass --time {name} or --drop {name}"
            readings.reject_cells(column, np.roll(steps < -1, -1), f"{reason} {remedy}")

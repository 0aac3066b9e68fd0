"""Inference of a table's time axis: its unit, its sampling schedule, and whether it is age."""

from dataclasses import dataclass

import numpy as np

from rulbench.core import Floats
from rulbench.errors import DataError
from rulbench.userdata.infer.unit_rows import UnitRows
from rulbench.userdata.layout import Layout
from rulbench.userdata.read.time_parsing import Clock, TimeKind, detect_time_unit, is_serial_date

MIN_TOLERANCE = 1e-4
"""Times that differ by at most this fraction of the sampling interval are always equal."""
MIN_TIMESTAMP_TOLERANCE = 0.02
"""The equivalent for timestamps that follow a schedule."""
MAX_JITTER = 0.25
"""The largest deviation of a reading from its schedule, as a fraction of the interval."""
AMBIGUOUS_START_FRACTION = 0.8
"""If this fraction of units start far from 0, a few new units do not show that time is age."""


@dataclass(frozen=True)
class TimeAxis(Clock):
    """The interpretation of a table's times, which are in hours unless `kind` is "numbers"."""

    time_unit: str
    interval: float
    """The typical time between readings."""
    tolerance: float
    """The largest delay after its scheduled time at which a reading is still on schedule."""
    assumes_new: bool
    """Whether a unit's age is 0 one interval before its first reading, instead of at time 0."""
    is_calendar: bool
    """Whether all units share the axis, so that their times are comparable."""


def infer_time_axis(
    source: str, rows: UnitRows, starts: Floats, clock: Clock, layout: Layout
) -> TimeAxis:
    """Infer the time axis. Reject times that could be either ages or a calendar."""
    kind = clock.kind
    interval, tolerance = _estimate_schedule(rows, kind)
    is_calendar = kind == "timestamps" or layout.uses_calendar
    assumes_new = bool(is_calendar or not layout.time or rows.time.min() < 0)
    if layout.time_is == "age" and assumes_new:
        raise DataError(
            f"{source}: --time-is age requires non-negative times that are not dates. For dated "
            "readings, pass the column of installation dates as --installed"
        )
    is_far = starts > max(3 * interval, np.median(rows.last_time - starts) / 2)
    is_life_table = len(starts) == len(rows.time) and not is_serial_date(starts, layout.time or "")
    is_known = assumes_new or layout.time_is or is_life_table
    if not is_known and is_far.mean() >= AMBIGUOUS_START_FRACTION:
        raise DataError(
            f"{source}: in {is_far.sum()} of {len(starts)} units, {layout.time!r} starts far from "
            f"0, at {starts[is_far].min():g} to {starts.max():g}. Pass --time-is age if it is the "
            "unit's age, as on an hour meter, or --time-is date if it is a calendar"
        )
    time_unit = detect_time_unit(layout.time or layout.rul or "") if kind == "numbers" else "hours"
    schedule = time_unit or "time units", interval, tolerance
    return TimeAxis(kind, clock.date_format, *schedule, assumes_new, is_calendar)


def compute_median_interval(intervals: Floats) -> float:
    """Compute the median positive interval, rounded since 0.3 - 0.2 is inexact, or else 1."""
    if not (intervals > 0).any():
        return 1.0
    return float(f"{np.quantile(intervals[intervals > 0], 0.5, method='lower'):.9g}")


def _estimate_schedule(rows: UnitRows, kind: TimeKind) -> tuple[float, float]:
    """Estimate the sampling interval, and the tolerance for rounding, delays and daylight saving.

    If times are rounded, the median interval drifts from the schedule and the mean does not.
    Irregular readings get the minimum tolerance, so that no row contains a later reading.
    """
    intervals = rows.compute_intervals()
    median = compute_median_interval(intervals)
    # Exclude each unit's last reading, which is often at the failure and so off schedule.
    elapsed = np.delete(rows.time - rows.first_time[rows.unit], rows.last_row)
    elapsed = elapsed[elapsed > 0]
    elapsed = elapsed[:: max(1, len(elapsed) // 50_000) | 1]
    if not len(elapsed):
        return median, MIN_TOLERANCE * median
    dst_shift = 1.0 if kind == "timestamps" and median * MAX_JITTER >= 1 else 0.0

    def measure_jitter(interval: float, quantile: float = 0.95) -> float:
        error = np.abs(elapsed - interval * np.round(elapsed / interval))
        return float(np.quantile(np.minimum(error, np.abs(error - dst_shift)), quantile)) / interval

    mean = intervals[np.abs(intervals - median) < 0.4 * median].mean()
    candidates = [float(f"{mean:.{digits}g}") for digits in (2, 3, 4, 6, 9)]
    if measure_jitter(median) < MIN_TOLERANCE / 10:
        candidates = []
    jitters = {interval: measure_jitter(interval) for interval in (*candidates, median)}
    min_jitter = min(jitters.values())
    if min_jitter > 0.8 * MAX_JITTER:
        return median, MIN_TOLERANCE * median
    best = next(interval for interval in jitters if jitters[interval] <= 1.2 * min_jitter)
    minimum = MIN_TIMESTAMP_TOLERANCE if kind == "timestamps" else MIN_TOLERANCE
    tolerance = (minimum + 5 * measure_jitter(best, 0.75)) * best + dst_shift
    return best, min(MAX_JITTER * best, tolerance)

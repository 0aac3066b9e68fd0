"""Failure ages that a column determines: a stated time, an RUL, or a threshold crossing."""

import numpy as np

from rulbench.core import Bools, Floats, Ints
from rulbench.errors import DataError
from rulbench.userdata.infer.readings import Readings
from rulbench.userdata.read.table import format_names
from rulbench.userdata.read.time_parsing import detect_time_unit

HOURS_PER_UNIT = {"seconds": 1 / 3600, "minutes": 1 / 60, "hours": 1.0, "days": 24.0}
RUL_SCALES = np.array([*HOURS_PER_UNIT.values(), 168])
"""The possible units of an RUL column in a table with timestamps, from seconds to weeks."""
CROSSING_WINDOW_FRACTION = 0.05
"""A crossing must persist over this fraction of the median history, and at least 5 readings."""
MAX_JUMP_RATIO = 10
"""A last reading that moves this many times further than the others may be an incomplete test."""


def parse_life_column(readings: Readings, column: str) -> Floats:
    """Compute each unit's age at its time in `column`, or NaN.

    In a table with timestamps, a numeric column whose name states a time unit contains ages.
    """
    is_numeric_axis = readings.axis.kind == "numbers"
    scale = HOURS_PER_UNIT.get(detect_time_unit(column) or "")
    values, is_text = readings.parse_mixed(column)
    if not is_numeric_axis and scale and not is_text.any():
        ages = scale * values
    else:
        if not is_numeric_axis or is_text.any():
            values = readings.parse_times(column)
        ages = np.round(values - readings.origin[readings.unit], 10)
    failure_age = readings.get_first_valid(ages)
    reason = "but the unit has a different value earlier. For several failures, use --failures"
    readings.reject_cells(column, np.abs(ages - failure_age[readings.unit]) > 0, reason)
    too_early = failure_age < readings.first_age
    if 2 * too_early.sum() > np.isfinite(failure_age).sum():
        reason = "which is before the unit's first reading. Give it on the same axis as --time"
        readings.reject_cells(column, too_early[readings.unit] & np.isfinite(ages), reason)
    return failure_age


def parse_rul_column(readings: Readings, column: str) -> Floats:
    """Compute failure ages from the first non-positive RUL, or else the last. RUL may be capped."""
    rul, age, unit = readings.parse_numbers(column), readings.age, readings.unit
    known = np.isfinite(rul)
    drop = np.append(0, np.where(np.diff(unit) == 0, -np.diff(readings.fill_forward(rul)), 0))
    reason = "which exceeds the previous RUL. Flag failures with --event"
    readings.reject_cells(column, drop < 0, reason)
    scale = 1.0
    if readings.axis.kind != "numbers" and (drop > 0).any():
        ratio = np.diff(age, prepend=0)[known & (drop > 0)].mean() / drop[drop > 0].mean()
        scale = RUL_SCALES[np.abs(np.log(RUL_SCALES / ratio)).argmin()]
    anchor = np.minimum(readings.find_first(rul <= 0), readings.find_last(known))
    failure_age = np.where(anchor < 0, np.nan, age[anchor] + scale * rul[anchor])
    at_cap = rul == np.max(rul, where=known, initial=-np.inf)
    if np.bincount(unit, at_cap).max() > 1:
        failure_age[at_cap[anchor] & (rul[anchor] > 0)] = np.nan  # Still capped, so censored.
    tolerance = max(readings.axis.interval, scale if np.all(rul[known] % 1 == 0) else 0)
    inconsistent = np.abs(age + scale * rul - failure_age[unit]) > 1.001 * tolerance
    reason = "which does not decrease as the time increases. Give both in the same unit"
    readings.reject_cells(column, inconsistent & ~at_cap & (rul[anchor] != 0)[unit], reason)
    return failure_age


class Threshold:
    """The crossings of a threshold by an indicator column, among the rows where it was read."""

    def __init__(self, readings: Readings, column: str, threshold: float) -> None:
        self.readings, self.column = readings, column
        self.excess = readings.parse_numbers(column) - threshold
        self.window = max(5, round(CROSSING_WINDOW_FRACTION * np.median(readings.row_counts - 1)))

    def find_crossings(self, rises: bool) -> tuple[Ints, Ints, Ints]:
        """Find each unit's first healthy row, its last before a lasting crossing, and the crossing.

        Readings before the first healthy one are a run-in, unless none is healthy.
        """
        readings, excess = self.readings, self.excess if rises else -self.excess
        rows, healthy = np.flatnonzero(np.isfinite(excess)), readings.find_first(excess < 0)
        unit = readings.unit[rows]
        crossed = (excess[rows] >= 0) & (
            (rows > healthy[unit]) | (healthy > readings.last_row)[unit]
        )
        start, cumulative = np.flatnonzero(crossed), np.append(0, np.cumsum(crossed))
        end = np.minimum(start + self.window, np.searchsorted(unit, unit[start], "right"))
        count = cumulative[end] - cumulative[start]
        is_lasting = (2 * count > self.window) & np.append(crossed, False)[start + 1]
        persists = np.zeros(len(excess), dtype=bool)
        persists[rows[start]] = is_lasting | (count == end - start)
        crossing = readings.find_first(persists)
        before = (excess < 0) & (np.arange(len(excess)) < crossing[readings.unit])
        return healthy, readings.find_last(before), crossing

    def infer_rises(self) -> bool:
        """Choose the direction in which units cross after a long healthy period."""
        counts, durations = [], []
        for rises in False, True:
            healthy, before, crossing = self.find_crossings(rises)
            spans = (crossing - healthy)[(before >= 0) & (crossing <= self.readings.last_row)]
            counts.append(min(3, len(spans)))
            durations.append(float(np.median(spans)) if len(spans) else 0.0)
        if min(counts) == 3 and max(durations) < 3 * min(durations):
            raise DataError(
                f"{self.readings.table.source}: {self.column!r} crosses the threshold in both "
                "directions. Pass --direction rising or --direction falling"
            )
        return (counts[1], durations[1]) > (counts[0], durations[0])

    def compute_failure_ages(self, rises: bool, is_flagged: Bools) -> Floats:
        """Interpolate each unit's age at its crossing. Reject a jump on an unflagged last row."""
        readings, (_, before, crossing) = self.readings, self.find_crossings(rises)
        age, excess = (readings.get_values(v, crossing) for v in (readings.age, self.excess))
        jump = np.abs(excess - readings.get_values(self.excess, before))
        is_last = crossing == readings.find_last(np.isfinite(self.excess))
        if np.any(is_last) and np.isfinite(jump).sum() >= 3:
            steps = np.abs(np.diff(self.excess))[np.diff(readings.unit) == 0]
            usual = [np.sort(jump)[2], *jump[~is_last], np.quantile(np.nan_to_num(steps), 0.95)]
            is_abrupt = is_last & ~is_flagged & (jump > MAX_JUMP_RATIO * np.nanmax(usual))
            if len(rows := np.sort(readings.order[crossing[is_abrupt]])):
                numbers = format_names(str(readings.table.locate_row(row)[1]) for row in rows)
                raise readings.table.build_row_error(
                    rows[0],
                    f"{self.column!r} jumps past the threshold on a unit's last row, in rows "
                    f"{numbers}. Delete incomplete measurements, and flag failures with --event",
                )
        interpolated = age - (age - readings.get_values(readings.age, before)) * abs(excess) / jump
        return np.where(before < 0, age, np.round(interpolated, 10))

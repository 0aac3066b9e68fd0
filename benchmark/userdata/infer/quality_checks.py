"""Data-quality checks on in-service units. Each yields the index and status of failing units."""

from collections.abc import Iterator, Sequence

import numpy as np

from rulbench.core import Bools, Facts, Floats, Ints
from rulbench.userdata.infer.readings import Readings
from rulbench.userdata.infer.resampling import Resampler, StackedHistories
from rulbench.userdata.read.table import format_count

type Findings = Iterator[tuple[int | np.intp, str]]

MAX_GAP_FRACTION = 0.1
"""Readings are overdue after this fraction of the median lifetime, and several intervals."""
MAX_AGE_RATIO = 1.25
"""A unit older than this multiple of the longest lifetime is out of distribution."""
MAX_OUTLIER_FRACTION = 0.25
"""If more units than this fail the age or the constant-covariate check, none is an outlier."""
MAX_CONSTANT_DEVIATION = 0.25
"""The largest relative deviation from a covariate value that all failed units have."""
MIN_LARGE_FLEET = 40
"""From this many units, the interquartile range of all units extends the training range."""
MAX_RANGE_EXCESS = 2.0
"""The largest distance of a value from the training range, in widths of that range."""


def _format_duration(duration: float, time_unit: str) -> str:
    if time_unit == "hours" and duration >= 72:
        return f"{duration / 24:.0f} days"
    return format_count(duration, time_unit)


def find_stale_units(readings: Readings, running: Ints, lifetimes: Floats) -> Findings:
    """Find the units last seen long before the others, which may have failed or been removed."""
    axis, last_seen = readings.axis, readings.last_time[running]
    if not axis.is_calendar:
        return
    lag = last_seen.max() - last_seen
    max_lag = max(5 * axis.interval, MAX_GAP_FRACTION * float(np.median(lifetimes)))
    if np.ptp(readings.first_time) <= axis.interval:  # In a life test, runs have any length.
        max_lag = max(max_lag, min(3 * np.quantile(lag, 0.5, method="lower"), lifetimes.max()))
    if readings.time.max() - last_seen.max() > lifetimes.max():
        lag = readings.time.max() - last_seen
    for index in np.flatnonzero(lag > max_lag):
        duration = _format_duration(lag[index], axis.time_unit)
        yield running[index], f"last seen {duration} before other units"


def find_missing_channels(current: Resampler, training: Resampler, lifetimes: Floats) -> Findings:
    """Find the units with an unknown category, or a channel that is never read or overdue."""
    readings = current.readings
    for channel, training_channel in zip(current.channels, training.channels, strict=True):
        if channel.levels is not None:
            if channel.role == "covariates":
                for unit in np.flatnonzero(readings.get_first_valid(channel.values) < 0):
                    yield unit, f"{channel.column} has a category that is not in the training data"
            continue
        latest = readings.find_last(np.isfinite(channel.values))
        for unit in np.flatnonzero(latest < 0):
            yield unit, f"no reading of {channel.column}"
        gap = readings.last_time - readings.get_values(readings.time, latest)
        if channel.role == "covariates" or not np.any(gap > 0):
            continue
        intervals = training.readings.compute_intervals(np.isfinite(training_channel.values))
        interval = float(np.quantile(intervals, 0.9)) if len(intervals) else np.inf
        max_gap = max(3 * interval, MAX_GAP_FRACTION * float(np.median(lifetimes)))
        for unit in np.flatnonzero(gap > max_gap):
            duration = _format_duration(gap[unit], readings.axis.time_unit)
            yield unit, f"no reading of {channel.column} for {duration}"


def find_changed_constants(
    readings: Readings, running: Ints, constants: dict[str, float]
) -> Findings:
    """Find the few units that differ in a covariate, such as load, common to all failed units."""
    for name, expected in constants.items():
        if column := readings.table.match_column(name):
            values = readings.get_first_valid(readings.parse_mixed(column)[0])[running]
            differs = np.abs(values - expected) > MAX_CONSTANT_DEVIATION * abs(expected)
            if differs.sum() <= max(1, MAX_OUTLIER_FRACTION * len(running)):
                for unit, value in zip(running[differs], values[differs], strict=True):
                    yield unit, f"{name} is {value:.4g}, but {expected:.4g} in all failed units"


def find_old_units(ages: Floats, lifetimes: Floats, time_unit: str) -> Findings:
    """Find the few units that are far older than the longest lifetime."""
    too_old = ages > MAX_AGE_RATIO * lifetimes.max()
    if too_old.sum() < max(3, MAX_OUTLIER_FRACTION * (len(ages) + len(lifetimes))):
        longest = _format_duration(lifetimes.max(), time_unit)
        for index in np.flatnonzero(too_old):
            yield index, f"far older than any failed unit (the longest lifetime is {longest})"


def find_out_of_range_units(
    current: StackedHistories, training: StackedHistories, failed: Bools, facts: Facts
) -> Findings:
    """Find the units whose latest values are far from those of failed units, and of most others."""
    last_row, failed_rows = current.last_row, failed[training.unit]
    roles: list[tuple[Sequence[str], Floats, Floats, Bools]] = [
        (facts.sensors, current.sensors[last_row], training.sensors, failed_rows),
        (facts.conditions, current.conditions[last_row], training.conditions, failed_rows),
        (facts.covariates, current.covariates, training.covariates, failed),
    ]
    for names, latest, observed, is_failed in roles:
        for name, values, column in zip(names, latest.T, observed.T, strict=True):
            known = column[is_failed]
            if len(failed) >= MIN_LARGE_FLEET:
                known = np.append(known, np.quantile(column, [0.25, 0.75]))
            if is_failed is failed:  # A setting that three units share is deliberate.
                known = np.append(known, np.sort(column)[[2, -3]])
            low, high = known.min(), known.max()
            is_far = np.maximum(low - values, values - high) > MAX_RANGE_EXCESS * (high - low)
            for index in np.flatnonzero(is_far & (high > low)):
                finding = f"far outside the training range {low:.4g} to {high:.4g}"
                yield index, f"{name} is {values[index]:.4g}, {finding}"

"""Detection of target leakage, by comparing columns with the lifetimes of the failed units."""

from collections.abc import Sequence
from math import lgamma

import numpy as np
import pandas as pd

from rulbench.core import Floats
from rulbench.userdata.infer.readings import Readings
from rulbench.userdata.infer.unit_rows import UnitRows
from rulbench.userdata.read.time_parsing import convert_serial_dates

SAMPLE_SIZE = 4000
"""The number of random rows, which suffice to rule out leakage for most columns."""
MAX_PROXY_ROWS = 100_000
"""The number of consecutive rows that are searched for a proxy of the target."""
MIN_PROXY_CORRELATION = 0.98
"""A valid health indicator can exceed this, so it causes only a warning."""
LIFETIME_TOLERANCE = 1e-3
"""The largest deviation of a rounded lifetime from a line, as a fraction of its range."""
TIME_UNIT_RATIOS = (1 / 24, 7, 24, 30.44, 365.25, 8766)
"""Conversion factors from hours to days, and from longer units to days or hours."""
MIN_LINEAR_FRACTION = 0.9
"""A column that is linear in the target on this fraction of rows is the target with typos."""
MAX_NON_MONOTONE_FRACTION = 0.02
"""The allowance for typos in a monotone function. A coarse sensor can come close, so it is low."""
MAX_BINNING_P_VALUE = 0.005
"""The largest probability that a random label has disjoint ranges of lifetimes, for a refusal."""


class LeakageDetector:
    """Tests for leaks, which are functions of the target, and proxies, which are nearly so.

    Targets are computed on `rows`: the rows of failed units up to their failure. Each has several
    variants, because users count in time or in rows, and from 0 or from 1.
    """

    def __init__(self, readings: Readings, failure_age: Floats, groups: Sequence[str]) -> None:
        self.readings, self.failed = readings, np.isfinite(failure_age)
        self.outcomes = pd.DataFrame({"life": failure_age, "group": groups})[self.failed]
        interval = readings.axis.interval
        self.rows = np.flatnonzero(readings.age <= failure_age[readings.unit] + 1e-6 * interval)
        self.unit, age = readings.unit[self.rows], readings.age[self.rows]
        life, entry = failure_age[self.unit], readings.first_age[self.unit]
        row, count = self.rows - readings.first_row[self.unit], np.bincount(self.unit)[self.unit]
        self.elapsed = (1.0 * row, age)
        self.is_last = row == count - 1
        self.lifetimes = [total[self.is_last] for total in (life, life - entry, count * 1.0)]
        self.life_fraction = age / life
        fractions = [self.life_fraction]
        for used, span in ((age - entry) / interval, (life - entry) / interval), (row, count - 1):
            fractions += [used / np.maximum(span, 1e-9), used / (span + 1), (used + 1) / (span + 1)]
        self.targets: list[tuple[str, Floats]] = [("RUL", life - age), ("RUL", 1.0 * count - row)]
        self.targets += [("the fraction of life used", fraction) for fraction in fractions]
        sample = np.random.default_rng(0).permutation(len(age))[:SAMPLE_SIZE]
        self.samples = [sample[np.argsort(target[sample])] for _, target in self.targets]

    def detect_row_leak(self, values: Floats) -> str | None:
        """Describe how a column, given on `rows`, is a function of a target, if it is."""
        for (name, target), sample in zip(self.targets, self.samples, strict=True):
            leaks = _is_monotone(target[sample], values[sample], 4) and _is_monotone(target, values)
            if name == "RUL" and not leaks:
                leaks = is_linear(target[sample], values[sample], 1e-6, MIN_LINEAR_FRACTION)
            if leaks and not self._is_function_of_age(values):
                return f"a monotone function of {name} on nearly every row"
        return "counts down to 0 at each failure" if self._is_countdown(values) else None

    def _is_countdown(self, values: Floats) -> bool:
        """Check for an RUL on another clock: it falls to 0 in each unit, from different starts."""
        for row_count in SAMPLE_SIZE, len(values):
            known = np.flatnonzero(np.isfinite(values[:row_count]))
            rows = UnitRows(self.unit[known], np.abs(values[known]))
            steps = rows.compute_intervals()
            if np.sum(steps > 0) > MAX_NON_MONOTONE_FRACTION * np.sum(steps < 0):
                return False
        if not np.any(steps < 0):
            return False
        max_end = np.minimum(-2 * np.median(steps[steps < 0]), 0.25 * rows.first_time)
        starts_differ = rows.first_time.std() > 0.02 * rows.first_time.mean()
        return bool(starts_differ and np.mean(rows.last_time <= max_end) >= 0.75)

    def is_replicate_label(self, values: Floats) -> bool:
        """Check whether a per-unit label explains 90% of the variance of log life, or bins it."""
        if not 1 < len(np.unique(values)) < len(values):
            return False
        table = self.outcomes.assign(label=values[self.failed]).drop_duplicates("group").dropna()
        table = table[table.duplicated("label", keep=False)]
        life = pd.Series(np.log(table["life"]))
        levels = life.groupby(table["label"]).agg(["min", "max", "size", "var"]).sort_values("min")
        if len(levels) < 2 or len(table) < len(levels) + 5:
            return False
        is_binned = np.all(levels["min"].to_numpy()[1:] > levels["max"].to_numpy()[:-1])
        log_p_value = sum(map(lgamma, [*levels["size"] + 1, len(levels) + 1])) - lgamma(
            len(table) + 1
        )
        within = np.average(levels["var"], weights=levels["size"] - 1)
        return bool(
            within < 0.1 * life.var() or (is_binned and log_p_value < np.log(MAX_BINNING_P_VALUE))
        )

    def detect_row_proxy(self, values: Floats) -> str | None:
        """Describe how a column, given on `rows`, approximates a target, if it does."""
        steps, is_last = np.diff(values[:MAX_PROXY_ROWS]), self.is_last[:MAX_PROXY_ROWS]
        changes = (np.abs(steps) > 0) & ~is_last[:-1]
        if changes.any() and is_last[1:][changes].all() and is_last.mean() < 0.25:
            return "changes only on a unit's last row; if it flags failure, pass it as --event"
        for index in (0, 2):  # RUL and the fraction of life, both measured in time.
            ranks = np.asarray(pd.Series(values[self.samples[index]]).dropna().rank(), np.float64)
            # Correlating with the sorted ranks lets a label or a capped RUL reach 1 despite ties.
            rho = max(_compute_correlation(signed, np.sort(signed)) for signed in (ranks, -ranks))
            if rho > MIN_PROXY_CORRELATION and not self._is_function_of_age(values):
                return f"follows {self.targets[index][0]} closely (rank correlation {rho:.3f})"
        return None

    def _is_function_of_age(self, values: Floats) -> bool:
        """Check for a monotone function of row number or age, like a crack read at set lengths."""
        return any(_is_monotone(elapsed, values) for elapsed in self.elapsed)

    def is_outcome_label(self, values: Floats, is_categorical: bool) -> bool:
        """Check whether a per-unit column, like a failure cause, singles out the censored units."""
        censored = values[~self.failed]
        if np.isnan(censored).all():
            return len(censored) >= (1 if is_categorical else 2)
        if np.isnan(censored).mean() > 0.5 and np.isfinite(values[self.failed]).all():
            return True  # In a backtest, the units that fail later already have their cause.
        is_uniform = len(censored) > 2 and np.all(censored == censored[0])
        return bool(is_uniform and censored[0] not in values[self.failed])

    def detect_unit_leak(self, values: Floats) -> str | None:
        """Describe how a per-unit column is a function of the lifetime, if it is."""
        leak = None
        for lifetimes in self.lifetimes:
            if is_linear(lifetimes, values[self.failed], LIFETIME_TOLERANCE, MIN_LINEAR_FRACTION):
                leak = "constant per unit and linear in the lifetime"
        if self._is_end_of_follow_up(values):
            leak = leak or "shortly after each unit's last reading"
            return f"{leak}; if it is the failure time, pass it as --life"
        return leak

    def detect_unit_proxy(self, values: Floats) -> str | None:
        """Describe how a per-unit column approximates the lifetime, if it does."""
        values, lifetimes = values[self.failed], self.lifetimes[0]
        ranks = pd.DataFrame({"values": values, "lifetimes": lifetimes}).rank().to_numpy().T
        rho = max(abs(_compute_correlation(values, lifetimes)), abs(_compute_correlation(*ranks)))
        if rho > MIN_PROXY_CORRELATION and len(values) > 4:
            return f"follows the lifetime closely (correlation {rho:.3f})"
        return None

    def _is_end_of_follow_up(self, values: Floats) -> bool:
        """Check whether a per-unit column is a time shortly after each unit's last reading."""
        readings, known = self.readings, np.isfinite(values)
        duration = np.median(readings.last_time - readings.first_time)
        ages, times, values = readings.last_age[known], readings.last_time[known], values[known]
        dates = convert_serial_dates(values)
        # Other time units need a higher correlation, as they make a spurious match likelier.
        hypotheses = [(ages, values, 0.5), (times, values, 0.5), (times, dates, 0.5)]
        hypotheses += [(ages, values * ratio, 0.9) for ratio in TIME_UNIT_RATIOS]
        return len(values) > 4 and any(
            np.mean(stated - ends > -readings.axis.interval / 2) >= MIN_LINEAR_FRACTION
            and np.median(stated - ends) < duration / 2
            and _compute_correlation(ends, stated) > min_correlation
            for ends, stated, min_correlation in hypotheses
        )


def is_linear(x: Floats, y: Floats, tolerance: float, min_fraction: float = 1.0) -> bool:
    """Check that `min_fraction` of finite `y` are on a sloped line, to a relative `tolerance`."""
    known = np.flatnonzero(np.isfinite(y))
    known = known[np.argsort(x[known], kind="stable")]
    x, y, half = x[known], y[known], (len(known) + 1) // 2
    dx, dy = x[half:] - x[:-half], y[half:] - y[:-half]
    if len(y) < 3 or not (dx > 0).any():
        return False
    slope = np.median(dy[dx > 0] / dx[dx > 0])
    residual = np.abs(y - slope * x - np.median(y - slope * x))
    return bool(slope and np.mean(residual <= tolerance * abs(slope) * np.ptp(x)) >= min_fraction)


def _is_monotone(x: Floats, y: Floats, allowance_factor: float = 1.0) -> bool:
    """Check whether `y` is a monotone function of `x`, apart from a few typos.

    The allowance is relative to the rows that differ from the median, or a rare alarm would pass.
    """
    x, y = x[np.isfinite(y)], y[np.isfinite(y)]
    if len(y) < 2:
        return True
    order = np.argsort(x, kind="stable")
    steps, noise = np.diff(y[order]), 1e-6 * np.ptp(np.quantile(y, [0.01, 0.99]))
    tied = np.diff(x[order]) < 1e-9 * np.ptp(x)
    rises, falls = steps > noise, steps < -noise
    errors = min(np.sum(rises | (falls & tied)), np.sum(falls | (rises & tied)))
    return bool(errors <= allowance_factor * MAX_NON_MONOTONE_FRACTION * np.sum(y != np.median(y)))


def _compute_correlation(x: Floats, y: Floats) -> float:
    if len(x) < 3 or not (np.ptp(x) > 0 and np.ptp(y) > 0):
        return 0.0
    return float(np.corrcoef(x, y)[0, 1])

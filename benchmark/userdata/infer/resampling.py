"""Causal resampling to a regular step: each row holds the latest reading at its age."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from rulbench.core import Bools, Floats, History, Ints
from rulbench.errors import ConfigurationError
from rulbench.userdata.infer.column_roles import Channel, Role, compute_max_start_delay
from rulbench.userdata.infer.readings import Readings
from rulbench.userdata.infer.time_axis import MAX_JITTER, compute_median_interval
from rulbench.userdata.infer.unit_rows import UnitRows
from rulbench.userdata.read.files import MAX_CELLS

MAX_DEFAULT_UPSAMPLING = 4
"""The most rows per reading at the default step, which matters if readings come in bursts."""
MAX_UPSAMPLING = 50
"""The most rows per reading at any step, once there are over `MAX_UNCHECKED_ROWS` rows."""
MAX_UNCHECKED_ROWS = 500_000


def choose_default_step(readings: Readings, channels: list[Channel]) -> float:
    """Choose the smallest multiple of the sampling interval that limits upsampling."""
    interval = readings.axis.interval
    observed = [np.isfinite(channel.values) for channel in channels if channel.role == "sensors"]
    # Sensors that are read asynchronously have longer intervals than the rows.
    if observed and all(np.mean(~mask) > 0.25 for mask in observed):
        interval = min(map(compute_median_interval, map(readings.compute_intervals, observed)))
    total_duration = np.sum(readings.last_age - readings.entry_age)
    max_rows = max(MAX_DEFAULT_UPSAMPLING * len(readings.age), 50_000)
    return interval * max(1, int(np.ceil(total_duration / interval / max_rows)))


@dataclass(frozen=True, eq=False)
class StackedHistories(UnitRows):
    """Concatenated histories. `time` is age, and `covariates` has one row per history."""

    sensors: Floats
    conditions: Floats
    covariates: Floats

    def get_history(self, index: int) -> History:
        rows = slice(self.first_row[index], self.last_row[index] + 1)
        covariates = self.covariates[index]
        return History(self.time[rows], self.sensors[rows], self.conditions[rows], covariates)


@dataclass(frozen=True, eq=False)
class Resampler:
    """A sampler of channels at multiples of `step` from any start age."""

    readings: Readings
    channels: list[Channel]
    step: float

    @property
    def tolerance(self) -> float:
        return min(self.readings.axis.tolerance, MAX_JITTER * self.step)

    @cached_property
    def _is_observed(self) -> Bools:
        observed = [np.isfinite(c.values) for c in self.channels if c.role == "sensors"]
        return np.asarray(np.any(observed or [np.isfinite(self.readings.time)], axis=0))

    @cached_property
    def last_observed_row(self) -> Ints:
        """Each unit's last row with a sensor reading, or -1."""
        return self.readings.find_last(self._is_observed)

    @property
    def last_observed_age(self) -> Floats:
        return self.readings.get_values(self.readings.age, self.last_observed_row)

    @cached_property
    def entry_age(self) -> Floats:
        """Each history's start, delayed a few rows for late channels. NaN if it has no readings."""
        readings = self.readings
        start = readings.find_first(self._is_observed)
        limit = np.minimum(start + compute_max_start_delay(readings), self.last_observed_row)
        for channel in self.channels:
            if channel.levels is None and channel.role != "covariates":
                first = readings.find_first(np.isfinite(channel.values))
                start = np.where(first <= limit, np.maximum(start, first), start)
        return np.where(readings.from_new, 0.0, readings.get_values(readings.start_age, start))

    def count_rows(self, end_age: Floats) -> Ints:
        """Count each unit's rows from its entry to `end_age`. The count is 0 if either is NaN."""
        counts = np.fmax(np.floor((end_age - self.entry_age + self.tolerance) / self.step) + 1, 0)
        width = max(1, sum(len(channel.names) for channel in self.channels))
        reading_count, axis = len(self.readings.time), self.readings.axis
        max_rows = min(MAX_CELLS / width, max(MAX_UNCHECKED_ROWS, MAX_UPSAMPLING * reading_count))
        if counts.sum() > max_rows:
            raise ConfigurationError(
                f"{self.readings.table.source}: a step of {self.step:g} gives {counts.sum():.3g} "
                f"rows from {reading_count:,} readings, over the size limit. The sampling interval "
                f"is {axis.interval:g} {axis.time_unit}: pass a larger --step"
            )
        return np.asarray(counts, dtype=np.intp)

    def align_grid(self, units: Ints, end_ages: Floats) -> tuple[Floats, Ints]:
        """Compute the start ages and row counts that end `units` at `end_ages`, and skip others."""
        end_age = np.full(len(self.entry_age), np.nan)
        end_age[units] = end_ages
        counts = self.count_rows(end_age)
        return end_age - self.step * (counts - 1), counts

    def sample_histories(self, start_age: Floats, counts: Ints) -> StackedHistories:
        """Sample `counts` rows from `start_age`, at or after entry. Skip units with no rows."""
        readings, offsets = self.readings, np.cumsum(counts) - counts
        unit = np.repeat(np.arange(len(counts)), counts)
        output_row = np.arange(len(unit))
        first_step = np.ceil(
            (readings.start_age - start_age[readings.unit] - self.tolerance) / self.step
        )
        first_step = np.clip(np.nan_to_num(first_step), 0, counts[readings.unit])
        source_row = np.searchsorted(offsets[readings.unit] + first_step, output_row, "right") - 1
        unread = np.flatnonzero(source_row < readings.first_row[unit])

        def sample_channel(channel: Channel) -> Floats:
            if channel.role == "covariates":
                return channel.encode_values(readings.get_first_valid(channel.values)[counts > 0])
            values = readings.fill_forward(channel.values)[source_row]
            values[unread] = np.nan
            return channel.encode_values(values)

        def sample_role(role: Role, row_count: int) -> Floats:
            columns = [sample_channel(channel) for channel in self.channels if channel.role == role]
            return np.hstack([np.empty((row_count, 0)), *columns])

        return StackedHistories(
            unit=(np.cumsum(counts > 0) - 1)[unit],
            time=start_age[unit] + self.step * (output_row - offsets[unit]),
            sensors=sample_role("sensors", len(unit)),
            conditions=sample_role("conditions", len(unit)),
            covariates=sample_role("covariates", int(np.count_nonzero(counts))),
        )

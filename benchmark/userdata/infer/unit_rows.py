"""Vectorized per-unit operations on rows that are sorted by unit and time."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from rulbench.core import Bools, Floats, Ints


@dataclass(frozen=True, eq=False)
class UnitRows:
    """The unit index and time of each row, sorted by both. Every unit has at least one row."""

    unit: Ints
    time: Floats

    @cached_property
    def first_row(self) -> Ints:
        return np.flatnonzero(np.diff(self.unit, prepend=-1))

    @cached_property
    def last_row(self) -> Ints:
        return np.append(self.first_row[1:] - 1, len(self.unit) - 1)

    @property
    def row_counts(self) -> Ints:
        return self.last_row - self.first_row + 1

    @cached_property
    def first_time(self) -> Floats:
        return self.time[self.first_row]

    @cached_property
    def last_time(self) -> Floats:
        return self.time[self.last_row]

    def compute_intervals(self, mask: Bools | slice = slice(None)) -> Floats:
        """Compute the times between each unit's consecutive rows, among the rows in `mask`."""
        return np.asarray(np.diff(self.time[mask])[np.diff(self.unit[mask]) == 0])

    def find_first(self, mask: Bools) -> Ints:
        """Find each unit's first row in `mask`, or else the row after its last."""
        rows = np.append(np.flatnonzero(mask), len(mask))
        first = rows[np.searchsorted(rows, self.first_row)]
        return np.asarray(np.minimum(first, self.last_row + 1))

    def find_last(self, mask: Bools) -> Ints:
        """Find each unit's last row in `mask`, or else -1."""
        return np.maximum.reduceat(np.where(mask, np.arange(len(mask)), -1), self.first_row)

    def search_times(self, unit: Ints, time: Floats) -> Ints:
        """Find the first row of each `unit` at or after `time`, or else the row after its last."""
        # NumPy orders complex numbers by their real part, and then by their imaginary part.
        return np.searchsorted(self.unit + 1j * self.time, unit + 1j * time)

    def get_values(self, values: Floats, rows: Ints) -> Floats:
        """Get the value at one row per unit, or NaN where the row is not that unit's."""
        in_unit = (self.first_row <= rows) & (rows <= self.last_row)
        return np.where(in_unit, values.take(rows, mode="clip"), np.nan)

    def get_first_valid(self, values: Floats) -> Floats:
        """Get each unit's first non-missing value, or NaN."""
        return self.get_values(values, self.find_first(np.isfinite(values)))

    def fill_forward(self, values: Floats) -> Floats:
        """Replace each NaN by the unit's previous non-missing value, if there is one."""
        if not (missing := np.isnan(values)).any():
            return values
        missing[self.first_row] = False
        return values[np.maximum.accumulate(np.where(missing, 0, np.arange(len(values))))]

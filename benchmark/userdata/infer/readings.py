"""A table's rows sorted by unit and time, with their ages and values."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from rulbench.core import Bools, Floats, Ints
from rulbench.userdata.infer.time_axis import TimeAxis
from rulbench.userdata.infer.unit_rows import UnitRows
from rulbench.userdata.read.table import Table

type Levels = tuple[str, ...]

SENTINEL_VALUES = (-999.0, -9999.0)


@dataclass(frozen=True, eq=False)
class Readings(UnitRows):
    """A sorted view of a table. Per-row arrays, passed or returned, are in sorted order."""

    table: Table
    order: Ints
    """Each row's index in `table`."""
    ids: list[str]
    origin: Floats
    """The time at which each unit's age is 0."""
    axis: TimeAxis
    missing: tuple[str | float, ...]
    """The values of `--missing`."""
    duration: Floats
    """With `--start`, the time before each row's `time` for which its values hold. Otherwise 0."""
    downtime: Floats | float = 0.0
    """The time between each row and its unit's origin that does not count as age."""
    from_new: Bools | bool = False
    """Whether each unit is observed from age 0, before its first row."""

    @cached_property
    def age(self) -> Floats:
        if not (self.origin.any() or np.any(self.downtime)):
            return self.time
        return np.round(self.time - self.origin[self.unit] - self.downtime, 10)

    @cached_property
    def start_age(self) -> Floats:
        """The age from which each row's values are known."""
        return np.round(self.age - self.duration, 10) if self.duration.any() else self.age

    @property
    def entry_age(self) -> Floats:
        return np.where(self.from_new, 0.0, self.start_age[self.first_row])

    @property
    def first_age(self) -> Floats:
        return self.age[self.first_row]

    @property
    def last_age(self) -> Floats:
        return self.age[self.last_row]

    @property
    def implied_origin(self) -> Floats:
        """The start of each unit's first interval."""
        return self.first_time - (
            self.duration[self.first_row] if self.duration.any() else self.axis.interval
        )

    def split_units(self, *keys: Floats | Ints) -> Readings:
        """Start a new unit wherever a key changes. The caller must replace `ids` and `origin`."""
        changes = np.any(
            [np.diff(np.nan_to_num(key, nan=1e300)) for key in (self.unit, *keys)], axis=0
        )
        return replace(self, unit=np.append(0, changes.cumsum()))

    def parse_categories(self, column: str, levels: Levels = ()) -> tuple[Floats, Levels]:
        """Parse a column into indices of `levels`, by default its own, with -1 if unknown."""
        codes, categories = self.table.encode_categories(column, self.missing)
        levels = levels or tuple(sorted(categories))
        indices = pd.Index(levels).get_indexer(pd.Index(categories))
        return np.append(indices, np.nan)[codes[self.order]], levels

    def parse_times(self, column: str) -> Floats:
        """Parse a column of times on the readings' time axis."""
        return self.axis.parse_column(self.table, column)[self.order]

    def parse_numbers(self, column: str) -> Floats:
        """Parse a column of readings, with NaN where missing. Reject text."""
        values, is_text = self.parse_mixed(column)
        self.table.reject_text(column, self.order[is_text])
        return values

    def parse_mixed(self, column: str) -> tuple[Floats, Bools]:
        """Parse a column into readings, with NaN elsewhere, and a mask of the non-numeric text."""
        values, is_text = self.table.parse_readings(column, self.missing)
        return _mask_sentinels(values[self.order]), is_text[self.order]

    def reject_cells(self, column: str, invalid: Bools, reason: str) -> None:
        """Raise an error that quotes the first invalid cell in file order, if there is one."""
        self.table.reject_cells(column, np.bincount(self.order[invalid]) > 0, reason)


def _mask_sentinels(values: Floats) -> Floats:
    """Replace a data logger's missing-value codes by NaN, unless other values are near them."""
    if not (is_sentinel := np.isin(values, SENTINEL_VALUES)).any():
        return values
    others = values[np.isfinite(values) & ~is_sentinel]
    low, high = others.min(initial=np.inf), others.max(initial=-np.inf)
    margin = np.abs(values) / 4
    is_outlier = (values < low - margin) | (values > high + margin)
    return np.where(is_sentinel & is_outlier, np.nan, values)

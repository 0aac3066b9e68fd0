"""Classification of columns as sensors, operating conditions, covariates, or dropped."""

import re
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np

from rulbench.core import Bools, Floats
from rulbench.errors import DataError
from rulbench.userdata.infer.event_indicator import EVENT_LIKE_NAME
from rulbench.userdata.infer.readings import Readings
from rulbench.userdata.infer.regimes import find_condition_columns
from rulbench.userdata.infer.target_leakage import LeakageDetector, is_linear
from rulbench.userdata.layout import NON_CHANNEL_FIELDS, Layout
from rulbench.userdata.read.table import FILE_COLUMN
from rulbench.userdata.read.time_parsing import is_date_column

type Role = Literal["sensors", "conditions", "covariates"]

MAX_LEVELS = 30
MAX_START_DELAY_FRACTION = 0.1
"""How long a history's start may be delayed for a late channel, relative to the median history."""
MAX_UNOBSERVED_FRACTION = 0.25
"""A channel that more units lack is dropped. Below it, those units fail a data-quality check."""
MAX_REGIME_ROWS = 20_000
INDEX_NAME = re.compile(r"Unnamed: \d+|index|level_0|\.\.\.1")
TARGET_NAME = re.compile(r"(?i)((?<![a-z])(rul|ttf)|(to|until)[ _]?(fail|failure|eol))(?![a-z])")


@dataclass(frozen=True, eq=False)
class Channel:
    """A model input: one column in the order of the readings, with NaN where it is missing."""

    column: str
    values: Floats
    """For a categorical column, indices into `levels`, or -1 for an unknown category."""
    levels: tuple[str, ...] | None = None
    role: Role = "sensors"
    fill_value: float = 0.0
    """The units' median first reading, which is imputed before a unit's own first reading."""

    @property
    def names(self) -> list[str]:
        if self.levels is None:
            return [self.column]
        return [f"{self.column}={level}" for level in self.levels]

    def encode_values(self, values: Floats) -> Floats:
        """Impute numbers or one-hot encode categories, giving one column per name in `names`."""
        if self.levels is None:
            return np.nan_to_num(values, nan=self.fill_value)[:, None] + 0.0  # Turns -0 into 0.
        return np.asarray(values[:, None] == np.arange(len(self.levels)), dtype=np.float64)

    def with_readings(self, readings: Readings) -> Channel:
        """Parse the same channel from another table."""
        column = readings.table.find_column(self.column)
        if self.levels is None:
            return replace(self, values=readings.parse_numbers(column))
        return replace(self, values=readings.parse_categories(column, self.levels)[0])


@dataclass
class ColumnSelection:
    """The selected channels, and the reason for each dropped or suspicious column."""

    channels: list[Channel] = field(default_factory=list)
    dropped: dict[str, str] = field(default_factory=dict)
    suspicious: dict[str, str] = field(default_factory=dict)
    constants: dict[str, float] = field(default_factory=dict)
    """The dropped covariates that have the same value in all failed units, with that value."""


def compute_max_start_delay(readings: Readings) -> float:
    """Compute the most rows by which a history's start may be delayed for a late channel."""
    return max(3, MAX_START_DELAY_FRACTION * float(np.median(readings.row_counts)))


def select_columns(readings: Readings, leakage: LeakageDetector, layout: Layout) -> ColumnSelection:
    """Classify every column to which the layout assigns no other use."""
    classifier = ColumnClassifier(readings, leakage, layout)
    selection = classifier.selection
    group = layout.group and readings.table.match_column(layout.group)
    reserved = (FILE_COLUMN, *(getattr(layout, name) for name in NON_CHANNEL_FIELDS))
    for column in readings.table.columns:
        is_declared = column in classifier.declared
        if column in layout.drop:
            selection.dropped[column] = "named by --drop"
        elif column in reserved or (column == group and not is_declared):
            continue
        elif not is_declared and is_date_column(readings.table, column):
            selection.dropped[column] = "dates"
        else:
            classifier.add_channel(_parse_channel(readings, column, layout))
    if not layout.conditions:
        candidates = {
            channel.column: readings.fill_forward(channel.values)[leakage.rows[:MAX_REGIME_ROWS]]
            for channel in selection.channels
            if channel.role == "sensors" and channel.column not in classifier.declared
        }
        conditions = find_condition_columns(candidates, leakage.life_fraction[:MAX_REGIME_ROWS])
        selection.channels = [
            replace(channel, role="conditions") if channel.column in conditions else channel
            for channel in selection.channels
        ]
    return selection


def _parse_channel(readings: Readings, column: str, layout: Layout) -> Channel:
    """Parse a column as numbers, or else as categories. Reject text in a mostly numeric column."""
    values, is_text = readings.parse_mixed(column)
    if not is_text.any():
        return Channel(column, values)
    numbers = values[np.isfinite(values)]
    is_numeric = len(numbers) >= is_text.sum() or len(np.unique(numbers)) > MAX_LEVELS // 3
    if column == layout.indicator or (is_numeric and column not in layout.covariates):
        readings.table.reject_text(column, readings.order[is_text])
    return Channel(column, *readings.parse_categories(column))


class ColumnClassifier:
    """A builder of a `ColumnSelection`, which gives each column a role or a reason to drop it."""

    def __init__(self, readings: Readings, leakage: LeakageDetector, layout: Layout) -> None:
        self.readings, self.layout, self.selection = readings, layout, ColumnSelection()
        self.leakage, self.failed = leakage, leakage.failed
        self.declared = {layout.indicator, *layout.keep, *layout.covariates, *layout.conditions}
        rows_to_failure = np.bincount(self.leakage.unit, minlength=len(self.failed)) - 1
        usable_rows = np.where(self.failed, rows_to_failure, readings.row_counts)
        max_delay = compute_max_start_delay(readings)
        self.late_row = readings.first_row + np.clip(usable_rows, 1, max_delay + 1)
        """The row of each unit from which a channel's first reading is late."""

    def add_channel(self, channel: Channel) -> None:
        """Add a channel to the selection with its role, or record why it is dropped."""
        readings, layout, column = self.readings, self.layout, channel.column
        start = readings.find_first(np.isfinite(channel.values))
        initial, is_late = readings.get_values(channel.values, start), start >= self.late_row
        changed = np.abs(channel.values - initial[readings.unit]) > 0
        role: Role = "conditions" if column in layout.conditions else "sensors"
        if column in layout.covariates:
            readings.reject_cells(column, changed, "but a covariate must be constant within a unit")
            role = "covariates"
        elif role == "sensors" and column != layout.indicator:
            is_static = not changed.any() and np.isnan(initial[is_late]).all()
            role = "covariates" if is_static else "sensors"
        fill_value = 0.0 if is_late.all() else float(np.median(initial[~is_late]))
        channel = replace(channel, role=role, fill_value=fill_value)
        if column == layout.indicator:
            self.selection.channels.append(channel)
            return

        reason, leak, warning = self._check_information(channel), None, None
        if not reason:
            leak, warning = self._check_leakage(channel, initial, bool(changed.any()))
        is_label = role == "covariates" and not leak and column not in self.declared
        if is_label and self.leakage.is_replicate_label(initial):
            raise DataError(
                f"{readings.table.source}: column {column!r} nearly determines the lifetimes. Pass "
                "it as --group if it labels replicates, as --covariate if it is a setting known in "
                "advance, or as --drop if it was derived from the lifetimes"
            )
        if leak:
            reason, warning = f"target leakage: {leak}", f"is kept despite target leakage: {leak}"
        elif not reason and channel.levels is None:
            reason = self._check_redundancy(channel) or self._check_coverage(initial, is_late)
        is_event_like = EVENT_LIKE_NAME.search(column)
        if reason and column not in self.declared:
            self.selection.dropped[column] = reason
            is_setting = role == "covariates" and channel.levels is None and not is_event_like
            if is_setting and np.ptp(initial[self.failed]) == 0:
                self.selection.constants[column] = float(initial[self.failed][0])
            return
        if len(channel.levels or ()) > 10 * MAX_LEVELS:
            reason = f"one of over {10 * MAX_LEVELS} categories, which is too many for an input"
            readings.reject_cells(column, np.isfinite(channel.values), reason)
        self.selection.channels.append(channel)
        if not warning and not layout.event and role == "covariates" and is_event_like:
            warning = "may be an event indicator; if so, pass it as --event"
        if warning:
            self.selection.suspicious[column] = warning

    def _check_information(self, channel: Channel) -> str | None:
        """Return a reason to drop a channel that is empty, constant, free text or an id."""
        values = channel.values[self.leakage.rows]
        if np.isnan(values).all():
            return "empty in the failed units"
        can_be_blank = channel.levels is not None and channel.role != "covariates"
        if np.nanmin(values) == np.nanmax(values) and not can_be_blank:
            return "constant" if self.failed.all() else "constant in the failed units"
        if len(channel.levels or ()) > MAX_LEVELS:
            return f"text with over {MAX_LEVELS} distinct values"
        if channel.role == "covariates" and len(channel.levels or ()) == len(self.readings.ids):
            return "a different label for each unit"
        return None

    def _check_leakage(
        self, channel: Channel, initial: Floats, varies: bool
    ) -> tuple[str | None, str | None]:
        """Describe the channel's target leakage, and any weaker sign of it."""
        leakage, is_categorical = self.leakage, channel.levels is not None
        if TARGET_NAME.search(channel.column):
            return "named like the target", None
        if not varies and leakage.is_outcome_label(initial, is_categorical):
            return "identifies the failed units", None
        if not varies and not is_categorical:
            return leakage.detect_unit_leak(initial), leakage.detect_unit_proxy(initial)
        if channel.role == "covariates":
            return None, None
        features = [channel.values[leakage.rows]]
        if is_categorical:
            codes = np.nan_to_num(features[0], nan=-1)
            levels = np.unique(codes)
            features = [1.0 * (codes == level) for level in levels] if len(levels) > 1 else []
        if leak := next(filter(None, map(leakage.detect_row_leak, features)), None):
            return leak, None
        return None, next(filter(None, map(leakage.detect_row_proxy, features)), None)

    def _check_coverage(self, initial: Floats, is_late: Bools) -> str | None:
        """Return a reason to drop a channel that many units lack or start late."""
        if (unobserved := np.isnan(initial)).mean() > MAX_UNOBSERVED_FRACTION:
            return f"never read in {unobserved.sum():,} of {len(initial):,} units"
        if is_late[self.failed].mean() > 0.5:
            return "first read late in most failed units"
        return None

    def _check_redundancy(self, channel: Channel) -> str | None:
        """Return a reason to drop a channel that is a row index or a copy of the time."""
        values = channel.values
        may_be_index = np.ptp(values) == len(values) - 1 or INDEX_NAME.fullmatch(channel.column)
        if may_be_index and np.all(values % 1 == 0) and len(np.unique(values)) == len(values):
            return "a row index"
        strides = (max(1, len(values) // 1000), 1)  # A subsample rules out most columns quickly.
        for time in self.readings.age, self.readings.time:
            if all(is_linear(time[::stride], values[::stride], 1e-6) for stride in strides):
                return "a linear function of time"
        return None

"""The table of lifetimes, which every kind of input fills.

Flags or a log split each machine's readings into lifetimes. A `--life` or `--rul` column or a
threshold then sets their exits, and start/stop rows or a life table set their entries.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise

import numpy as np
import pandas as pd

from rulbench.core import Bools, Floats, Ints
from rulbench.errors import DataError
from rulbench.userdata.infer.event_indicator import Events, find_flagged_events
from rulbench.userdata.infer.failure_ages import Threshold, parse_life_column, parse_rul_column
from rulbench.userdata.infer.failure_log import FailureLog
from rulbench.userdata.infer.readings import Readings
from rulbench.userdata.layout import Layout

STEPS_PER_LIFETIME = 20
"""The minimum number of steps in the median lifetime, if rows are intervals and not readings."""


@dataclass(frozen=True, eq=False)
class Lifetimes:
    """One row per lifetime, sorted by machine and time. Row i describes unit i of `readings`."""

    readings: Readings
    """These hold each lifetime's id and `entry_age`."""
    machine_ids: list[str]
    groups: list[str]
    """The label in the `--group` column, or else the machine id."""
    exit_age: Floats
    failed: Bools
    replaced: Bools
    """Whether a planned replacement censors the lifetime."""
    uncounted: list[str]
    """The machines of the events that follow another with no reading in between."""
    indicator_rises: bool = True

    @cached_property
    def failure_age(self) -> Floats:
        """The exit age, or NaN for a right-censored lifetime."""
        return np.where(self.failed, self.exit_age, np.nan)

    @cached_property
    def is_renewal(self) -> Bools:
        """Whether each lifetime follows another of the same machine."""
        return np.array([False, *(a == b for a, b in pairwise(self.machine_ids))])

    @cached_property
    def latest(self) -> Ints:
        """The index of each machine's latest lifetime."""
        return np.flatnonzero(~np.append(self.is_renewal[1:], False))

    @property
    def in_service(self) -> Ints:
        """The indices of the lifetimes that have not ended."""
        return self.latest[~(self.failed | self.replaced)[self.latest]]


def infer_lifetimes(
    machines: Readings, layout: Layout, log: FailureLog | None, training: Lifetimes | None = None
) -> Lifetimes:
    """Fill the table of lifetimes. For a second table, pass the first's lifetimes as `training`."""
    installed = _parse_installation_times(machines, layout.installed)
    if log is not None:
        events = log.match_events(machines)
    else:
        has_rule = layout.life or layout.rul or layout.threshold is not None or training
        events = find_flagged_events(
            machines, machines.split_units(installed), layout, not has_rule
        )
    lifetimes = _set_stated_exits(_split_machines(machines, events, installed), layout)
    if layout.indicator and layout.threshold is not None:
        lifetimes = _set_crossings(lifetimes, layout, training)
    elif not training:
        lifetimes = _set_entries(lifetimes, layout)
    return _set_groups(lifetimes, layout.group) if layout.group and not training else lifetimes


def _parse_installation_times(machines: Readings, column: str | None) -> Floats:
    """Find each row's installation time, which may be given on any row of its unit, or NaN."""
    if not column:
        return np.full(len(machines.time), np.nan)
    stated = machines.parse_times(column)
    installed, first = (
        machines.fill_forward(stated),
        machines.get_first_valid(stated)[machines.unit],
    )
    installed = np.where(np.isnan(installed) & (first <= machines.time), first, installed)
    too_late = installed > machines.time + machines.axis.tolerance
    machines.reject_cells(column, too_late, "which is after this row's time")
    return installed


def _split_machines(machines: Readings, events: Events, installed: Floats) -> Lifetimes:
    """Start a lifetime at each installation and after each event, and end it at the next event."""
    axis, resumed = machines.axis, np.full(len(installed), np.nan)
    has_rows = events.next_row <= machines.last_row[events.machine]
    resumed[events.next_row[has_rows]] = events.resume_time[has_rows]
    rows = machines.split_units(installed, np.isfinite(resumed).cumsum())
    machine = machines.unit[rows.first_row]
    resumed, installed = resumed[rows.first_row], installed[rows.first_row]
    number, origin = np.arange(len(machine)) - np.searchsorted(machine, machine) + 1, resumed
    if axis.is_calendar:  # The time from a failure to the next reading is downtime.
        origin = np.where(number > 1, np.maximum(resumed, rows.implied_origin), resumed)
    origin = np.where(np.isnan(resumed) | (installed >= resumed), installed, origin)
    origin = np.where(np.isnan(origin), machines.origin[machine], origin)
    machine_ids, separator = [machines.ids[index] for index in machine], " #"
    while any(separator in name for name in machines.ids):
        separator += "#"
    labels = zip(machine_ids, number, np.bincount(machine)[machine], strict=True)
    ids = [f"{name}{separator}{index}" if count > 1 else name for name, index, count in labels]

    ending = np.flatnonzero(events.next_row > machines.first_row[events.machine])
    ended, first = np.unique(rows.unit[events.next_row[ending] - 1], return_index=True)
    uncounted = [machines.ids[index] for index in events.machine[np.delete(ending, first)]]
    exit_time, failed = np.full(len(machine), np.nan), np.zeros(len(machine), dtype=bool)
    exit_time[ended], failed[ended] = events.time[ending[first]], events.failed[ending[first]]
    next_origin = np.where(np.diff(machine, append=-1) == 0, np.roll(origin, -1), np.inf)
    has_event = exit_time <= next_origin + axis.tolerance  # Otherwise it was reinstalled earlier.
    exit_time = np.where(has_event, exit_time, rows.last_time)
    rows, downtime = _remove_downtime(replace(rows, ids=ids, origin=origin), events, exit_time)
    outcome = np.round(exit_time - origin - downtime, 10), has_event & failed, has_event & ~failed
    return Lifetimes(rows, machine_ids, machine_ids, *outcome, uncounted)


def _remove_downtime(rows: Readings, events: Events, exit_time: Floats) -> tuple[Readings, Floats]:
    """Remove the rows of downtime, and stop the age during them. Also return each unit's total."""
    if not events.is_down.any():
        return rows, np.zeros(len(exit_time))
    previous = np.roll(rows.time, 1)
    previous[rows.first_row] = np.maximum(rows.origin, rows.implied_origin)
    durations = (rows.time - previous) * events.is_down * (rows.time <= exit_time[rows.unit])
    downtime = np.asarray(pd.Series(durations).groupby(rows.unit).cumsum(), dtype=np.float64)
    kept = ~events.is_down
    kept[rows.first_row] |= rows.find_last(kept) < 0  # Every unit needs a row.
    fields = {name: getattr(rows, name)[kept] for name in ("unit", "time", "order", "duration")}
    return replace(rows, downtime=downtime[kept], **fields), downtime[rows.last_row]


def _set_stated_exits(lifetimes: Lifetimes, layout: Layout) -> Lifetimes:
    """Take the exits from `--life` or `--rul`, and censor those that are after the table's end."""
    readings, exit_age, failed = lifetimes.readings, lifetimes.exit_age, lifetimes.failed
    if column := layout.life or layout.rul:
        stated = (parse_life_column if layout.life else parse_rul_column)(readings, column)
        failed = failed if layout.event else np.isfinite(stated)
        exit_age = np.where(np.isnan(stated) | (~failed & (stated < exit_age)), exit_age, stated)
    is_known = readings.origin + exit_age <= readings.table.as_of + 1e-6 * readings.axis.interval
    exit_age, replaced = np.where(is_known, exit_age, readings.last_age), lifetimes.replaced
    return replace(
        lifetimes, exit_age=exit_age, failed=failed & is_known, replaced=replaced & is_known
    )


def _set_crossings(lifetimes: Lifetimes, layout: Layout, training: Lifetimes | None) -> Lifetimes:
    threshold = Threshold(lifetimes.readings, layout.indicator or "", layout.threshold or 0)
    if training or layout.direction:
        rises = training.indicator_rises if training else layout.direction == "rising"
    else:
        rises = threshold.infer_rises()
    age = threshold.compute_failure_ages(rises, lifetimes.failed)
    exit_age, failed = (
        np.fmin(lifetimes.exit_age, age),
        lifetimes.failed | (age <= lifetimes.exit_age),
    )
    return replace(lifetimes, exit_age=exit_age, failed=failed, indicator_rises=rises)


def _set_entries(lifetimes: Lifetimes, layout: Layout) -> Lifetimes:
    """Observe the units from age 0 if rows end intervals, as in a life table, and refine the step.

    A unit that fails on its first row was observed before it, and so were the others.
    """
    readings, axis = lifetimes.readings, lifetimes.readings.axis
    is_life_table, first_age = readings.row_counts.max() == 1, readings.first_age
    if not layout.start:
        from_new = (first_age > 0) & ((first_age <= 3 * axis.interval) | is_life_table)
        count = np.sum(from_new & (np.abs(lifetimes.failure_age - first_age) <= axis.tolerance))
        has_origin = layout.installed or not axis.assumes_new
        if not has_origin and count >= max(2, 0.25 * lifetimes.failed.sum()):
            raise DataError(
                f"{readings.table.source}: {count} units fail on their first row, so age cannot "
                "count from there. Pass the column of start times as --start or --installed"
            )
        if not has_origin or count < max(2, 0.05 * lifetimes.failed.sum()):
            return lifetimes
        readings = replace(readings, from_new=from_new)
    step = float(f"{np.median(readings.last_age - readings.entry_age) / STEPS_PER_LIFETIME:.1g}")
    step = (step if is_life_table else min(step, axis.interval)) or axis.interval
    axis = replace(axis, interval=step, tolerance=1e-6 * step)
    return replace(lifetimes, readings=replace(readings, axis=axis))


def _set_groups(lifetimes: Lifetimes, name: str) -> Lifetimes:
    readings, column = lifetimes.readings, lifetimes.readings.table.find_column(name, "--group")
    values, labels = readings.parse_categories(column)
    codes = readings.get_first_valid(values)
    differs = np.abs(values - codes[readings.unit]) > 0
    readings.reject_cells(column, differs, "but --group must be constant within a lifetime")
    groups = [labels[int(c)] if c >= 0 else lifetimes.groups[i] for i, c in enumerate(codes)]
    return replace(lifetimes, groups=groups)

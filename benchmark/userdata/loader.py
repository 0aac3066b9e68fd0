"""Conversion of a user's table to a task, under the same protocol as the published data sets."""

import re
from collections import Counter
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress
from pathlib import Path

import numpy as np
import pandas as pd

from rulbench.core import Bools, Facts, Floats, Ints, Unit
from rulbench.errors import ConfigurationError, DataError
from rulbench.task import Fleet, Task, cross_validation
from rulbench.userdata import Source
from rulbench.userdata.infer.column_roles import ColumnSelection, Role, select_columns
from rulbench.userdata.infer.cutoff import AsOf, truncate_table
from rulbench.userdata.infer.degradation_score import DegradationScore, detect_false_truncation
from rulbench.userdata.infer.failure_log import FailureLog, read_failure_log
from rulbench.userdata.infer.lifetimes import Lifetimes, infer_lifetimes
from rulbench.userdata.infer.readings import Readings
from rulbench.userdata.infer.resampling import Resampler, StackedHistories, choose_default_step
from rulbench.userdata.infer.sorting import sort_readings
from rulbench.userdata.infer.target_leakage import LeakageDetector
from rulbench.userdata.infer.unit_rows import UnitRows
from rulbench.userdata.layout import Layout, resolve_columns, validate_layout
from rulbench.userdata.read.files import get_table_name, read_table
from rulbench.userdata.read.reshape import reshape_table
from rulbench.userdata.summary import describe_failure, format_summary, list_notes

MIN_FAILED_UNITS = 3
"""One each for training, validation and testing."""
PROTOCOL = (
    "A user's fleet. Cross-validation tests each unit once, and keeps a machine's lifetimes in one "
    "fold. Readings are resampled to a regular step, and gaps are filled, from past readings only."
)


@dataclass(frozen=True, eq=False)
class UserFleet:
    """A fleet read from a user's table, with the inferences behind it."""

    name: str
    layout: Layout
    """The layout, with each column spelled as in the table."""
    facts: Facts
    lifetimes: Lifetimes
    failure_log: FailureLog | None
    selection: ColumnSelection
    resampler: Resampler
    included: Ints
    """The indices of the lifetimes that `histories` and `units` contain, in their order."""
    histories: StackedHistories
    as_of: AsOf | None
    unknown_age: tuple[int, ...] = ()
    """The indices of the lifetimes that are excluded because their readings start in mid-life."""

    @property
    def readings(self) -> Readings:
        return self.lifetimes.readings

    @cached_property
    def failure_age(self) -> Floats:
        """The age at which each of `units` failed, or NaN."""
        return np.maximum(self.lifetimes.failure_age[self.included], self.histories.last_time)

    @property
    def failed(self) -> Bools:
        return np.isfinite(self.failure_age)

    @cached_property
    def degradation(self) -> DegradationScore:
        max_new_age = max(2 * self.facts.step, 0.05 * float(np.nanmedian(self.failure_age)))
        known_new = self.failed & self.lifetimes.is_renewal[self.included]
        fitted_on = known_new if known_new.sum() >= 2 * MIN_FAILED_UNITS else self.failed
        return DegradationScore(self.histories, fitted_on, max_new_age)

    @cached_property
    def units(self) -> tuple[Unit, ...]:
        lifetimes = self.lifetimes
        counts = Counter(lifetimes.machine_ids[i] for i in self.included[self.failed]).values()
        # With fewer failed machines, no split could keep each machine's lifetimes together.
        use_machines = len(counts) >= MIN_FAILED_UNITS or sum(count > 1 for count in counts) == 2
        ends = np.maximum(lifetimes.exit_age[self.included], self.histories.last_time).tolist()
        units = []
        for position, (index, end) in enumerate(zip(self.included, ends, strict=True)):
            name, group = self.readings.ids[index], lifetimes.groups[index]
            has_group = self.layout.group or (use_machines and group != name)
            life, survived = (end, None) if lifetimes.failed[index] else (None, end)
            history = self.histories.get_history(position)
            units.append(Unit(name, history, life, group if has_group else None, survived))
        return tuple(units)

    @cached_property
    def notes(self) -> tuple[str, ...]:
        """The dropped columns, warnings and preprocessing steps, each as "label: text"."""
        return tuple(list_notes(self))

    @cached_property
    def summary(self) -> str:
        return format_summary(self)

    @cached_property
    def task(self) -> Task:
        fleet = Fleet(self.facts, self.units, cross_validation(self.units), self.notes)
        return Task(self.name, f"Your fleet: {self.name}", lambda: fleet, PROTOCOL)


def read_fleet(
    source: Source, layout: Layout, as_of: AsOf | None = None, optional: tuple[str, ...] = ()
) -> UserFleet:
    """Read a fleet from the rows up to `as_of`. The columns of `optional` fields may be absent."""
    lifetimes, resolved, log = _read_lifetimes(source, layout, as_of, optional)
    readings = lifetimes.readings
    failed = lifetimes.failure_age > readings.entry_age + readings.axis.tolerance
    failure_age = np.where(failed, lifetimes.failure_age, np.nan)
    _check_failure_count(lifetimes, failed, resolved)

    groups = lifetimes.groups
    selection = select_columns(readings, LeakageDetector(readings, failure_age, groups), resolved)
    step = layout.step or choose_default_step(readings, selection.channels)
    if step >= (longest := np.nanmax(failure_age)):
        raise ConfigurationError(
            f"--step must be below the longest lifetime, {longest:g}, got {step:g}"
        )
    facts = _build_facts(readings, selection, resolved, step)

    resampler = Resampler(readings, selection.channels, step)
    end_age = np.fmin(failure_age, readings.last_age + step - 2 * resampler.tolerance)
    end_age = np.where(failed, end_age, np.minimum(resampler.last_observed_age, lifetimes.exit_age))
    end_age[lifetimes.failure_age <= resampler.entry_age + resampler.tolerance] = np.nan
    counts = resampler.count_rows(end_age)
    included = np.flatnonzero(counts)
    _check_failure_count(lifetimes, failed & (counts > 0), resolved)
    histories = resampler.sample_histories(resampler.entry_age, counts)
    assumes_age = not (layout.time_is or layout.start or readings.axis.assumes_new)
    if assumes_age and detect_false_truncation(histories, failed[included]):
        raise DataError(
            f"{readings.table.source}: many units start far from 0 in {resolved.time!r} but appear "
            "new. Pass --time-is date if it is a shared calendar, or --time-is age if it is age"
        )
    name = _build_task_name(source)
    fleet = UserFleet(
        name, resolved, facts, lifetimes, log, selection, resampler, included, histories, as_of
    )
    return _exclude_unknown_ages(fleet, counts) if readings.axis.assumes_new else fleet


def read_outcomes(source: Source, layout: Layout, fleet: UserFleet) -> pd.DataFrame:
    """Read what the whole table shows of the units in service in `fleet`, which has an `as_of`.

    The index is the machine id. `duration` is the further age observed after the unit's last known
    reading, and `failed` is whether that ended in a failure.
    """
    known, running = fleet.lifetimes, fleet.lifetimes.in_service
    if layout.threshold is not None:
        layout = replace(layout, direction="rising" if known.indicator_rises else "falling")
    full = _read_lifetimes(source, layout)[0]
    ids, rows = [known.machine_ids[index] for index in running], full.readings
    last_row = fleet.resampler.last_observed_row
    time = known.readings.time[np.where(last_row < 0, known.readings.last_row, last_row)[running]]
    machine, machine_ids = pd.factorize(pd.Index(full.machine_ids))
    index = machine_ids.get_indexer(pd.Index(ids))
    machines = UnitRows(machine[rows.unit], rows.time)
    row = np.minimum(machines.search_times(index, time), machines.last_row[index])
    duration = full.exit_age[rows.unit[row]] - rows.age[row] + rows.time[row] - time
    outcomes = {"duration": np.maximum(duration, 0), "failed": full.failed[rows.unit[row]]}
    return pd.DataFrame(outcomes, pd.Index(ids, name="unit"))


def _read_lifetimes(
    source: Source, layout: Layout, as_of: AsOf | None = None, optional: tuple[str, ...] = ()
) -> tuple[Lifetimes, Layout, FailureLog | None]:
    """Read the readings and the table of lifetimes, with the resolved layout and any event log."""
    validate_layout(layout)
    table = read_table(source, layout)
    table = table if as_of is None else truncate_table(table, layout, as_of)
    table, resolved = reshape_table(table, layout)
    if layout.failures is not None:  # These options then name columns of the failure log.
        resolved = replace(resolved, life=None, event=None)
    resolved = resolve_columns(resolved, table, optional)
    machines = sort_readings(table, resolved)
    log = read_failure_log(layout, machines)
    return infer_lifetimes(machines, resolved, log), resolved, log


def _exclude_unknown_ages(fleet: UserFleet, counts: Ints) -> UserFleet:
    """Exclude the lifetimes that are clearly degraded where their age is assumed to be 0."""
    degraded = fleet.degradation.detect_anomalies(fleet.histories, assumes_new=False)[0]
    degraded &= ~fleet.lifetimes.is_renewal[fleet.included]
    if not degraded.any() or fleet.failed[~degraded].sum() < MIN_FAILED_UNITS:
        return fleet
    included, excluded, counts = fleet.included[~degraded], fleet.included[degraded], counts.copy()
    counts[excluded] = 0
    histories = fleet.resampler.sample_histories(fleet.resampler.entry_age, counts)
    return replace(fleet, included=included, histories=histories, unknown_age=tuple(excluded))


def _check_failure_count(lifetimes: Lifetimes, failed: Bools, layout: Layout) -> None:
    table = lifetimes.readings.table
    if failed.sum() < MIN_FAILED_UNITS:
        row_numbers = table.cells.index.get_level_values(-1)
        raise DataError(
            f"{table.source}, rows {row_numbers.min()} to {row_numbers.max()}: too few units. At "
            f"least {MIN_FAILED_UNITS} must fail after their first reading, but {failed.sum()} of "
            f"{len(failed)} do. Failure is {describe_failure(lifetimes, layout)}"
        )
    if layout.group and (count := len(set(compress(lifetimes.groups, failed)))) < MIN_FAILED_UNITS:
        raise DataError(
            f"{table.source}: --group {layout.group} needs a failure in at least "
            f"{MIN_FAILED_UNITS} groups, for training, validation and testing, but has {count}"
        )


def _build_facts(
    readings: Readings, selection: ColumnSelection, layout: Layout, step: float
) -> Facts:
    def get_names(role: Role) -> tuple[str, ...]:
        return tuple(name for c in selection.channels if c.role == role for name in c.names)

    if not (get_names("sensors") or layout.start or readings.row_counts.max() == 1):
        reasons = "".join(f"; dropped {name}: {text}" for name, text in selection.dropped.items())
        raise DataError(
            f"{readings.table.source}: no sensor column remains{reasons}. For start/stop rows, "
            "pass --start. In a life table, give each row its own id, and the machine as --group"
        )
    return Facts(
        time_unit=readings.axis.time_unit,
        step=float(step),
        sensors=get_names("sensors"),
        conditions=get_names("conditions"),
        covariates=get_names("covariates"),
        indicator=None if layout.threshold is None else layout.indicator,
        threshold=layout.threshold,
        cap=layout.cap,
        censoring="worn" if layout.censoring == "worn" else "unrelated",
    )


def _build_task_name(source: Source) -> str:
    """Build a name that is a portable file name, and does not collide with the index page."""
    name = "" if isinstance(source, pd.DataFrame) else get_table_name(Path(source).absolute())
    name = re.sub(r"[^\w-]+", "-", name).strip("-")[:60] or "data"
    is_reserved = re.fullmatch(r"readme|con|prn|aux|nul|com\d|lpt\d", name, re.IGNORECASE)
    return f"{name}-data" if is_reserved else name

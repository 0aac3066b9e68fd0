"""Reading of an event log: a second table with one row per failure or planned replacement."""

import re
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from rulbench.core import Bools, Floats, Ints
from rulbench.errors import DataError
from rulbench.userdata.infer import event_indicator
from rulbench.userdata.infer.event_indicator import FAILED, RENEWED, RUNNING, Events
from rulbench.userdata.infer.readings import Readings
from rulbench.userdata.layout import Layout
from rulbench.userdata.read.files import read_table
from rulbench.userdata.read.table import FILE_COLUMN, Table

PLANNED_VALUE = re.compile(r"(preventa?t?ive|planned|scheduled|pm|inspection)\b")


@dataclass(frozen=True, eq=False)
class FailureLog:
    """The machine and the time of each event, and whether it is a failure."""

    source: str
    machine_ids: list[str]
    time: Floats
    failed: Bools

    def match_events(self, machines: Readings) -> Events:
        """Locate the events in `machines`. A date with no time follows that day's readings."""
        machine = _match_machines(self.machine_ids, machines)
        order = np.lexsort((~self.failed, self.time, machine))[np.sum(machine < 0) :]
        machine, time = machine[order], self.time[order]
        if machines.axis.kind == "timestamps" and not np.any(time % 24):
            day_end = machines.search_times(machine, time + 24) - 1
            has_reading = day_end >= machines.first_row[machine]
            time = np.where(has_reading, np.maximum(time, machines.time[day_end]), time)
        next_row = machines.search_times(machine, time + machines.axis.tolerance)
        is_down = np.zeros(len(machines.time), dtype=bool)
        return Events(machine, time, self.failed[order], time, next_row, is_down)


def read_failure_log(layout: Layout, machines: Readings) -> FailureLog | None:
    """Read `layout.failures` up to the readings' `as_of`."""
    if layout.failures is None:
        return None
    time_name, as_of = layout.life or layout.time, machines.table.as_of
    table = read_table(layout.failures, replace(layout, time=time_name, sheet=None))
    if layout.wide or layout.unit in (None, FILE_COLUMN):
        unit = table.match_column(layout.unit) or table.match_column("unit") or table.columns[0]
    else:
        unit = table.find_column(layout.unit, "--unit")
    event = table.find_column(layout.event, "--event") if layout.event else None
    others = [name for name in table.columns if name not in (unit, event)]
    time_column = _find_time_column(table, others, layout, machines)
    time = machines.axis.parse_column(table, time_column)
    table, time = table.select_rows(np.flatnonzero(~(time > as_of))), time[~(time > as_of)]
    if event and len(table):
        state = event_indicator.parse_states(table, event, layout, is_log=True)
        event_indicator.check_polarity(table, event, layout)
    else:
        state = np.where(np.isnan(time), np.nan, FAILED)
        if name := next((name for name in others if _has_non_failures(table, name)), None):
            raise DataError(
                f"{table.source}: column {name!r} suggests that only some rows are failures. "
                "Pass it as --event, or keep only the failures in this table"
            )
    is_event, (codes, names) = np.isin(state, (FAILED, RENEWED)), table.encode_labels(unit)
    table.reject_cells(time_column, is_event & np.isnan(time), "but an event needs a time")
    table.reject_cells(unit, is_event & (codes < 0), "but an event needs a unit")
    ids, machine = (
        [names[code] for code in codes[is_event]],
        _match_machines([*names, ""], machines)[codes],
    )
    if ids and np.all(machine[is_event] < 0):
        raise DataError(
            f"none of the units in {table.source} is in {machines.table.source}. Use the same ids "
            f"in both: found {ids[0]!r} and {machines.ids[0]!r}"
        )
    if event and not layout.running_value:
        is_inside = (machines.first_time[machine] < time) & (time < machines.last_time[machine])
        reason = "and readings follow. Pass it as --renewal-value, or else as --running-value"
        table.reject_cells(event, (state == RUNNING) & (machine >= 0) & is_inside, reason)
    return FailureLog(table.source, ids, time[is_event], state[is_event] == FAILED)


def _match_machines(names: list[str], machines: Readings) -> Ints:
    """Find the index of each machine in any letter case, or -1."""
    ids = pd.Index([name.casefold() for name in machines.ids])
    return ids.get_indexer(pd.Index([name.casefold() for name in names]))


def _has_non_failures(table: Table, column: str) -> bool:
    values = set(table.encode_categories(column)[1])
    if event_indicator.EVENT_LIKE_NAME.search(column) and 1 < len(values) <= 3:
        return bool(values & {*event_indicator.FALSE_VALUES, *event_indicator.RUNNING_VALUES})
    return any(map(PLANNED_VALUE.match, values))


def _find_time_column(table: Table, columns: list[str], layout: Layout, machines: Readings) -> str:
    """Find the `--life` column, or else the `--time` column, or else the only column of times."""
    if layout.life or table.match_column(layout.time):
        return table.find_column(layout.life or layout.time, "--life")
    time_columns = []
    for column in columns:
        with suppress(DataError):
            if len(columns) == 1 or np.isfinite(machines.axis.parse_column(table, column)).any():
                time_columns.append(column)
    if len(time_columns) != 1:
        raise table.build_column_error("pass the column of failure times as --life")
    return time_columns[0]

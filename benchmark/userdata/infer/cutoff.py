"""Truncation of a table to what was known at a given time, for a backtest."""

from contextlib import suppress
from dataclasses import replace
from datetime import date

import numpy as np
import pandas as pd

from rulbench.errors import ConfigurationError, DataError
from rulbench.userdata.infer.sorting import accumulate_restarts
from rulbench.userdata.layout import Layout
from rulbench.userdata.read.reshape import find_unit_column
from rulbench.userdata.read.table import Table
from rulbench.userdata.read.time_parsing import parse_time_column

type AsOf = str | float | date
"""A number on the scale of the time column, or a date."""


def truncate_table(table: Table, layout: Layout, as_of: AsOf) -> Table:
    """Remove the rows after `as_of`. An interval that spans it is kept, without its event."""
    (time, clock), cells, limit = parse_time_column(table, layout), table.cells, np.nan
    with suppress(DataError):
        (limit,) = clock.parse_column(Table(pd.DataFrame({"t": [as_of]}), "", None, {"."}), "t")
    if np.isnan(limit):
        example = {"numbers": "500", "timestamps": "2025-01-31", "durations": "500:00:00"}
        raise ConfigurationError(f"--as-of must be like {example[clock.kind]}, got {as_of!r}")
    if layout.wide:
        is_kept, ongoing = ~(time > limit), list(cells.columns[cells[time > limit].notna().any()])
    else:
        unit, ids = table.encode_labels(find_unit_column(table, layout))
        installed, start = np.zeros(len(time)), time
        if layout.installed:
            installed = clock.parse_column(table, table.find_column(layout.installed))
        if layout.start:
            start = clock.parse_column(table, table.find_column(layout.start, "--start"))
        elif len(np.unique(unit + 1j * installed)) == len(table):  # A life table.
            start = installed
        with suppress(DataError):  # An invalid flag matters only if its row is kept.
            offsets = accumulate_restarts(table, layout, clock, unit, time, start)
            time, start = time + offsets, start + offsets
        is_kept, is_ongoing = ~(time > limit) | (start < limit), (time > limit) & (unit >= 0)
        is_new_part = (installed >= limit) & bool(layout.installed)
        ongoing = [ids[code] for code in np.unique(unit[is_ongoing & ~is_new_part])]
        if (event := table.match_column(layout.event)) and np.any(is_kept & is_ongoing):
            cells = cells.assign(**{event: cells[event].astype("string").mask(is_ongoing)})
    if not is_kept.any():
        raise ConfigurationError(f"--as-of {as_of} is before every row of {table.source}")
    table = Table.from_cells(cells[is_kept], table.source, layout.decimal)
    return replace(table, as_of=float(limit), ongoing_ids=frozenset(ongoing))

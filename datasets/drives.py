"""Hard drives in Backblaze's data centers, 2013 to 2016. Most are right-censored."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rulbench.core import Facts, Floats, History, Ints, Unit
from rulbench.datasets.parts.data_source import DataSource, build_github_url
from rulbench.datasets.parts.r_data import read_data_frame
from rulbench.datasets.parts.resampling import fill_forward, sample_latest_reading
from rulbench.task import Fleet, Task, cross_validation

MIRROR = build_github_url(
    "boennecd/dynamichazard", "3c5964085e3d3c458710f0b5c60355793188b377", "data/"
)
SOURCE = DataSource("Backblaze drive", "drives", mirrors=(MIRROR,))
DRIVE_MODEL = "ST4000DM000"
SMART_COLUMNS = tuple(f"smart_{number}" for number in (5, 12, 187, 188, 189, 197, 198))
"""The only columns that methods receive. The source's counts and last dates leak the target."""
FACTS = Facts("day", 30.0, tuple(f"log_{name}" for name in SMART_COLUMNS), cap=180.0)
HOURS_PER_DAY = 24

type Columns = Mapping[str, NDArray[Any]]


def transform_smart_values(intervals: Columns, first_indices: Ints) -> Floats:
    """Compute log(1 + x) of the SMART values, forward-filled within each drive from 0."""
    values = np.column_stack([intervals[name] for name in SMART_COLUMNS])
    values[first_indices] = np.nan_to_num(values[first_indices])
    return np.asarray(np.log1p(np.column_stack([fill_forward(column) for column in values.T])))


def build_drives(intervals: Columns) -> tuple[list[Unit], list[bool]]:
    """Build the drives that are observed at a grid age, and list whether each other drive failed.

    `intervals` is in counting-process format: values apply from `tstart` to `tstop`, in power-on
    hours. A drive's intervals are contiguous and ordered, and the last one has the flag `fails`.
    """
    serials = intervals["serial_number"]
    first = np.flatnonzero(np.append(True, serials[1:] != serials[:-1]))
    last = np.append(first[1:], len(serials)) - 1
    sensors = transform_smart_values(intervals, first)
    start_ages = intervals["tstart"] / HOURS_PER_DAY
    exit_ages, failed = intervals["tstop"][last] / HOURS_PER_DAY, intervals["fails"][last] > 0
    grid = np.arange(FACTS.step, exit_ages.max(), FACTS.step)
    grid_start, grid_stop = np.searchsorted(grid, [start_ages[first], exit_ages])
    units = []
    for drive in np.flatnonzero(grid_start < grid_stop):
        rows = slice(first[drive], last[drive] + 1)
        ages = grid[grid_start[drive] : grid_stop[drive]]
        history = History(ages, sample_latest_reading(start_ages[rows], sensors[rows], ages))
        serial, exit_age = str(serials[first[drive]]), float(exit_ages[drive])
        if failed[drive]:
            units.append(Unit(serial, history, exit_age))
        else:
            units.append(Unit(serial, history, None, survived=exit_age))
    return units, failed[grid_start >= grid_stop].tolist()


def load() -> Fleet:
    """Load the drives of one model, with a quarter of them as the test set."""
    columns = read_data_frame(SOURCE.read_files()["hds.rda"], "hds")
    is_selected = columns["model"] == DRIVE_MODEL
    names = ("serial_number", "tstart", "tstop", "fails", *SMART_COLUMNS)
    units, excluded_events = build_drives({name: columns[name][is_selected] for name in names})
    note = (
        f"{len(excluded_events):,} drives, {sum(excluded_events):,} of them failed, are excluded: "
        f"they were not under observation at any multiple of {FACTS.step:g} days of age."
    )
    return Fleet(FACTS, tuple(units), cross_validation(units, folds=4)[:1], (note,))


TASK = Task(
    name="drives",
    title="Backblaze hard drives: 36,302 of one model, of which 4% fail",
    load=load,
    present=SOURCE.is_present,
    protocol=(
        "Seagate ST4000DM000 drives in Backblaze's data centers, from April 2013 to September "
        "2016. A drive fails when Backblaze marks it as failed; the other drives are "
        "right-censored where their records end. Age is power-on time. Each time step of 30 days "
        "has the latest of seven SMART values, as log(1 + x). 4% of the drives are left-truncated: "
        "their observation starts after their first month. A fixed quarter of the drives, failed "
        "or not, are the test units, and RUL is capped at 180 days. Data: Backblaze Drive Stats, "
        "as prepared by B. Christoffersen for the R package `dynamichazard`."
    ),
    family="drives",
    citation=(
        "Backblaze, Drive Stats, 2013 to 2016; B. Christoffersen, dynamichazard: dynamic hazard "
        "models using state space models, *Journal of Statistical Software* 99(7):1-38, 2021, doi "
        "10.18637/jss.v099.i07. Terms: cite Backblaze, accept sole responsibility for your use, "
        "and do not sell the data; the R package is GPL-2."
    ),
)

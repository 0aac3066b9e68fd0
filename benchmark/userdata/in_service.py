"""In-service units: the history of each up to its latest reading, and its data-quality status."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from rulbench.core import Floats, History, Ints, Unit
from rulbench.errors import DataError
from rulbench.evaluation.sensor_offsets import OffsetDetector
from rulbench.userdata import Source
from rulbench.userdata.infer import quality_checks
from rulbench.userdata.infer.cutoff import AsOf
from rulbench.userdata.infer.lifetimes import Lifetimes, infer_lifetimes
from rulbench.userdata.infer.resampling import Resampler, StackedHistories
from rulbench.userdata.infer.sorting import sort_readings
from rulbench.userdata.layout import Layout, resolve_columns
from rulbench.userdata.loader import UserFleet, read_fleet
from rulbench.userdata.read.files import read_table
from rulbench.userdata.read.reshape import reshape_table

MAX_RECENT_FRACTION = 0.25
"""A table that spans less than this fraction of the median lifetime may be a recent export."""
MAX_RELATIVE_OFFSET = 0.4
"""As a fraction of a sensor's change over a lifetime. A smaller offset only widens the interval."""
STARTS_DEGRADED = "degraded at its first reading: pass --installed, or its full history"
UNKNOWN_AGE = "age unknown, as only recent readings are given: pass --installed"
RECOVERED = "readings recover with no recorded failure: record the overhaul in --installed"


@dataclass(frozen=True, eq=False)
class InServiceUnits:
    """The machines to forecast, and the units to train on."""

    fleet: UserFleet
    table: pd.DataFrame
    """One row per machine: `unit`, `status`, and the `age` and `time` of its latest reading."""
    histories: dict[str, History]
    """The histories of the machines whose status is "ok", in the order of `table`."""
    training_units: tuple[Unit, ...]
    """The fleet's units, and those of a second table as right-censored units."""


def read_in_service_units(
    data: Source, layout: Layout, in_service: Source | None = None, as_of: AsOf | None = None
) -> InServiceUnits:
    """Read the machines of `in_service`, or else those of `data` that have not failed."""
    continued: dict[int, int] = {}
    if in_service is None:
        fleet = read_fleet(data, layout, as_of)
        lifetimes, resampler = fleet.lifetimes, fleet.resampler
        running = lifetimes.in_service
    else:
        fleet = read_fleet(data, layout, optional=("installed",))
        lifetimes, continued = _read_second_table(in_service, layout, fleet)
        channels = [c.with_readings(lifetimes.readings) for c in fleet.selection.channels]
        resampler = Resampler(lifetimes.readings, channels, fleet.facts.step)
        running = lifetimes.latest
    if not len(running):
        raise DataError("every unit has failed: mark censoring with --event, or pass --in-service")
    readings, last_observed = lifetimes.readings, resampler.last_observed_row
    sampled, stacked = _sample_to_latest_reading(resampler, running, fleet, continued)
    statuses = _run_quality_checks(fleet, lifetimes, resampler, running, sampled, stacked)
    if in_service is not None and not layout.installed and _is_recent_export(lifetimes, fleet):
        statuses = {i: UNKNOWN_AGE for i in running.tolist() if i not in continued} | statuses

    units, histories = fleet.units, {}
    existing = dict(zip(fleet.included.tolist(), units, strict=True)) if in_service is None else {}
    for position, index in enumerate(sampled.tolist()):
        # The fleet already has this history if the latest reading is on its grid.
        is_same = index in existing and existing[index].entry == stacked.first_time[position]
        histories[index] = existing[index].history if is_same else stacked.get_history(position)
    statuses = _find_shifted_sensors(fleet, histories) | statuses
    rows = np.where(last_observed < 0, readings.last_row, last_observed)[running]
    table = pd.DataFrame(
        {
            "unit": [lifetimes.machine_ids[index] for index in running],
            "status": [statuses.get(index, "ok") for index in running],
            "age": readings.age[rows],
            "time": (readings.time if layout.time else readings.age)[rows],
        }
    )

    if in_service is not None:
        known_age = [i for i in histories if statuses.get(i) not in (STARTS_DEGRADED, UNKNOWN_AGE)]
        censored = [i for i in known_age if np.isnan(lifetimes.failure_age[i])]
        replaced = {fleet.readings.ids[continued[i]] for i in censored if i in continued}
        units = tuple(unit for unit in units if unit.id not in replaced)
        # No label contains a tab, so these ids cannot collide with those of the first table.
        units += tuple(Unit(f"{readings.ids[i]}\t", histories[i], None) for i in censored)
    valid = {lifetimes.machine_ids[i]: histories[i] for i in histories if i not in statuses}
    return InServiceUnits(fleet, table, valid, units)


def _read_second_table(
    source: Source, layout: Layout, fleet: UserFleet
) -> tuple[Lifetimes, dict[int, int]]:
    """Read the lifetimes of `--in-service`, and map those that continue one of `fleet` to it."""
    axis = fleet.readings.axis
    table, resolved = reshape_table(read_table(source, layout), layout)
    optional = ("rul", "event", "installed") if fleet.layout.installed else ("rul", "event")
    resolved = replace(resolved, life=None, conditions=(), covariates=(), drop=(), keep=())
    resolved = resolve_columns(resolved, table, optional)
    machines = sort_readings(table, resolved, axis)
    # Only on a shared calendar is the same id certain to be the same machine.
    log = fleet.failure_log if axis.is_calendar else None
    lifetimes = infer_lifetimes(machines, replace(resolved, rul=None), log, fleet.lifetimes)
    return _join_lifetimes(lifetimes, machines.origin, fleet) if layout.time else (lifetimes, {})


def _join_lifetimes(
    lifetimes: Lifetimes, default_origin: Floats, fleet: UserFleet
) -> tuple[Lifetimes, dict[int, int]]:
    """Correct the ages of the machines that are also in `fleet`, and map continued lifetimes."""
    readings, earlier = lifetimes.readings, fleet.readings
    index_by_id = {fleet.lifetimes.machine_ids[i].casefold(): i for i in fleet.lifetimes.latest}
    records_repairs = bool(fleet.layout.event or fleet.failure_log)
    origin, continued = readings.origin.copy(), {}
    for machine, new in enumerate(lifetimes.latest):
        old = index_by_id.get(lifetimes.machine_ids[new].casefold())
        if old is None or lifetimes.is_renewal[new]:
            continue
        if origin[new] not in (default_origin[machine], earlier.origin[old]):
            continue  # The machine was reinstalled or repaired in between.
        start, end = readings.first_time[new], readings.last_time[new]
        old_start, old_end = earlier.first_time[old], earlier.last_time[old]
        if np.isnan(fleet.lifetimes.failure_age[old]):
            if start > old_start and end >= old_end:
                continued[new], origin[new] = old, earlier.origin[old]
        elif records_repairs and start > old_end and not earlier.axis.assumes_new:
            origin[new] = old_end
    return replace(lifetimes, readings=replace(readings, origin=origin)), continued


def _is_recent_export(lifetimes: Lifetimes, fleet: UserFleet) -> bool:
    """Check whether all histories span one short period, and no sensor shows degradation."""
    readings = lifetimes.readings
    start, end, axis = readings.first_time, readings.last_time, readings.axis
    aligned = max(np.ptp(start), np.ptp(end)) <= axis.interval
    short = end.max() - start.min() < MAX_RECENT_FRACTION * np.nanmedian(fleet.failure_age)
    return bool(axis.is_calendar and aligned and short and not fleet.degradation.weights.any())


def _sample_to_latest_reading(
    resampler: Resampler, running: Ints, fleet: UserFleet, continued: dict[int, int]
) -> tuple[Ints, StackedHistories]:
    """Sample the running lifetimes that have readings, on grids that end at the latest reading.

    Return their indices and histories. A continued history starts with its rows from `fleet`.
    """
    entry_age = resampler.entry_age
    start_age, counts = resampler.align_grid(running, resampler.last_observed_age[running])
    if not counts.any():
        raise DataError(f"{resampler.readings.table.source}: no in-service unit has a reading")
    start_age = np.where(start_age - entry_age <= resampler.tolerance, entry_age, start_age)
    sampled, tail = np.flatnonzero(counts), resampler.sample_histories(start_age, counts)
    if not (new := [i for i in sorted(continued, key=continued.__getitem__) if counts[i]]):
        return sampled, tail
    old = np.array([continued[index] for index in new])
    head_start, head_counts = fleet.resampler.align_grid(old, start_age[new] - resampler.step)
    head = fleet.resampler.sample_histories(head_start, head_counts)
    unit = np.append(np.repeat(np.searchsorted(sampled, new), head_counts[old]), tail.unit)
    order = np.argsort(unit, kind="stable")
    return sampled, StackedHistories(
        unit[order],
        np.append(head.time, tail.time)[order],
        np.vstack([head.sensors, tail.sensors])[order],
        np.vstack([head.conditions, tail.conditions])[order],
        tail.covariates,
    )


def _run_quality_checks(
    fleet: UserFleet,
    lifetimes: Lifetimes,
    resampler: Resampler,
    running: Ints,
    sampled: Ints,
    histories: StackedHistories,
) -> dict[int, str]:
    """Map each withheld lifetime to its first failed check. `histories` are those of `sampled`."""
    readings, facts, observed = lifetimes.readings, fleet.facts, fleet.failure_age[fleet.failed]
    degraded, recovered = fleet.degradation.detect_anomalies(histories, readings.axis.assumes_new)
    by_history: list[tuple[int | np.intp, str]] = [
        *quality_checks.find_out_of_range_units(histories, fleet.histories, fleet.failed, facts),
        *((index, STARTS_DEGRADED) for index in np.flatnonzero(degraded)),
        *((index, RECOVERED) for index in np.flatnonzero(recovered)),
        *quality_checks.find_old_units(histories.last_time, observed, facts.time_unit),
    ]
    findings = [
        *((i, "has already failed") for i in running[np.isfinite(lifetimes.failure_age[running])]),
        *quality_checks.find_stale_units(readings, running, observed),
        *quality_checks.find_missing_channels(resampler, fleet.resampler, observed),
        *quality_checks.find_changed_constants(readings, running, fleet.selection.constants),
        *((sampled[index], status) for index, status in by_history),
        *((index, "no sensor was read") for index in np.setdiff1d(running, sampled)),
    ]
    return {int(index): status for index, status in reversed(findings)}


def _find_shifted_sensors(fleet: UserFleet, histories: dict[int, History]) -> dict[int, str]:
    """Map each lifetime with a large offset, in a sensor with a clear trend, to its status."""
    detector = OffsetDetector(fleet.units, fleet.facts.step)
    offsets = detector.estimate_offsets(list(histories.values()))
    change = detector.lifetime_change
    is_large = (np.abs(offsets) > MAX_RELATIVE_OFFSET * change) & (change > 2 * detector.tolerance)
    indices, statuses = list(histories), {}
    for row, column in np.argwhere(is_large):
        finding = f"starts {offsets[row, column]:+.3g} from its level on other units"
        statuses[indices[row]] = f"{fleet.facts.sensors[column]} {finding}: check its zero"
    return statuses

"""The summary of how a user's table was interpreted, which is printed before training."""

import textwrap
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from rulbench.core import Ints
from rulbench.userdata.infer.lifetimes import Lifetimes
from rulbench.userdata.layout import Layout
from rulbench.userdata.read.table import format_count, format_names
lazy from rulbench.userdata.loader import UserFleet


def format_summary(fleet: UserFleet) -> str:
    """Format the units, lifetimes, channels and notes of a fleet as plain text."""
    facts, readings = fleet.facts, fleet.readings
    units = f"{fleet.failed.sum()} failed, {np.sum(~fleet.failed)} censored"
    if (machine_count := len(set(fleet.lifetimes.machine_ids))) < len(readings.ids):
        units += f": {len(readings.ids)} lifetimes of {format_count(machine_count, 'machines')}"
    shortest, median, longest = np.quantile(fleet.failure_age[fleet.failed], [0, 0.5, 1])
    step = f"one row every {format_count(facts.step, facts.time_unit)}"
    if readings.axis.assumes_new and not (fleet.layout.installed or fleet.layout.start):
        step += "; age counts from each unit's first reading (see --installed)"
    entries = [
        ("Units", units),
        ("Failure", describe_failure(fleet.lifetimes, fleet.layout)),
        ("Lifetimes", f"{shortest:g} to {longest:g} {facts.time_unit}, median {median:g}"),
        ("Step", step),
        ("Sensors", format_names(facts.sensors, 60)),
        ("Conditions", format_names(facts.conditions, 60)),
        ("Covariates", format_names(facts.covariates, 60)),
        *(note.split(": ", 1) for note in fleet.notes),
    ]
    if any("--drop" not in reason for reason in fleet.selection.dropped.values()):
        entries.append(("", "To use a dropped column, pass --keep COLUMN."))
    lines = [f"Read {len(readings.age):,} rows from {readings.table.source}"]
    wrapper = textwrap.TextWrapper(100, break_on_hyphens=False, break_long_words=False)
    for label, text in entries:
        wrapper.initial_indent, wrapper.subsequent_indent = f"  {label:12}", " " * 14
        lines.append(wrapper.fill(text))
    return "\n".join(lines)


def describe_failure(lifetimes: Lifetimes, layout: Layout) -> str:
    """Describe the options that define failure."""
    log = layout.failures if isinstance(layout.failures, str | Path) else "the DataFrame"
    verb = "rises" if lifetimes.indicator_rises else "falls"
    rules = [
        layout.failures is not None and f"at the times in {log}",
        layout.event and f"where {layout.event!r} flags a failure",
        layout.life and f"at the time in {layout.life!r}",
        layout.rul and f"where {layout.rul!r} counts down to 0",
    ]
    text = ", ".join(rule for rule in rules if rule)
    if layout.threshold is not None:
        crossing = f"where {layout.indicator!r} {verb} to {layout.threshold:g} and stays"
        text = f"{text}, or {crossing}" if text else crossing
    return text or "at each unit's last row (--event adds censoring)"


def list_notes(fleet: UserFleet) -> Iterator[str]:
    """Yield the notes on a fleet, each labeled "Dropped", "Check" or "Note"."""
    dropped = fleet.selection.dropped
    if fleet.as_of is not None:
        scope = "" if fleet.readings.axis.is_calendar else ": each unit is cut at that age"
        yield f"Note: rows after {fleet.as_of} are ignored{scope}"
    for reason in dict.fromkeys(dropped.values()):
        yield f"Dropped: {format_names(c for c in dropped if dropped[c] == reason)}: {reason}"
    for column, warning in fleet.selection.suspicious.items():
        argument = f'"{column}"' if " " in column else column
        yield f"Check: {column} {warning}. If it is not known in service: --drop {argument}"
    yield from (f"Check: {text}" for text in _list_lifetime_warnings(fleet))
    yield from (f"Note: {text}" for text in _list_preprocessing_steps(fleet))


def _format_ids(fleet: UserFleet, indices: Ints | tuple[int, ...]) -> str:
    return format_names((fleet.readings.ids[index] for index in indices), 10)


def _list_lifetime_warnings(fleet: UserFleet) -> Iterator[str]:
    assumes_new, entry_age = fleet.readings.axis.assumes_new, fleet.histories.first_time
    is_left_truncated = entry_age > 0.25 * np.nanmedian(fleet.failure_age)
    is_stated = fleet.layout.time_is or fleet.layout.start or assumes_new
    if not is_stated and is_left_truncated.mean() > 0.1:
        yield (
            f"times are interpreted as ages, and histories start at {entry_age.min():g} to "
            f"{entry_age.max():g}. If they are a shared calendar, pass --time-is date"
        )
    included, failed = fleet.included, fleet.failed
    degraded, recovered = fleet.degradation.detect_anomalies(fleet.histories, assumes_new)
    is_short = fleet.failure_age < 0.1 * np.nanmax(fleet.failure_age)
    if len(indices := included[degraded & failed]):
        ids = _format_ids(fleet, indices)
        yield f"degraded at age 0, so their lifetimes may be too short (see --installed): {ids}"
    if len(indices := included[recovered & failed]):
        yield f"readings recover with no recorded failure: {_format_ids(fleet, indices)}"
    if fleet.unknown_age:
        ids = _format_ids(fleet, fleet.unknown_age)
        yield f"excluded as degraded at the first reading, of unknown age (see --installed): {ids}"
    if len(indices := included[fleet.lifetimes.is_renewal[included] & is_short]):
        yield f"failed again very soon, so possibly recorded twice: {_format_ids(fleet, indices)}"
    if uncounted := fleet.lifetimes.uncounted:
        ids = format_names(uncounted, 10)
        yield f"two events with no reading between them are counted as one: {ids}"
    if log := fleet.failure_log:
        known = {name.casefold() for name in fleet.lifetimes.machine_ids}
        if unmatched := sorted({name for name in log.machine_ids if name.casefold() not in known}):
            yield f"in the failure log, but with no readings: {format_names(unmatched, 10)}"


def _list_preprocessing_steps(fleet: UserFleet) -> Iterator[str]:
    readings, failure_age, step = fleet.readings, fleet.lifetimes.failure_age, fleet.facts.step
    tolerance = max(fleet.resampler.tolerance, 1e-3 * step)
    excluded = np.setdiff1d(np.arange(len(failure_age)), [*fleet.included, *fleet.unknown_age])
    if len(excluded):
        yield f"excluded, with no reading or failed at the first: {_format_ids(fleet, excluded)}"
    if row_count := np.sum(readings.age > failure_age[readings.unit] + tolerance):
        yield f"{row_count:,} rows come after a failure and are not used"
    if unit_count := np.sum(failure_age > readings.last_age + step):
        yield f"{unit_count:,} units fail more than one step after their last reading"
    if np.any(np.abs(np.diff(readings.age)[np.diff(readings.unit) == 0] - step) > 2 * tolerance):
        yield "resampled: each row holds the latest reading at that age (see --step)"
    counts = {c.column: np.isnan(c.values).sum() for c in fleet.selection.channels}
    if missing_count := sum(counts.values()):
        columns = format_names((column for column, count in counts.items() if count), 10)
        yield (
            f"{missing_count:,} missing readings, in {columns}, are forward-filled. Leading ones "
            "delay a history's start by a few rows, or else get the units' median first reading"
        )

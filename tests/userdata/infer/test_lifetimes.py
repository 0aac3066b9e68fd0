"""Lifetimes from event indicators, repairs, failure logs, installations and thresholds."""

import numpy as np
import pandas as pd
import pytest
from helpers.table_factories import (
    get_fleet_contents,
    read_contents,
    read_lifetimes,
    read_user_fleet,
    simulate_life,
    simulate_table,
    to_date,
    with_dates,
)

from rulbench import DataError

LIFETIMES = (100, 150, 120)
FAILED = {"F0": 100, "F1": 150, "F2": 120}


@pytest.fixture
def table():
    return simulate_table(simulate_life("C", 200, 60), simulate_life("D", 200, 80), lives=LIFETIMES)


@pytest.fixture
def repaired():
    return simulate_table(
        simulate_life("R", 110),
        simulate_life("R", 130, shift=110),
        simulate_life("R", 140, 50, shift=240),
        lives=LIFETIMES,
    )


REPAIRED = FAILED | {"R #1": 110, "R #2": 130, "R #3": None}


@pytest.mark.parametrize("per_unit", [True, False])
@pytest.mark.parametrize(
    "name", ["censoring", "cens", "alive", "running", "not_censored", "uncensored", "InUse", "e"]
)
def test_ambiguous_event_indicator_requires_failed_value(table, name, per_unit):
    failed = table.groupby("unit").failed.transform("max") if per_unit else table.failed
    table = table.drop(columns="failed").assign(**{name: 1 - failed})
    if name != "e" or not per_unit:  # By convention, a per-unit 1 means failure.
        with pytest.raises(DataError, match="--failed-value"):
            read_user_fleet(table, event=name)
    assert read_lifetimes(table, event=name, failed_value=0) == FAILED | {"C": None, "D": None}


def test_indicator_cleared_on_last_row_means_censored(table):
    ends = table.day == table.groupby("unit").day.transform("max")
    table["failed"] = ~ends | (table.failed == 1)
    assert read_lifetimes(table) == FAILED | {"C": None, "D": None}


def test_failed_value_accepts_arbitrary_code(table):
    table["failed"] = 1 + table.groupby("unit").failed.transform("max")
    with pytest.raises(DataError, match=r"--failed-value.* Values: 1, 2"):
        read_user_fleet(table)
    assert read_lifetimes(table, failed_value="2") == FAILED | {"C": None, "D": None}


@pytest.mark.parametrize("cleared_value", [0, None])
def test_cleared_indicator_starts_new_lifetime(repaired, cleared_value):
    fleet = read_user_fleet(
        repaired.assign(failed=[flag or cleared_value for flag in repaired.failed])
    )
    assert {unit.id: unit.life for unit in fleet.units} == REPAIRED
    assert [(unit.group, unit.entry) for unit in fleet.units[3:]] == [("R", 5)] * 3
    assert fleet.units[-1].end == 50
    for fold in fleet.task.load().folds:
        assert sum(name.startswith("R") for name in fold.test) in (0, 3)


def test_time_restarting_after_failure_equals_cumulative_time(repaired):
    restarting = simulate_table(
        simulate_life("R", 110),
        simulate_life("R", 130),
        simulate_life("R", 140, 50),
        lives=LIFETIMES,
    )
    assert read_contents(restarting) == read_contents(repaired) == read_contents(repaired[::-1])


@pytest.mark.parametrize("machines", ["AAABBB", "AAAAAA", "AAAAAB"])
def test_few_machines_with_many_lifetimes_load(machines):
    table = pd.concat(
        simulate_life(name, 100, shift=100 * machines[:index].count(name), noise=0.1 + index / 100)
        for index, name in enumerate(machines)
    )
    assert list(read_lifetimes(table).values()) == [100] * 6


def test_downtime_is_excluded_from_next_lifetime():
    down = simulate_life("R", 110, 20, shift=110).assign(failed=1)
    table = simulate_table(
        simulate_life("R", 110), down, simulate_life("R", 130, shift=130), lives=LIFETIMES
    )
    assert read_lifetimes(table) == FAILED | {"R #1": 110, "R #2": 130}
    table = with_dates(
        simulate_table(simulate_life("R", 110), simulate_life("R", 130, shift=200), lives=LIFETIMES)
    )
    assert read_lifetimes(table)["R #2"] == 130 * 24


def test_lifetimes_of_unknown_age_are_excluded():
    first = [simulate_life(f"M{n}", 300, first=190 + 10 * n, shift=-190 - 10 * n) for n in range(8)]
    second = [simulate_life(f"M{n}", 250, shift=110 - 10 * n) for n in range(8)]
    fleet = read_user_fleet(with_dates(pd.concat(first + second)))
    assert {unit.id: unit.life for unit in fleet.units} == {f"M{n} #2": 250 * 24 for n in range(8)}
    assert any("unknown age (see --installed): M0 #1" in note for note in fleet.notes)


def test_latched_or_per_unit_indicator_starts_no_lifetime(table):
    latched = table.assign(failed=(table.day >= 90).astype(float))
    latched.loc[latched.day == 105, "failed"] = np.nan
    assert read_lifetimes(latched) == dict.fromkeys(FAILED, 90) | {"C": None, "D": None}
    per_unit = table.assign(failed=np.where(table.unit.isin(FAILED), 1, np.nan))
    merged_cells = per_unit.assign(failed=per_unit.failed.where(table.day == 5))
    per_unit.loc[table.day == 50, "failed"] = np.nan
    assert (
        read_lifetimes(per_unit) == read_lifetimes(merged_cells) == FAILED | {"C": None, "D": None}
    )


@pytest.mark.parametrize("convert_times", [lambda table: table, with_dates])
@pytest.mark.parametrize("column", ["day", "broke on"])
def test_failure_log_equals_event_indicator(repaired, tmp_path, convert_times, column):
    table = convert_times(repaired)
    log = table.query("failed == 1")[["unit", "day"]].rename(columns={"day": column})
    log.assign(cause="seal")[::-1].to_csv(path := tmp_path / "failures.csv", index=False)
    logged = read_user_fleet(table.drop(columns="failed"), event=None, failures=path)
    assert get_fleet_contents(logged) == read_contents(table)


def test_failure_log_handles_off_grid_early_and_unmatched_failures(table):
    log = pd.DataFrame({"unit": ["F0", "f1", "F2", "C", "X"], "day": [103, 150, 140, 2, 9]})
    fleet = read_user_fleet(table.drop(columns="failed"), event=None, failures=log)
    ends = {unit.id: (unit.life, unit.end) for unit in fleet.units}
    assert [ends[name] for name in ("F0", "F2", "C")] == [(103, 103), (140, 140), (None, 58)]
    assert any("no readings: X" in note for note in fleet.task.load().notes)
    for invalid_log, message in (
        (log.assign(unit="Z"), "none of the units"),
        (log.rename(columns={"day": "a"}).assign(b=7), "--life"),
        (with_dates(log), "in the same form"),
        (log.assign(failed=[1, 1, 1, 0, 0]), "--event"),
    ):
        with pytest.raises(DataError, match=message):
            read_user_fleet(table.drop(columns="failed"), event=None, failures=invalid_log)
    flagged = read_lifetimes(
        table.drop(columns="failed"), failures=log.assign(failed=[1, 1, 1, 0, 0])
    )
    assert flagged == {"C": None, "D": None, "F0": 103, "F1": 150, "F2": 140}


def test_date_only_failure_follows_readings_of_that_day(table):
    table["day"] = to_date(table.day / 24)
    log = table.query("failed == 1").assign(day=lambda rows: rows.day.dt.floor("D"))
    lifetimes = read_lifetimes(
        table.drop(columns="failed"), event=None, failures=log[["unit", "day"]]
    )
    assert lifetimes == FAILED | {"C": None, "D": None}


def test_life_column_gives_failure_and_censoring_ages():
    table = simulate_table(simulate_life("C", 400, 60))
    table["failed"] = table.groupby("unit").failed.transform("max")
    last = table.groupby("unit").day.transform("max")
    table["futime"] = last + last * 7 % 45
    assert "--life" in read_user_fleet(table).selection.dropped["futime"]
    fleet = read_user_fleet(table, life="futime")
    assert {unit.id: unit.end for unit in fleet.units} == dict(table[["unit", "futime"]].values)
    assert (fleet.units[0].life, fleet.facts.covariates) == (None, ())
    table = table.assign(futime=table.futime.where(table.failed == 1)).drop(columns="failed")
    expected = {
        name: life and 24 * life
        for name, life in read_lifetimes(table, event=None, life="futime").items()
    }
    as_dates = with_dates(table).assign(futime=to_date(table.futime))
    assert read_lifetimes(as_dates, event=None, life="futime") == expected
    as_ages = with_dates(table).rename(columns={"futime": "days"})
    assert read_lifetimes(as_ages, event=None, life="days") == expected


def test_installation_time_sets_age_and_starts_lifetime():
    late = simulate_life("L", 200, first=120, shift=30).assign(since=30)
    swapped = [
        simulate_life("S", 300, 50).assign(since=0),
        simulate_life("S", 90, shift=60).assign(since=60),
    ]
    table = simulate_table(late, *swapped, lives=LIFETIMES)
    expected = FAILED | {"L": 200, "S #1": None, "S #2": 90}
    assert read_lifetimes(table, installed="since") == expected
    fleet = read_user_fleet(with_dates(table).assign(since=to_date(table.since)), installed="since")
    assert (fleet.units[3].entry, fleet.units[3].life) == (120 * 24, 200 * 24)
    with pytest.raises(DataError, match="after this row's time"):
        read_user_fleet(table.assign(since=20), installed="since")


@pytest.mark.parametrize("dip", [[12], [12, 13], [12, 13, 14, 15], [12, 14]])
def test_threshold_ignores_transient_dips_and_recovery(dip):
    cycle = np.arange(1, 201)
    table = pd.concat(
        pd.DataFrame({"unit": name, "day": cycle, "capacity": 1 - 0.2 * cycle / life})[:rows]
        for name, life, rows in [
            ("a", 150.5, 200),
            ("b", 120.5, 200),
            ("c", 169.5, 170),
            ("d", 300, 200),
        ]
    )
    table.loc[table.day.isin(dip), "capacity"] = 0.7
    table.loc[(table.unit == "b") & (table.day > 150), "capacity"] = 1.0
    lifetimes = read_lifetimes(table, event=None, indicator="capacity", threshold=0.8)
    assert lifetimes == {"a": 150.5, "b": 120.5, "c": 169.5, "d": None}


def test_informatively_censored_units_are_not_scored(table):
    for censoring, test_count in ("unrelated", 5), ("worn", 3):
        loaded = read_user_fleet(table, censoring=censoring).task.load()
        assert sum(len(loaded.get_test_units(fold)) for fold in loaded.folds) == test_count

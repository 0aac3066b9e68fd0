"""Inference of the time axis, sentinel values and target leakage."""

import numpy as np
import pandas as pd
import pytest
from helpers.table_factories import (
    LIVES,
    read_contents,
    read_lifetimes,
    read_user_fleet,
    simulate_life,
    simulate_table,
    to_date,
    with_dates,
)

from rulbench import ConfigurationError, DataError

ROW_COUNTS = (100, 120, 140, 160)


def make_row_number_table(times):
    """Build units whose sensor is the row index plus noise below 0.5."""
    rng = np.random.default_rng(0)
    return pd.concat(
        pd.DataFrame({"unit": n, "day": times(np.arange(n)), "x": np.arange(n) + rng.random(n) / 2})
        for n in ROW_COUNTS
    ).reset_index(drop=True)


def make_local_schedule(start, frequency):
    return lambda row: pd.date_range(start, periods=len(row), freq=frequency).tz_localize(
        "Europe/Berlin"
    )


def make_delayed_times(row):
    delay = np.random.default_rng(len(row)).uniform(0, 0.1, len(row))
    return pd.Timestamp("2024") + pd.to_timedelta(row + delay, "h")


@pytest.mark.parametrize(
    ("times", "options", "step"),
    [
        (lambda row: 45292 + row / 3, {"time_is": "date"}, 8),
        (lambda row: (45292 + row / 3).round(2), {"time_is": "date"}, 8),
        (lambda row: (45292 + row / 24).round(4), {"time_is": "date"}, 1),
        (lambda row: row / 3, {}, 1 / 3),
        (lambda row: (row / 3).round(1), {}, 1 / 3),
        (lambda row: (row / 6).round(3), {}, 1 / 6),
        (make_local_schedule("2024-10-01 06:00", "D"), {}, 24),
        (make_local_schedule("2024-03-01 06:00", "D"), {}, 24),
        (make_local_schedule("2024-07-23 06:00", "D"), {}, 24),
        (make_local_schedule("2024-10-10 06:00", "8h"), {}, 8),
        (make_local_schedule("2010-01-01", "MS"), {}, 730.5),
        (lambda row: pd.Timestamp("2024") + pd.to_timedelta(row, "s"), {}, 1 / 3600),
        (make_delayed_times, {}, 1),
    ],
)
def test_schedule_tolerates_rounding_delays_and_daylight_saving(times, options, step):
    fleet = read_user_fleet(make_row_number_table(times), event=None, **options)
    assert fleet.facts.step == pytest.approx(step, rel=2e-3)
    for unit, rows in zip(fleet.task.load().units, ROW_COUNTS, strict=True):
        assert list(unit.history.sensors[:, 0].astype(int)) == list(range(rows))


def test_irregular_readings_never_move_earlier():
    table = make_row_number_table(
        lambda row: np.random.default_rng(len(row)).uniform(0.5, 1.5, len(row)).cumsum()
    )
    for unit in read_user_fleet(table.assign(x=table.day), event=None, keep="x").units:
        assert np.all(unit.history.sensors[:, 0] <= unit.history.time + 1e-3)


@pytest.mark.parametrize("outlier", ["1970-01-01", "1900-01-01", "2204-03-01"])
def test_outlying_timestamp_is_rejected(outlier):
    table = with_dates(simulate_table())
    table.loc[50, "day"] = pd.Timestamp(outlier)
    with pytest.raises(DataError, match=f"row 51: .*{outlier}.*far from"):
        read_user_fleet(table)


def test_duplicate_hour_error_mentions_daylight_saving():
    hours = pd.date_range("2024-10-26", periods=200, freq="h", tz="Europe/Berlin")
    with pytest.raises(DataError, match="daylight saving"):
        read_user_fleet(make_row_number_table(lambda row: hours[row].tz_localize(None)), event=None)


@pytest.mark.parametrize("new", [[], [simulate_life("new", 1000, 10)]])
def test_times_far_from_zero_require_time_is(new):
    metered = [simulate_life(f"F{n}", 1000 + 10 * n, first=850 + 5 * n) for n in range(8)]
    table = pd.concat([*metered, *new])
    with pytest.raises(DataError, match=r"--time-is age .* --time-is date"):
        read_user_fleet(table)
    assert read_lifetimes(table, time_is="age")["F2"] == 1020
    assert read_lifetimes(table, time_is="date")["F2"] == 165


def test_calendar_times_are_distinguished_from_left_truncation():
    calendar = pd.concat(
        simulate_life(f"F{n}", life, shift=n * 70 % 400) for n, life in enumerate(LIVES)
    )
    with pytest.raises(DataError, match="--time-is date"):
        read_user_fleet(calendar[calendar.unit.isin([f"F{n}" for n in range(14)])])
    assert list(read_lifetimes(calendar, time_is="date").values()) == list(LIVES)
    late = pd.concat(
        simulate_life(f"F{n}", life, first=5 + n % 4 * 60) for n, life in enumerate(LIVES)
    )
    assert list(read_lifetimes(late).values()) == list(LIVES)


@pytest.mark.parametrize("code", [-999, -9999])
def test_sentinel_is_missing_only_far_from_other_values(code):
    table, rows = simulate_table(), [41, 230, 400]
    table["temp"] *= 80
    coded, blank = table.copy(), table.copy()
    coded.loc[rows, ["wear", "temp"]], blank.loc[rows, ["wear", "temp"]] = code, np.nan
    assert read_contents(coded) == read_contents(blank)
    coded["temp"] = np.where(coded.temp == code, code, code + table.temp - 4800)
    assert sum(np.sum(unit.history.sensors == code) for unit in read_user_fleet(coded).units) == 3


@pytest.mark.parametrize(
    ("leak", "typos"),
    [
        (lambda rul: rul, 1),
        (lambda rul: rul, 60),
        (lambda rul: rul.clip(upper=99), 2),
        (np.sqrt, 5),
    ],
)
def test_leaked_target_with_typos_is_dropped_and_noted(leak, typos):
    table = simulate_table()
    table["left"] = leak(table.groupby("unit").day.transform("max") - table.day)
    table.loc[table.sample(typos, random_state=0).index, "left"] = 7777
    loaded = read_user_fleet(table).task.load()
    assert loaded.facts.sensors == ("wear", "temp")
    assert any("left: target leakage" in note for note in loaded.notes)


def test_per_unit_lifetime_and_outcome_columns_are_dropped():
    table = simulate_table(*(simulate_life(f"C{n}", 400, 100 + n) for n in range(4)))
    last, failed = (table.groupby("unit")[name].transform("max") for name in ("day", "failed"))
    table["total"] = (last / 7).mask(table.unit == "F3", 1)
    table["years"] = (last + last * 7 % 11) / 365.25
    table["cause"] = np.where(failed, np.where(last % 20, "seal", "shaft"), None)
    table["fate"] = np.where(failed, np.where(last % 30, "scrapped", "sold"), "kept")
    table["site"] = np.where(last % 20, "north", "south")
    assert read_user_fleet(table).facts.covariates == ("site=north", "site=south")


def test_rare_alarm_and_crack_read_at_fixed_lengths_are_kept():
    table = simulate_table()
    assert "alarm" in read_user_fleet(table.assign(alarm=table.index % 97 == 0)).facts.sensors
    rng, mm = np.random.default_rng(0), np.arange(5.0, 26)
    cracks = pd.concat(
        pd.DataFrame({"unit": n, "day": np.cumsum(rng.uniform(900, 1100, 21) / mm), "mm": mm})
        for n in range(12)
    )
    fleet = read_user_fleet(cracks, event=None)
    assert (fleet.facts.sensors, fleet.selection.suspicious) == (("mm",), {})


@pytest.mark.parametrize("step", [1e-3, 1e-300])
def test_step_above_row_limit_is_rejected(step):
    with pytest.raises(ConfigurationError, match="larger --step"):
        read_user_fleet(simulate_table(), step=step)


@pytest.mark.parametrize("name", ["day", "date", "t"])
def test_whole_serial_dates_equal_timestamps_under_any_name(name):
    table = simulate_table(lives=(100, 150, 120))
    serial = table.assign(day=table.day + 45292).rename(columns={"day": name})
    assert read_contents(serial, time=name, time_is="date") == read_contents(with_dates(table))


@pytest.mark.parametrize("format_dates", [to_date, lambda day: day + 45292])
def test_meter_that_runs_backwards_against_dates_is_rejected(format_dates):
    table = simulate_table(lives=(100, 150, 120))
    table["read date"] = format_dates(table.day)
    assert list(read_user_fleet(table[::-1]).selection.dropped) == ["read date"]
    with pytest.raises(DataError, match=r"row 46: .*'2', so it runs backwards"):
        read_user_fleet(table.assign(day=table.day % 128))

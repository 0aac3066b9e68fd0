"""Failure modes, planned replacements, downtime and threshold crossings."""

import numpy as np
import pandas as pd
import pytest
from helpers.table_factories import (
    get_exits,
    read_contents,
    read_lifetimes,
    read_user_fleet,
    simulate_life,
    simulate_table,
    to_date,
    with_dates,
)

from rulbench import ConfigurationError, DataError

LIVES = (100, 150, 120)
FAILED = {"F0": (100, True), "F1": (150, True), "F2": (120, True)}


def label_states(table, **states):
    """Spell `failed` as run or trip, and set the other states on the days given for unit R."""
    table = table.assign(failed=np.where(table.failed, "trip", "run"))
    for state, days in states.items():
        table.loc[(table.unit == "R") & table.day.isin(days), "failed"] = state
    return table


@pytest.mark.parametrize("name", ["status", "label", "flag", "class", "target", "outcome", "y"])
def test_per_unit_flag_with_neutral_name_requires_failed_value(name):
    table = simulate_table(simulate_life("C", 200, 60), lives=LIVES)
    per_row = table.rename(columns={"failed": name})
    per_unit = per_row.assign(**{name: 1 - table.groupby("unit").failed.transform("max")})
    with pytest.raises(DataError, match="--failed-value"):
        read_user_fleet(per_unit, event=name)
    expected = read_contents(table)
    assert read_contents(per_unit, event=name, failed_value=0) == expected
    assert read_contents(per_row, event=name) == expected


@pytest.mark.parametrize(("modes", "running"), [(("Seal", "shaft"), None), ((3, 7), 0)])
def test_each_failure_mode_must_be_declared(modes, running):
    table = simulate_table(simulate_life("C", 200, 60), lives=LIVES)
    coded = table.assign(
        failed=[
            modes[int(day > 100)] if f else running for day, f in table[["day", "failed"]].values
        ]
    )
    assert read_contents(coded, failed_value=list(modes)) == read_contents(table)
    with pytest.raises(DataError, match=f"contains '{modes[1]}'.*--failed-value"):
        read_user_fleet(coded, failed_value=modes[0])
    with pytest.raises(DataError, match="No row holds 'a,b'"):
        read_user_fleet(coded, failed_value="a,b")


@pytest.mark.parametrize("is_logged", [False, True])
@pytest.mark.parametrize(("convert", "scale"), [(lambda table: table, 1), (with_dates, 24)])
def test_planned_replacement_censors_lifetime_and_starts_another(is_logged, convert, scale):
    parts = [simulate_life("R", 200, 60), simulate_life("R", 130, shift=60)]
    table = simulate_table(*parts, simulate_life("R", 200, 40, shift=190), lives=LIVES)
    table = convert(label_states(table, swap=[60, 230], check=[20])).sample(frac=1, random_state=0)
    options = {"failed_value": "TRIP"}
    if is_logged:
        options["failures"] = table.query("failed != 'run'")[["unit", "day", "failed"]]
        table = table.drop(columns="failed")
    with pytest.raises(DataError, match=r"'swap'.*--renewal-value"):
        read_user_fleet(table, running_value="check", **options)
    fleet = read_user_fleet(table, renewal_value="swap", running_value="check", **options)
    expected = FAILED | {"R #1": (60, False), "R #2": (130, True), "R #3": (40, False)}
    assert get_exits(fleet) == {unit: (scale * age, f) for unit, (age, f) in expected.items()}
    assert not len(fleet.lifetimes.in_service)


def test_unfailed_log_row_within_history_must_be_declared():
    table = simulate_table(lives=LIVES)
    log = table.query("failed == 1 or (unit == 'F1' and day == 50)")[["unit", "day", "failed"]]
    table = table.drop(columns="failed")
    with pytest.raises(DataError, match=r"row 2: .*--renewal-value"):
        read_user_fleet(table, failures=log)
    assert get_exits(read_user_fleet(table, failures=log, running_value=0)) == FAILED
    assert read_lifetimes(table, failures=log, renewal_value=0)["F1 #2"] == 100


def test_log_with_planned_work_requires_event_column():
    table = simulate_table(lives=LIVES)
    log = table.query("failed == 1")[["unit", "day"]].assign(work=["CM", "PM", "CM"])
    with pytest.raises(DataError, match=r"'work' .*--event"):
        read_user_fleet(table.drop(columns="failed"), event=None, failures=log)


@pytest.mark.parametrize(("convert", "scale"), [(lambda table: table, 1), (with_dates, 24)])
def test_downtime_is_not_age_and_its_readings_are_not_used(convert, scale):
    table = simulate_table(
        simulate_life("R", 100), simulate_life("R", 400, 200, shift=100), lives=LIVES
    )
    table = label_states(table, repair=range(105, 135), idle=range(205, 255))
    table.loc[table.failed.isin(["repair", "idle"]), "temp"] = 0
    with pytest.raises(DataError, match=r"'repair'.*--downtime-value"):
        read_user_fleet(convert(table), failed_value="trip")
    fleet = read_user_fleet(convert(table), failed_value="trip", downtime_value=["repair", "idle"])
    assert [unit.end / scale for unit in fleet.units[3:]] == [100, 200 - 30 - 50]
    expected = table.query("unit == 'R' and day > 100 and temp > 0")[["wear", "temp"]]
    np.testing.assert_array_equal(fleet.units[-1].history.sensors, expected)


def test_events_with_no_reading_between_them_are_reported():
    table = with_dates(simulate_table(lives=LIVES))
    log = table.query("failed == 1")[["unit", "day"]]
    log = pd.concat([log, log[1:2].assign(day=to_date(150.125))])
    fleet = read_user_fleet(table.drop(columns="failed"), event=None, failures=log)
    assert "Check: two events with no reading between them are counted as one: F1" in fleet.notes


def simulate_fade(sign=1, lives=(90.5, 120.25, 150.75, 600, 700), step=1):
    """Simulate an indicator that moves linearly from 0 and reaches `sign` at each lifetime."""
    day = np.arange(0, 200, step)
    return pd.concat(
        (
            pd.DataFrame({"unit": f"C{i}", "day": day, "x": sign * day / life})
            for i, life in enumerate(lives)
        ),
        ignore_index=True,
    )


def read_crossings(table, threshold, **options):
    lifetimes = read_lifetimes(table, event=None, indicator="x", threshold=threshold, **options)
    return list(lifetimes.values())


@pytest.mark.parametrize("step", [1, 40])
@pytest.mark.parametrize("sign", [1, -1])
def test_crossing_is_interpolated_between_readings(sign, step):
    assert read_crossings(simulate_fade(sign, step=step), sign) == [
        90.5,
        120.25,
        150.75,
        None,
        None,
    ]


@pytest.mark.parametrize("run_in_days", [1, 12])
@pytest.mark.parametrize("sign", [1, -1])
def test_run_in_past_threshold_does_not_reverse_direction(sign, run_in_days):
    table = simulate_fade(sign)
    table.loc[table.day < run_in_days, "x"] = 2 * sign
    assert read_crossings(table, sign) == [90.5, 120.25, 150.75, None, None]


def test_crossings_in_both_directions_require_direction():
    table = simulate_fade(lives=(50, 55, 60))
    table["x"] = np.minimum(table.x, 3 - table.x)
    with pytest.raises(DataError, match="--direction rising or"):
        read_crossings(table, 1)
    assert read_crossings(table, 1, direction="rising") == [50, 55, 60]
    assert read_crossings(table, 1, direction="falling") == [100, 110, 120]


@pytest.mark.parametrize("sign", [1, -1])
def test_jump_past_threshold_on_last_row_must_be_flagged_or_deleted(sign):
    table = simulate_fade(sign)
    table.loc[[799, 999], "x"] = 2 * sign
    with pytest.raises(DataError, match="in rows 800, 1000"):
        read_crossings(table, sign)
    flagged = table.assign(failed=table.index.isin([799, 999]))
    assert all(read_lifetimes(flagged, indicator="x", threshold=sign).values())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"direction": "up", "indicator": "wear", "threshold": 1}, "rising or falling, got 'up'"),
        ({"direction": "rising"}, "--direction requires --threshold"),
        ({"event": None, "renewal_value": 0}, "require --event"),
        ({"failed_value": "a", "renewal_value": "A"}, "only one meaning"),
        ({"downtime_value": 2, "life": "end"}, "--downtime-value excludes --life"),
    ],
)
def test_conflicting_options_are_rejected(options, message):
    with pytest.raises(ConfigurationError, match=message):
        read_user_fleet(pd.DataFrame(), **options)

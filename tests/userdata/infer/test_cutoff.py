"""Reading a table as of an earlier time, and the outcomes that its later rows show."""

import numpy as np
import pandas as pd
import pytest
from helpers.table_factories import (
    get_exits,
    get_fleet_contents,
    make_layout,
    simulate_life,
    simulate_table,
    to_date,
    with_dates,
)
from hypothesis import given, settings
from hypothesis import strategies as st

from rulbench import ConfigurationError
from rulbench.userdata.loader import read_fleet, read_outcomes

REPAIRED = [simulate_life("R", 110), simulate_life("R", 130, shift=110)]
TABLE = simulate_table(*REPAIRED, simulate_life("C", 400, 300), lives=(80, 100, 120, 203, 260))


def read_as_of(table, as_of, **options):
    return read_fleet(table, make_layout(**options), as_of)


def get_outcomes(table, as_of, **options):
    layout = make_layout(**options)
    outcomes = read_outcomes(table, layout, read_fleet(table, layout, as_of))
    return {unit: (duration, failed) for unit, duration, failed in outcomes.itertuples()}


def read_flagged(table, as_of):
    return read_as_of(table, as_of)


def read_threshold(table, as_of):
    return read_as_of(
        table.drop(columns="failed"), as_of, event=None, indicator="wear", threshold=0.7
    )


def read_logged(table, as_of):
    log = with_dates(table[table.failed != 0][["unit", "day"]])
    readings = with_dates(table.drop(columns="failed"))
    return read_as_of(readings, to_date(as_of), event=None, failures=log)


def read_long(table, as_of):
    return read_as_of(table.melt(["unit", "day"], var_name="tag"), as_of, tag="tag", value="value")


@pytest.mark.parametrize("read", [read_flagged, read_threshold, read_logged, read_long])
@settings(max_examples=4)
@given(as_of=st.integers(125, 250), seed=st.integers(0, 99))
def test_changing_or_deleting_later_rows_changes_nothing(read, as_of, seed):
    table = TABLE.assign(site=np.where(TABLE.unit < "F2", "north", "south"))
    rng, later = np.random.default_rng(seed), table[table.day > as_of]
    changed = later.assign(
        unit=later.unit + rng.choice(["", " new"], len(later)),
        day=later.day + rng.random(len(later)),
        wear=rng.normal(0, 50, len(later)),
        temp="broken sensor",
        failed=rng.integers(0, 2, len(later)),
        site="east",
    )
    earlier = table.drop(later.index)
    fleets = [read(rows, as_of) for rows in (table, earlier, pd.concat([earlier, changed]))]
    results = [(fleet.facts, fleet.summary, get_fleet_contents(fleet)) for fleet in fleets]
    assert results[0] == results[1] == results[2]


@pytest.mark.parametrize(
    ("columns", "options"),
    [
        (lambda life, day: {"failed": 1}, {}),
        (lambda life, day: {"censored": 0}, {"event": "censored"}),
        (lambda life, day: {}, {"event": None}),
        (lambda life, day: {"end": life}, {"event": None, "life": "end"}),
        (lambda life, day: {"end": life, "failed": 1}, {"life": "end"}),
        (lambda life, day: {"left": life - day}, {"event": None, "rul": "left"}),
    ],
)
def test_later_failure_stated_on_earlier_rows_is_censored(columns, options):
    table = simulate_table(lives=(80, 100, 150, 203, 260)).drop(columns="failed")
    table = table.assign(**columns(table.groupby("unit").day.transform("max"), table.day))
    exits = get_exits(read_as_of(table, 152, **options))
    assert list(exits.values()) == [(80, True), (100, True), (150, True), *[(150, False)] * 2]
    assert get_outcomes(table, 152, **options) == {"F3": (53, True), "F4": (110, True)}


def test_wide_table_censors_units_with_later_readings():
    table = simulate_table(lives=(80, 100, 120, 200)).pivot(index="day", columns="unit")["wear"]
    fleet = read_as_of(table, 150, unit=None, event=None, wide=True)
    assert [unit.life for unit in fleet.units] == [80, 100, 120, None]


def test_outcome_ends_at_first_failure_replacement_or_end_of_data():
    table = TABLE.copy()
    table.loc[(table.unit == "F4") & (table.day == 180), "failed"] = 2
    expected = {"C": (150, False), "F3": (53, True), "F4": (30, False), "R": (90, True)}
    assert get_outcomes(table, 152, renewal_value=2) == expected
    in_hours = get_outcomes(with_dates(table), "1 June 2024", renewal_value=2)
    assert in_hours == {unit: (24 * days, failed) for unit, (days, failed) in expected.items()}


def test_life_table_and_spanning_intervals_are_censored_at_cutoff():
    lives = pd.DataFrame({"unit": list("ABCDE"), "day": [20, 35, 50, 90, 120], "failed": 1})
    lives.loc[4, "failed"] = 0
    intervals = pd.concat([lives.assign(start=10), lives.assign(start=0, day=10, failed=0)])
    for table, options in (lives, {}), (intervals, {"start": "start"}):
        fleet = read_as_of(table, 60, **options)
        assert list(get_exits(fleet).values())[2:] == [(50, True), (60, False), (60, False)]
        assert "each unit is cut at that age" in " ".join(fleet.summary.split())
        assert get_outcomes(table, 60, **options) == {"D": (30, True), "E": (60, False)}
        changed = table.copy()
        changed.loc[changed.day > 60, ["day", "failed"]] = 61, 7
        assert get_fleet_contents(read_as_of(changed, 60, **options)) == get_fleet_contents(fleet)


def test_dated_life_table_omits_later_installations():
    table = pd.DataFrame(
        {"unit": list("AABCDE"), "since": to_date(np.array([0, 70, 5, 9, 30, 65]))}
    )
    table = table.assign(day=to_date(np.array([40, 99, 50, 44, 80, 90])), failed=1)
    exits = get_exits(read_as_of(table, to_date(60), installed="since"))
    assert exits == {"A": (960, True), "B": (1080, True), "C": (840, True), "D": (720, False)}


@pytest.mark.parametrize(
    ("table", "as_of"),
    [(TABLE, "2024-06-01"), (TABLE, 1), (TABLE, "soon"), (with_dates(TABLE), "01/06/2024")],
)
def test_invalid_cutoff_error_names_option(table, as_of):
    with pytest.raises(ConfigurationError, match="--as-of"):
        read_as_of(table, as_of)

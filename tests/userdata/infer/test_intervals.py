"""Life tables and start/stop rows."""

import numpy as np
import pandas as pd
import pytest
from helpers.table_factories import get_exits, read_contents, read_user_fleet, to_date

from rulbench import DataError

LIFE_TABLE = pd.DataFrame(
    {"unit": list("ABCDEF"), "day": [851, 68, 845.5, 412, 300, 990], "failed": [0, 1, 1, 1, 0, 1]}
)
EXITS = {unit: (day, bool(failed)) for unit, day, failed in LIFE_TABLE.to_numpy()}
INTERVALS = pd.DataFrame(
    [
        *(("A", 0, 100, 1.0, 0), ("A", 100, 260, 2.0, 1), ("B", 0, 70, 3.0, 1)),
        *(("C", 0, 150, 2.5, 0), ("C", 150, 300, 0.5, 0), ("D", 0, 90, 1.5, 1)),
        *(("E", 0, 120, 4.0, 0), ("E", 120, 200, 3.5, 0), ("E", 200, 410, 0.7, 1)),
    ],
    columns=["unit", "from", "day", "load", "failed"],
)
INTERVAL_EXITS = {"A": (260, 1), "B": (70, 1), "C": (300, 0), "D": (90, 1), "E": (410, 1)}


def test_life_table_is_observed_from_new_with_columns_as_covariates():
    fleet = read_user_fleet(LIFE_TABLE.assign(size=[2, 5, 1, 3, 9, 4], site=list("nsnnss")))
    assert get_exits(fleet) == EXITS
    assert {unit.entry for unit in fleet.task.load().units} == {0}
    assert (fleet.facts.sensors, fleet.facts.covariates) == ((), ("size", "site=n", "site=s"))


@pytest.mark.parametrize("option", ["installed", "start"])
def test_dated_life_table_requires_installation_times(option):
    since = np.arange(6) * 40
    table = LIFE_TABLE.assign(since=to_date(since), day=to_date(LIFE_TABLE.day + since))
    with pytest.raises(DataError, match="--installed"):
        read_user_fleet(table)
    fleet = read_user_fleet(table, **{option: "since"})
    assert get_exits(fleet) == {unit: (24 * day, f) for unit, (day, f) in EXITS.items()}


def test_life_table_with_entry_ages_is_left_truncated():
    entries = [800, 0, 700, 400, 250, 600]
    fleet = read_user_fleet(LIFE_TABLE.assign(entry=entries), start="entry")
    assert (get_exits(fleet), [unit.entry for unit in fleet.units]) == (EXITS, entries)


def test_life_table_with_repeated_ids_is_rejected():
    with pytest.raises(DataError, match=r"--start.* its own id"):
        read_user_fleet(
            pd.concat([LIFE_TABLE, LIFE_TABLE.assign(day=LIFE_TABLE.day + 7)]), time_is="age"
        )


def test_interval_values_hold_from_their_start():
    fleet = read_user_fleet(INTERVALS[::-1], start="from", step=50)
    assert get_exits(fleet) == INTERVAL_EXITS
    history = fleet.task.load().by_id["A"].history
    assert list(history.time) == [0, 50, 100, 150, 200, 250]
    assert list(history.sensors[:, 0]) == [1, 1, 2, 2, 2, 2]


def test_intervals_without_start_keep_early_failures_and_stay_causal():
    fleet = read_user_fleet(INTERVALS.drop(columns="from"), step=50)
    assert get_exits(fleet) == INTERVAL_EXITS
    median_first_load = 2.5
    assert list(fleet.units[0].history.sensors[:, 0]) == [*[median_first_load] * 2, 1, 1, 1, 1]


def test_dated_intervals_require_start():
    table = INTERVALS.assign(**{name: to_date(INTERVALS[name]) for name in ("from", "day")})
    with pytest.raises(DataError, match=r"2 units fail on their first row.*--start"):
        read_user_fleet(table)
    assert get_exits(read_user_fleet(table, start="from"))["E"] == (24 * 410, True)


def test_per_unit_flag_on_intervals_is_rejected():
    with pytest.raises(DataError, match="Flag only the intervals"):
        read_user_fleet(INTERVALS.assign(failed=INTERVALS.unit != "C"), start="from")


def test_recurrent_failures_in_total_time_equal_gap_time():
    total = pd.DataFrame({"from": [410, 500], "day": [500, 530], "failed": [1, 0]})
    gap = total.assign(**{"from": 0, "day": [90, 30]})
    tables = [pd.concat([INTERVALS, rows.assign(unit="E", load=1.0)]) for rows in (total, gap)]
    assert read_contents(tables[0], start="from") == read_contents(tables[1], start="from")
    exits = get_exits(read_user_fleet(tables[0], start="from"))
    assert [exits[f"E #{number}"] for number in (1, 2, 3)] == [(410, 1), (90, 1), (30, 0)]


@pytest.mark.parametrize(
    ("start", "message"), [(90, "before the previous row's stop"), (270, "must start by")]
)
def test_overlapping_or_reversed_interval_is_rejected(start, message):
    table = INTERVALS.copy()
    table.loc[1, "from"] = start
    with pytest.raises(DataError, match=f"row 2: .*{message}"):
        read_user_fleet(table, start="from")

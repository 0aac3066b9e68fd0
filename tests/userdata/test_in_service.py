"""Histories and data-quality statuses of in-service units."""

import numpy as np
import pandas as pd
import pytest
from helpers.table_factories import make_layout, simulate_life, simulate_table, to_date, with_dates

from rulbench import DataError
from rulbench.userdata.in_service import read_in_service_units

YOUNG = simulate_life("young", 300, 150)


def read_service(table, in_service=None, **options):
    return read_in_service_units(table, make_layout(**options), in_service)


def read_statuses(table, in_service=None, **options):
    return dict(read_service(table, in_service, **options).table[["unit", "status"]].to_numpy())


def test_history_ends_at_latest_observed_reading():
    sparse = simulate_life("S", 300, 185, first=60, step=60).query("day != 180")
    blank = sparse[-1:].assign(day=200, wear=np.nan, temp=np.nan)
    service = read_service(simulate_table(sparse, blank, first=60, step=60))
    history = service.histories["S"]
    assert (service.table.age[0], list(history.time)) == (185, [65, 125, 185])
    assert list(history.sensors[:, 0]) == list(sparse.wear)
    assert service.training_units[-1].end == 200


def test_repaired_machine_uses_latest_lifetime():
    service = read_service(
        simulate_table(simulate_life("R", 250), simulate_life("R", 300, 290, shift=250))
    )
    assert service.table.to_numpy().tolist() == [["R", "ok", 290, 540]]


def set_values(table, rows, **values):
    table = table.copy()
    table.loc[table.eval(rows), list(values)] = list(values.values())
    return table


UNIT_B = simulate_life("B", 300, 290)


@pytest.mark.parametrize(
    ("unit", "status"),
    [
        (set_values(UNIT_B, "day > 100", wear=np.nan), "no reading of wear for 190 days"),
        (set_values(UNIT_B, "day > 100", wear=-9999), "no reading of wear for 190 days"),
        (
            set_values(UNIT_B, "day > 100", wear=np.nan, temp=np.nan),
            "no reading of wear for 190 days",
        ),
        (UNIT_B.assign(wear=np.nan), "no reading of wear"),
        (UNIT_B.assign(wear=np.nan, temp=np.nan), "no reading of wear"),
        (set_values(UNIT_B, "day > 280", wear=np.nan), "ok"),
        (set_values(UNIT_B, "day > 100", temp=60), "ok"),
        (set_values(UNIT_B, "day == 100", wear=0.9), "ok"),
        (simulate_life("B", 2100, 600), "far older"),
        (simulate_life("B", 420, 410), "ok"),
        (
            pd.concat([simulate_life("B", 300, 240), simulate_life("B", 300, 100, shift=240)]),
            "readings recover",
        ),
        (simulate_life("B", 300, 270, first=245, shift=-240), "--installed"),
        (simulate_life("B", 300, 270, first=245), "ok"),
        (UNIT_B.assign(temp=UNIT_B.temp * 1.8 + 32), "temp is 1"),
    ],
)
def test_quality_checks_withhold_only_affected_unit(unit, status):
    statuses = read_statuses(simulate_table(unit, YOUNG))
    assert status in statuses["B"] and (statuses["B"] == "ok") == (status == "ok")
    assert statuses["young"] == "ok"


def test_unit_with_unseen_covariate_value_is_withheld():
    table = simulate_table(UNIT_B, YOUNG)
    for training_load in (1.0, 1 + table.groupby("unit").day.transform("max") * 7 % 13 / 50):
        statuses = read_statuses(table.assign(load=np.where(table.unit == "B", 3, training_load)))
        assert statuses["B"].startswith("load is 3") and statuses["young"] == "ok"


def test_degraded_start_is_detected_in_noisy_readings():
    recent = with_dates(simulate_life("A", 300, 270, first=215, noise=0.1))
    assert "--installed" in read_statuses(with_dates(simulate_table(noise=0.1)), recent)["A"]


def test_sparsely_sampled_channel_is_not_overdue():
    table = simulate_table(UNIT_B)
    assert read_statuses(table.assign(temp=table.temp.where(table.day % 100 == 5))) == {"B": "ok"}


def test_age_check_passes_if_many_units_outlive_failed_units():
    table = simulate_table(
        *(simulate_life(f"C{n}", 9000 + n, 600) for n in range(30)), lives=(50, 70, 90, 120)
    )
    assert set(read_statuses(table).values()) == {"ok"}


def test_stale_unit_is_withheld():
    active = [
        simulate_life("live", 300, 250, shift=600),
        simulate_life("late", 300, 200, shift=640),
    ]
    statuses = read_statuses(with_dates(simulate_table(simulate_life("gone", 300, 285), *active)))
    assert statuses == {"gone": "last seen 565 days before other units", "late": "ok", "live": "ok"}


def test_recent_readings_require_installation_date_or_earlier_history():
    training = with_dates(simulate_table())
    full = with_dates(simulate_life("A", 300, 270)).drop(columns="failed")
    recent = full[-6:]
    assert "--installed" in read_statuses(training, recent)["A"]
    assert len(read_service(training, recent).training_units) == 20
    with_installation = read_service(training, recent.assign(since=to_date(0)), installed="since")
    assert with_installation.table[["status", "age"]].to_numpy().tolist() == [["ok", 270 * 24]]
    with pytest.raises(DataError, match="no column 'since'"):
        read_service(training, recent, installed="since")
    expected = read_service(training, full).histories["A"]
    for rows in (48, 50):  # The first table has its earlier rows, with or without an overlap.
        joined = read_service(pd.concat([training, full[:rows].assign(failed=0)]), recent)
        np.testing.assert_array_equal(joined.histories["A"].time, expected.time)
        np.testing.assert_array_equal(joined.histories["A"].sensors, expected.sensors)
        assert len(joined.training_units) == 21


def test_recent_export_requires_ages_without_degradation_signal():
    training = with_dates(simulate_table())
    recent = with_dates(pd.concat(simulate_life(name, 300, 30) for name in "AB"))
    assert read_statuses(training, recent) == {"A": "ok", "B": "ok"}
    assert all(
        "--installed" in status for status in read_statuses(training, recent, drop="wear").values()
    )


def test_second_table_age_counts_from_failure_in_first_table():
    service = read_service(simulate_table(), simulate_life("F0", 300, 150, first=120, shift=200))
    assert service.table[["status", "age"]].to_numpy().tolist() == [["ok", 150]]


def test_second_table_shares_encoding_and_may_reuse_ids():
    table = simulate_table()
    table["site"] = np.where(table.unit < "F15", "n", "s")
    in_service = pd.concat(
        [simulate_life("F1", 300, 90), simulate_life("new", 300, 90), simulate_life("broken", 250)]
    )
    in_service = in_service.assign(site=np.where(in_service.unit == "new", "w", "S"))
    service = read_service(table, in_service[["site", "temp", "wear", "day", "unit", "failed"]])
    assert dict(service.table[["unit", "status"]].to_numpy()) == {
        "F1": "ok",
        "broken": "has already failed",
        "new": "site has a category that is not in the training data",
    }
    history = service.histories["F1"]
    assert (list(history.covariates), history.sensors[-1, 0]) == ([0, 1], in_service.wear.iloc[17])
    with pytest.raises(DataError, match="no column 'temp'"):
        read_service(table, in_service.drop(columns="temp"))


@pytest.mark.parametrize(("offset", "status"), [(-0.6, "wear starts -0."), (-0.15, "ok")])
def test_large_negative_offset_is_withheld(offset, status):
    statuses = read_statuses(simulate_table(UNIT_B.assign(wear=UNIT_B.wear + offset), YOUNG))
    assert statuses["B"].startswith(status) and statuses["young"] == "ok"

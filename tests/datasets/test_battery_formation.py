import numpy as np
import pytest

from rulbench.datasets import battery_formation

SETTINGS = np.array([25, 0.05, 0.01, 4.1, 0, 72])
CHECKUPS = np.array([[0, 9, 9, 9, np.nan], [24, 8, 8, 8, -1], [75, 7, 7, 7, np.nan]])


def test_checkups_omit_pulse_test_and_absolute_resistance():
    capacities = dict.fromkeys(battery_formation.CAPACITY_COLUMNS, "0.25")
    capacity_rows = [
        {"seq_num": "7", "diag_pos": position, "cycle_index": cycle} | capacities
        for position, cycle in (("hppc_1", "8"), ("0", "0"), ("1", "24"), ("2", "127"))
    ]
    resistance_rows = [
        {"seq_num": "7", "diag_pos": position, "r_d_3_10s": value}
        for position, value in (("0", "0.3"), ("hppc_1", "-0.1"), ("1", "-0.02"), ("2", ""))
    ]
    checkups = battery_formation.parse_checkups(capacity_rows, resistance_rows)["7"]
    np.testing.assert_array_equal(checkups[:, [0, 4]], [[0, np.nan], [24, -0.02], [127, np.nan]])


def test_rows_hold_latest_checkup():
    unit = battery_formation.build_cell("7", CHECKUPS, 110.0, SETTINGS)
    assert unit.history.time.tolist() == [25, 50, 75, 100]
    assert unit.history.sensors[:, [0, 3]].tolist() == [[8, -1], [8, -1], [7, -1], [7, -1]]


def test_rows_ignore_later_readings():
    full = battery_formation.build_cell("7", CHECKUPS, 110.0, SETTINGS).history
    for row, age in enumerate(full.time):
        known = CHECKUPS[CHECKUPS[:, 0] <= age]
        truncated = battery_formation.build_cell("7", known, 110.0, SETTINGS).history
        assert np.array_equal(truncated.sensors[: row + 1], full.sensors[: row + 1])


@pytest.mark.real_data
def test_published_cells_have_expected_lifetimes_and_disjoint_protocols():
    fleet = battery_formation.load()
    lives = [unit.life for unit in fleet.units]
    assert (len(lives), min(lives), np.median(lives), max(lives)) == (182, 468, 699.5, 1331)
    (fold,) = fleet.folds
    train, validation, test = (
        {cell.group for cell in fleet.get_units(ids)}
        for ids in (fold.train, fold.validation, fold.test)
    )
    assert (len(train), len(validation), len(test)) == (34, 8, 21)
    assert len(train | validation | test) == 63

import numpy as np
import pytest

from rulbench.datasets import battery_nmc

READINGS = np.array([[0, 1, 0], [4, 0.9, 10], [7, 0.85, 20], [11, 0.65, 30], [15, 0.82, 40]])
C_RATES = np.array([1.0, 2.0])


def test_readings_are_forward_filled():
    history = battery_nmc.build_history(READINGS, 8.5, C_RATES)
    assert history.time.tolist() == [2, 4, 6, 8]
    assert history.sensors.tolist() == [[1, 0], [0.9, 10], [0.9, 10], [0.85, 20]]


def test_rows_ignore_later_readings():
    full = battery_nmc.build_history(READINGS, 15.0, C_RATES)
    for row, age in enumerate(full.time):
        truncated = battery_nmc.build_history(READINGS[READINGS[:, 0] <= age], 15.0, C_RATES)
        assert np.array_equal(truncated.sensors[: row + 1], full.sensors[: row + 1])


@pytest.mark.real_data
def test_published_cells_have_expected_splits_and_groups():
    fleet = battery_nmc.load()
    (fold,) = fleet.folds
    splits = [fleet.get_units(ids) for ids in (fold.train, fold.validation, fold.test)]
    train, test = splits[0] + splits[1], splits[2]
    assert (len(train), len(test)) == (92, 113)
    assert np.median([cell.life for cell in train]) == pytest.approx(75, abs=0.5)
    assert np.median([cell.life for cell in test[50:]]) == pytest.approx(155, abs=0.5)
    assert sum(len({cell.group for cell in split}) for split in splits) == 60
    cell = fleet.by_id["G1C1"]
    assert (cell.group, cell.history.covariates.tolist()) == ("G1", [0.5, 0.5])

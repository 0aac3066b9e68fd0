import numpy as np
import pytest

from rulbench.datasets import amplifier

HOURS = 125.0 * np.arange(6)
POWER_CHANGE = np.array([0, -0.2, -0.4, -0.8, -0.45, -1.0])


def test_history_ends_before_interpolated_failure():
    unit = amplifier.build_amplifier("1", HOURS, POWER_CHANGE, 195)
    assert unit.life == pytest.approx(281.25)
    assert unit.history.time.tolist() == [125, 250]
    assert unit.history.sensors.tolist() == [[-0.2], [-0.4]]
    assert unit.history.covariates.tolist() == [195]


def test_rows_ignore_later_readings():
    failed = amplifier.build_amplifier("1", HOURS, POWER_CHANGE, 195)
    censored = amplifier.build_amplifier("1", HOURS[:3], POWER_CHANGE[:3], 195)
    assert (censored.life, censored.end) == (None, 250)
    assert np.array_equal(censored.history.sensors, failed.history.sensors)


@pytest.mark.real_data
def test_published_amplifiers_have_expected_events_and_folds():
    fleet = amplifier.load()
    censored = [unit for unit in fleet.units if unit.life is None]
    assert [(unit.end, *unit.history.covariates) for unit in censored] == [(4000, 150)] * 7
    first_readings_past_threshold = [
        125 * np.ceil(unit.life / 125) for unit in fleet.units if unit.life is not None
    ]
    assert (min(first_readings_past_threshold), max(first_readings_past_threshold)) == (250, 1375)
    assert len(fleet.units) == 33 and "1 of the 34" in fleet.notes[0]
    assert sorted(len(fold.test) for fold in fleet.folds) == [6, 6, 7, 7, 7]
    assert fleet.get_evaluation_config().view == "life"

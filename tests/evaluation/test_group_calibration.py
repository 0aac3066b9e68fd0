"""Calibration on units that form few groups."""

import runpy
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from rulbench.evaluation.calibration import Calibration, OutOfFoldUnit, estimate_effective_count
from rulbench.evaluation.held_out_calibration import calibrate_method
from rulbench.methods.ridge import Ridge
from rulbench.model_selection import fit_copy

STUDY = runpy.run_path(str(Path(__file__).parents[1] / "studies" / "group_calibration.py"))


def simulate_data(group_count, replicate_count, correlation):
    rng = np.random.default_rng(1)
    units = STUDY["simulate_groups"](rng, group_count, replicate_count, correlation)
    return STUDY["make_training_data"](units)


def calibrate_fleet(data, method_type=Ridge):
    return calibrate_method(method_type(), fit_copy(method_type(), data, 0)[0], data, 0)


@pytest.mark.parametrize(
    ("residuals", "expected"),
    [([0, 0, 4, 4], 2), ([0, 4, 0, 4], 4), ([0, 2, 4, 6], 4 / (1 + 7 / 9)), ([1, 1, 1, 1], 4)],
)
def test_effective_count_matches_manual_values(residuals, expected):
    """In the third case, the mean squares are 16 and 2, so the correlation is 7 / 9."""
    pairs = zip(residuals, "aabb", strict=True)
    units = [OutOfFoldUnit(np.zeros(1), np.array([r]), True, group) for r, group in pairs]
    assert estimate_effective_count(units) == pytest.approx(expected)


def test_three_groups_of_replicates_are_not_calibrated():
    assert calibrate_fleet(simulate_data(3, 10, 0.99)).endswith("the 30 failed units form 3")


@pytest.mark.parametrize("design", [(3, 10, 0.0), (6, 3, 0.99)])
def test_uncorrelated_or_numerous_groups_are_calibrated(design):
    assert isinstance(calibrate_fleet(simulate_data(*design)), Calibration)


def test_single_machine_gets_true_reason():
    reason = calibrate_fleet(simulate_data(1, 15, 0.0))
    assert reason.startswith("all 15 failed training units belong to one machine or group")


def test_validation_units_of_one_group_do_not_calibrate():
    class EarlyStopped(Ridge):
        trains_on_validation = False

    data = simulate_data(8, 10, 0.99)
    data = replace(data, train=data.train + data.validation[10:], validation=data.validation[:10])
    low, _, high = calibrate_fleet(data, EarlyStopped).transform(np.array([30.0]))[0]
    assert high - low > 15

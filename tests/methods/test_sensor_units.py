"""An offset or a scale that a sensor has in every unit changes no prediction."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from helpers.fitting import fit_method, make_training_data, predict_rows
from pytest import approx

from rulbench import Facts, History, Unit
from rulbench.execution.selection import select_methods
from rulbench.scaling import RegimeScaler

FACTS = Facts("h", 1.0, ("wear", "noise", "per unit", "constant"), conditions=("load",))
TRANSFORMS = [(1e7, 0.01), (0.0, 1e-20), (-3e14, 1e12)]
"""Offsets and scales."""
TOLERANCES = dict.fromkeys(("boosting", "forest", "hazard", "wear-boost"), 1.0)
"""On the mean error, where rounding can flip a tie between the splits of a tree."""


def simulate_units(offset, scale):
    rng, units = np.random.default_rng(0), []
    for index, life in enumerate(range(25, 55, 3)):
        time, load = np.arange(1.0, life + 1), rng.random(life)
        wear = rng.normal((time / life) ** 2 + 0.3 * load, 0.03)
        columns = np.broadcast_arrays(wear, rng.random(life), rng.random(), 0.1)
        history = History(time, offset + scale * np.column_stack(columns), load)
        units.append(Unit(str(index), history, float(life)))
    return units


@cache
def predict_first_unit(name, offset, scale):
    test_unit, *units = simulate_units(offset, scale)
    method = fit_method(select_methods([name])[0].value, make_training_data(FACTS, units))
    return predict_rows(method, test_unit.history).rul


@pytest.mark.parametrize(("offset", "scale"), TRANSFORMS)
@pytest.mark.parametrize("name", ["ridge", "similarity", "ekf", *TOLERANCES])
def test_predictions_ignore_sensor_offset_and_scale(name, offset, scale):
    errors = predict_first_unit(name, offset, scale) - predict_first_unit(name, 0.0, 1.0)
    assert np.abs(errors).mean() < TOLERANCES.get(name, 1e-3)


@pytest.mark.parametrize(("offset", "scale"), [(0.0, 1.0), *TRANSFORMS])
def test_sensor_that_conditions_determine_is_constant(offset, scale):
    units = []
    for unit in simulate_units(offset, scale):
        determined = offset + scale * (unit.history.conditions - 0.5)
        sensors = np.hstack([unit.history.sensors, determined])
        units.append(replace(unit, history=replace(unit.history, sensors=sensors)))
    assert RegimeScaler(units).varying == approx([0, 1, 2])

"""Adjustments to the training data of a forecast, which apply to every method."""

from dataclasses import replace

import numpy as np

from rulbench.core import Training, Unit
from rulbench.model_selection import collect_groups
from rulbench.survival.ipcw import CensoringDistribution
from rulbench.task import split_for_validation

EXTREME_AGE_FACTOR, TYPICAL_AGE_QUANTILE = 2.0, 0.95
"""An exit age is extreme above this multiple of this quantile, of all units and of failed units."""
MIN_FAILED_UNITS = 5
"""No age is extreme in a fleet with fewer failed units, which cannot show what is typical."""
MIN_HELD_OUT_GROUPS = 9
"""With this many groups that contain a failure, holding out whole groups loses little."""


def censor_extreme_lives(data: Training) -> Training:
    """Censor the few units that far outlast the rest, at the oldest exit age of the rest.

    Such a unit would otherwise supply most of the rows, and set the horizon and the resolution of
    the survival curves. This is type II censoring, so it leaves the estimates up to that age
    unbiased. Return `data` itself if no age is extreme.
    """
    units = data.units + data.survivors
    exit_ages = np.array([unit.end for unit in units])
    origin = min(0.0, *(unit.entry for unit in units))
    quantiles = [
        np.quantile(x, TYPICAL_AGE_QUANTILE, method="lower") for x in (exit_ages, data.lives)
    ]
    is_extreme = exit_ages - origin > EXTREME_AGE_FACTOR * (max(quantiles) - origin)
    if len(data.units) < MIN_FAILED_UNITS or not is_extreme.any():
        return data
    max_age = float(exit_ages[~is_extreme].max())
    all_units = data.units + data.censored + data.censored_validation
    kept = [_censor_unit(unit, max_age) for unit in all_units if unit.entry <= max_age]
    data = data.subset(*split_for_validation(kept))
    if data.goal.horizon is None:
        return data
    horizon = CensoringDistribution(kept).select_horizon(data.facts)
    return replace(data, goal=replace(data.goal, horizon=horizon))


def _censor_unit(unit: Unit, max_age: float) -> Unit:
    if unit.end <= max_age:
        return unit
    history = unit.history.head(int(np.sum(unit.history.time <= max_age)))
    return replace(unit, history=history, life=None, survived=max_age)


def split_known_groups(data: Training) -> Training:
    """Make each unit its own group, if a few groups contain all failed and all censored units.

    The forecast is then for groups that have failures in training, such as the next lifetime of a
    machine that has failed before. Holding out single units reproduces that situation.
    """
    failed_groups = collect_groups(data.units)
    is_known = data.survivors and collect_groups(data.survivors) <= failed_groups
    if not is_known or len(failed_groups) >= MIN_HELD_OUT_GROUPS:
        return data
    units = [replace(unit, group=None) for unit in data.units + data.survivors]
    return data.subset(*split_for_validation(units))

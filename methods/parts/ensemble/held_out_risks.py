"""The held-out outcomes on which `auto` scores survival curves: failure within a few horizons."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from rulbench.core import Floats, Survival, Training, Unit
from rulbench.methods.parts.calibrator import compute_quantile
from rulbench.survival.ipcw import CensoringDistribution
from rulbench.survival.lifetime import get_observation_spans

HORIZON_FRACTIONS = 0.6 ** np.arange(5)
"""Of the task's horizon. The shorter ones can also be verified late in the follow-up."""
AGE_BIN_COUNT, IN_SERVICE_WEIGHT = 4, 0.5
"""This fraction of the weight is distributed over the age bins as the units in service are."""
UNINFORMATIVE_RISK = 0.5


class HeldOutCurves(NamedTuple):
    """A held-out unit's survival curves at some of its ages, by member name."""

    unit: Unit
    age: Floats
    curves: Mapping[str, Survival]


class HeldOutRisks:
    """Each member's risk of failure within each horizon, and the outcomes: (rows, horizons).

    The likelihood of the exact failure time would also reward a curve for fitting clusters of
    failure times, such as inspection days, which say nothing about the units in service.

    `weight` corrects for censoring, and favors the ages in service. Nearly all of the information
    comes from failures, so their weights sum to 1, shared equally among the horizons. A horizon
    with no failure has no weight.
    """

    def __init__(
        self,
        data: Training,
        held_out: Sequence[HeldOutCurves],
        names: Sequence[str],
        sampling_weight: Floats,
    ) -> None:
        censoring = CensoringDistribution(data.units + data.survivors)
        horizon = data.goal.horizon or censoring.select_horizon(data.facts)
        self.horizons = horizon * HORIZON_FRACTIONS
        by_unit = [self._evaluate_members(each, names) for each in held_out]
        self.by_member = dict(zip(names, np.concatenate(by_unit, axis=1), strict=True))

        age = np.concatenate([each.age for each in held_out])
        spans = get_observation_spans([each.unit for each in held_out for _ in each.age])
        entry_age, exit_age, failed = spans
        self.is_failure = failed[:, None] & ((exit_age - age)[:, None] <= self.horizons)
        self.weight = np.zeros(self.is_failure.shape)
        in_service_ages = np.array([unit.end for unit in data.survivors])
        for index, is_failure in enumerate(self.is_failure.T):
            weight = sampling_weight * censoring.compute_ipcw_weights(
                age, entry_age, exit_age, failed, self.horizons[index]
            )
            if weight[is_failure].any():
                weight *= _compute_age_factors(age, weight, in_service_ages)
                self.weight[:, index] = weight / weight[is_failure].sum() / len(self.horizons)

    def evaluate_curve(self, curve: Survival) -> Floats:
        return np.column_stack([curve.risk(horizon) for horizon in self.horizons])

    def compute_likelihood(self, name: str) -> Floats:
        """Compute the probability of each outcome under a member's risks, flattened."""
        return np.asarray(
            np.where(self.is_failure, self.by_member[name], 1 - self.by_member[name]).ravel()
        )

    def _evaluate_members(self, held_out: HeldOutCurves, names: Sequence[str]) -> Floats:
        """Evaluate the members' curves at the horizons: (members, rows, horizons).

        A fold that was fitted without right-censored units lacks some curves, and favors no member.
        """
        if all(name in held_out.curves for name in names):
            return np.array([self.evaluate_curve(held_out.curves[name]) for name in names])
        return np.full((len(names), len(held_out.age), len(self.horizons)), UNINFORMATIVE_RISK)


def _compute_age_factors(age: Floats, weight: Floats, in_service_ages: Floats) -> Floats:
    """Compute importance weights. A unit older than every weighted row counts in the last bin."""
    edges = compute_quantile(age, np.arange(1, AGE_BIN_COUNT) / AGE_BIN_COUNT, weight)
    in_service_ages = np.minimum(in_service_ages, age[weight > 0].max())
    bins, in_service_bins = np.searchsorted(edges, age), np.searchsorted(edges, in_service_ages)
    target = np.bincount(in_service_bins, minlength=AGE_BIN_COUNT) / len(in_service_bins)
    actual = np.bincount(bins, weight, AGE_BIN_COUNT) / weight.sum()
    ratio = np.divide(target, actual, out=np.zeros(AGE_BIN_COUNT), where=actual > 0)
    return np.asarray(1 - IN_SERVICE_WEIGHT + IN_SERVICE_WEIGHT * ratio[bins])

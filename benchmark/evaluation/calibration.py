"""A predictive distribution for a point method, from its residuals on held-out units.

Residuals depend on the predicted RUL, so they are grouped in bins of the prediction. The residual
of a right-censored unit is only a lower bound, so each bin has a Kaplan-Meier estimate.

Split conformal prediction's factor (n + 1) / n is omitted. Refits on fewer units already have
larger errors, and with the factor, coverage on simulated fleets of 14 units was 99%.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from rulbench.core import QUANTILE_LEVELS, Floats, Unit
from rulbench.methods.parts.calibrator import CalibrationSet, Calibrator, compute_quantile
from rulbench.survival.kaplan_meier import compute_kaplan_meier

MAX_BINS, MIN_FAILED_UNITS_PER_BIN = 12, 4


@dataclass(frozen=True)
class OutOfFoldUnit:
    """One unit's point estimates from a model that was not trained on it."""

    predicted: Floats
    remaining: Floats
    """The true RUL of a failed unit, or a lower bound for a right-censored unit."""
    failed: bool
    group: str
    sampling_weight: float = 1.0
    """The number of the unit's rows that each prediction represents."""

    @classmethod
    def from_unit(cls, unit: Unit, rul: Floats, remaining: Floats, weight: float = 1.0) -> Self:
        """Keep the rows that have a prediction and precede the unit's exit."""
        is_valid = ~np.isnan(rul) & (remaining > 0)
        failed, group = unit.life is not None, unit.group or unit.id
        return cls(rul[is_valid], remaining[is_valid], failed, group, weight)


def estimate_effective_count(units: Sequence[OutOfFoldUnit]) -> float:
    """Estimate how many independent units would give as much information as `units`.

    This is their count divided by the design effect, `1 + (group size - 1) x correlation`. The
    intraclass correlation comes from a one-way analysis of variance of the units' mean residuals.
    """
    residuals = np.array([np.mean(unit.remaining - unit.predicted) for unit in units])
    _, groups, sizes = np.unique([u.group for u in units], return_inverse=True, return_counts=True)
    if len(sizes) in (1, len(units)):
        return len(sizes)
    means = np.bincount(groups, residuals) / sizes
    between = sizes @ (means - residuals.mean()) ** 2 / (len(sizes) - 1)
    within = np.sum((residuals - means[groups]) ** 2) / (len(units) - len(sizes))
    size = sizes @ sizes / len(units)
    group_variance = max(between - within, 0) * (len(sizes) - 1) / (len(units) - size)
    correlation = group_variance / (group_variance + within or 1)
    return float(len(units) / (1 + (size - 1) * correlation))


class ResidualDistribution:
    """The distribution of true minus predicted RUL, in one bin of the prediction."""

    def __init__(self, held_out: CalibrationSet) -> None:
        predicted, target, weight, is_censored = held_out
        residuals = target - predicted
        self.mean_prediction = np.average(predicted, weights=weight)
        self.values, survival = compute_kaplan_meier(residuals, ~is_censored, weights=weight)
        self.cumulative = 1 - survival
        self.max_residual = residuals.max()
        """Censored residuals included. The distribution is unknown above this value."""

    def invert_cdf(self, level: float) -> float:
        index = np.searchsorted(self.cumulative, level - 1e-9)
        return float(self.values[index]) if index < len(self.values) else np.inf

    def compute_cdf(self, residuals: Floats) -> Floats:
        indices = np.searchsorted(self.values, residuals, side="right")
        return np.asarray(np.append(0.0, self.cumulative)[indices])

    def compute_offsets(self, cap: float) -> list[float]:
        """Compute the residual at each of `QUANTILE_LEVELS`.

        An upper bound at the cap is never exceeded, so the lower bound then takes the whole 10%.
        """
        low, median, high = map(self.invert_cdf, QUANTILE_LEVELS)
        if self.mean_prediction + high >= cap and cap < np.inf:
            low = self.invert_cdf(QUANTILE_LEVELS[0] + (1 - QUANTILE_LEVELS[-1]))
        return [min(low, self.max_residual), median, high]


class Calibration(Calibrator[Floats]):
    """A map from point estimates to quantiles and risks, interpolated between the bins."""

    def __init__(self, held_out: CalibrationSet, bin_count: int, cap: float) -> None:
        # Each bin holds an equal fraction of the failures, so bins are narrow where risk is high.
        failures = held_out.select_rows(~held_out.is_censored)
        levels = np.arange(1, bin_count) / bin_count
        edges = compute_quantile(failures.predicted, levels, failures.weight)
        bin_indices = np.searchsorted(np.unique(edges), held_out.predicted, side="right")
        masks = (bin_indices == index for index in np.unique(bin_indices))
        self.bins = [ResidualDistribution(held_out.select_rows(mask)) for mask in masks]
        self.max_residuals = np.array([residuals.max_residual for residuals in self.bins])
        self.offsets = np.array([residuals.compute_offsets(cap) for residuals in self.bins])
        self.cap = cap

    @classmethod
    def from_units(cls, units: Sequence[OutOfFoldUnit], cap: float | None, pool_rows: bool) -> Self:
        """Fit with equal weight per unit or, with `pool_rows`, per row.

        With right-censored units, rows are always pooled, because the number of rows of a unit
        then depends on its outcome.
        """
        row_counts = np.array([len(unit.predicted) for unit in units])
        failed = np.array([unit.failed for unit in units])
        weights = 1 / row_counts
        if pool_rows or not failed.all():
            weights = np.array([unit.sampling_weight for unit in units])
        predicted = np.concatenate([unit.predicted for unit in units])
        remaining = np.concatenate([unit.remaining for unit in units])
        weight, is_censored = weights.repeat(row_counts), ~failed.repeat(row_counts)
        bin_count = min(MAX_BINS, int(failed.sum()) // MIN_FAILED_UNITS_PER_BIN)
        held_out = CalibrationSet(predicted, remaining, weight, is_censored)
        return cls(held_out, bin_count, cap or np.inf)

    def transform(self, predicted: Floats) -> Floats:
        """Compute quantiles: (rows, levels). One beyond the follow-up is infinite, or the cap."""
        columns = []
        for offsets in self.offsets.T:
            is_unbounded = self._interpolate_bins(predicted, np.isinf(offsets).astype(float)) > 0.5
            offset = self._interpolate_bins(predicted, np.minimum(offsets, self.max_residuals))
            columns.append(np.where(is_unbounded, np.inf, predicted + offset))
        return np.asarray(np.clip(np.column_stack(columns), 0, self.cap))

    def predict_risk(self, rul: Floats, within: float) -> Floats:
        """Predict the probability of failure within a time: a lower bound beyond the follow-up."""
        risk = np.zeros(len(rul))
        for residuals, one_hot in zip(self.bins, np.eye(len(self.bins)), strict=True):
            bin_risk = residuals.compute_cdf(within * (1 + 1e-9) - rul)
            risk += self._interpolate_bins(rul, one_hot) * bin_risk
        return np.clip(risk, 0, 1)

    def compute_max_rul(self, rul: Floats) -> Floats:
        """Compute the longest RUL that the held-out units support, for each point estimate."""
        return rul + self._interpolate_bins(rul, self.max_residuals)

    def _interpolate_bins(self, rul: Floats, bin_values: Floats) -> Floats:
        centers = [residuals.mean_prediction for residuals in self.bins]
        return np.asarray(np.interp(rul, centers, bin_values))

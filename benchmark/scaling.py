"""Standardization of columns, and of sensors within their operating regimes."""

from collections.abc import Sequence

import numpy as np

from rulbench.core import Bools, Floats, History, Ints, Unit

MAX_REGIMES = 12
MAX_REGIME_RADIUS = 0.1
"""Distance from a row to its regime's center, with each condition divided by its range."""
RELATIVE_ROUNDING_ERROR = 1e-13
"""About 500 units in the last place of a float64, which covers resampling and regression."""


def find_varying_columns(columns: Floats, magnitude: Floats | float | None = None) -> Bools:
    """Find the columns whose range exceeds the rounding error of values of size `magnitude`.

    `magnitude` is that of the values from which the columns were computed, by default their own.
    """
    if magnitude is None:
        magnitude = np.abs(columns).max(axis=0)
    return np.asarray(np.ptp(columns, axis=0) > RELATIVE_ROUNDING_ERROR * magnitude)


class ColumnScaler:
    """Z-scores of columns. A column that is constant in training is mapped to 0."""

    def __init__(self, columns: Floats) -> None:
        self.mean: Floats = columns.mean(axis=0)
        self.scale = np.where(find_varying_columns(columns), columns.std(axis=0), np.inf)

    def transform(self, columns: Floats) -> Floats:
        return np.asarray((columns - self.mean) / self.scale)


class RegimeScaler:
    """Z-scores of each sensor within its operating regime, fitted on training units.

    If the conditions do not form a few tight clusters, their linear effect is regressed out
    instead. A sensor that is constant within a regime is mapped to 0 there. `varying` holds the
    indices of the sensors that vary in some regime.
    """

    def __init__(self, units: Sequence[Unit]) -> None:
        sensors = np.concatenate([unit.history.sensors for unit in units])
        conditions = np.concatenate([unit.history.conditions for unit in units])
        self.condition_mean, ranges = conditions.mean(axis=0), np.ptp(conditions, axis=0)
        self.condition_range = np.where(find_varying_columns(conditions), ranges, np.inf)
        conditions = self._normalize_conditions(conditions)
        self.centers = _find_regime_centers(conditions)
        self.slopes = np.zeros((conditions.shape[1], sensors.shape[1]))
        magnitude = np.abs(sensors).max(axis=0)
        if len(self.centers) == 1:
            self.slopes = np.linalg.lstsq(conditions, sensors - sensors.mean(axis=0))[0]
            sensors = sensors - conditions @ self.slopes
        regimes = self._find_nearest_center(conditions)
        by_regime = [sensors[regimes == index] for index in range(len(self.centers))]
        self.mean = np.array([readings.mean(axis=0) for readings in by_regime])
        scale = np.array([readings.std(axis=0) for readings in by_regime])
        is_varying = np.array([find_varying_columns(readings, magnitude) for readings in by_regime])
        self.scale = np.where(is_varying, scale, np.inf)
        self.varying: Ints = np.flatnonzero(is_varying.any(axis=0))

    def transform(self, history: History) -> Floats:
        """Scale the sensors, each row independently of the others: (rows, sensors)."""
        residuals, regimes = self.compute_residuals(history)
        return np.asarray(residuals / self.scale[regimes])

    def compute_residuals(self, history: History) -> tuple[Floats, Ints]:
        """Subtract the readings expected under each row's conditions. Also return its regime."""
        conditions = self._normalize_conditions(history.conditions)
        regimes = self._find_nearest_center(conditions)
        return history.sensors - (self.mean[regimes] + conditions @ self.slopes), regimes

    def assign_regimes(self, history: History) -> Ints:
        """Return the index of each row's regime."""
        return self._find_nearest_center(self._normalize_conditions(history.conditions))

    def _normalize_conditions(self, conditions: Floats) -> Floats:
        return np.asarray((conditions - self.condition_mean) / self.condition_range)

    def _find_nearest_center(self, conditions: Floats) -> Ints:
        distance = (self.centers**2).sum(axis=1) - 2 * conditions @ self.centers.T
        return np.asarray(distance.argmin(axis=1))


def _find_regime_centers(conditions: Floats) -> Floats:
    """Cluster by farthest points. Return one center unless the clusters are few and separated."""
    centers = [conditions[0]]
    distance = np.full(len(conditions), np.inf)
    while len(centers) <= MAX_REGIMES:
        previous_radius = distance.max()
        distance = np.minimum(distance, np.linalg.norm(conditions - centers[-1], axis=1))
        if distance.max() < min(MAX_REGIME_RADIUS, previous_radius / 3):
            return np.array(centers)
        centers.append(conditions[distance.argmax()])
    return conditions[:1]

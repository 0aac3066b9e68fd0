"""A health index for any task, which rises from about 0 on a new unit to 1 at failure."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from rulbench.core import Floats, History, Training
from rulbench.methods.parts.ridge_cv import solve_ridge
from rulbench.methods.parts.smoothing import MIN_SPIKE_HEIGHT
from rulbench.scaling import RegimeScaler

INITIAL_FRACTION, FINAL_FRACTION = 0.1, 0.02
"""The fractions of a history whose medians are the levels of a new unit and of a failed unit."""
TARGET_CURVATURE = 3.0
"""A learned index is regressed on exp(TARGET_CURVATURE x (life fraction - 1))."""
RIDGE_PENALTY = 0.01
CENSORED_QUANTILE = 0.99
"""A learned threshold is at least this quantile of the right-censored units' final levels."""
MIN_SPIKE_STEPS = 3.0
"""A spike exceeds this many typical steps, so that sparse readings of a steady rise have none."""


class LabeledHistory(NamedTuple):
    """A history with its observed or imputed life, and its sampling weight."""

    history: History
    life: float
    weight: float = 1.0


class HealthIndex:
    """The task's declared indicator, or else one learned from the training and validation units.

    A learned index is a ridge regression on the sensors, scaled within their operating regimes.
    If no threshold is declared, it is the median final level of the failed units. A constant
    indicator is mapped to 0.

    From failed units alone, any sensor that grows with age looks like degradation. The histories
    in `censored` join the regression, and raise a learned threshold to a level that working units
    seldom reach.
    """

    def __init__(self, data: Training, censored: Sequence[LabeledHistory] = ()) -> None:
        facts = data.facts
        self.scaler: RegimeScaler | None = None
        if facts.indicator is None:
            self.scaler = RegimeScaler(data.units)
            failed = [LabeledHistory(unit.history, unit.end) for unit in data.units]
            self.weights = _fit_sensor_weights(self.scaler, [*failed, *censored])
        else:
            self.weights = np.equal(facts.sensors, facts.indicator).astype(np.float64)
        curves = [self._project_sensors(unit.history) for unit in data.units]
        self.start = float(np.median(_compute_levels(curves, INITIAL_FRACTION)))
        self.median_step = float(np.median([_compute_median_step(curve) for curve in curves]))
        if facts.indicator is not None and facts.threshold is not None:
            self.threshold = facts.threshold
            return
        levels = _compute_levels([curve[::-1] for curve in curves], FINAL_FRACTION)
        self.threshold = float(np.median(levels))
        if censored and facts.indicator is None:
            reversed_curves = [self._project_sensors(history)[::-1] for history, _, _ in censored]
            levels = _compute_levels(reversed_curves, FINAL_FRACTION)
            self.threshold = max(self.threshold, float(np.quantile(levels, CENSORED_QUANTILE)))

    def transform(self, history: History) -> Floats:
        """Compute the unsmoothed index, each row independently of the others: (rows,)."""
        level = self._project_sensors(history)
        return (level - self.start) / (self.threshold - self.start or np.inf)

    @property
    def spike_height(self) -> float:
        """The smallest deviation of the index that `remove_spikes` should treat as a spike."""
        step = self.median_step / (self.threshold - self.start or np.inf)
        return max(MIN_SPIKE_HEIGHT, MIN_SPIKE_STEPS * step)

    def _project_sensors(self, history: History) -> Floats:
        sensors = self.scaler.transform(history) if self.scaler else history.sensors
        return np.asarray(sensors @ self.weights)


def _compute_levels(curves: Sequence[Floats], fraction: float) -> list[float]:
    """Compute the median of the first `fraction` of each curve."""
    return [float(np.median(curve[: max(1, round(fraction * len(curve)))])) for curve in curves]


def _compute_median_step(curve: Floats) -> float:
    return float(np.median(np.diff(curve))) if len(curve) > 1 else 0.0


def _fit_sensor_weights(scaler: RegimeScaler, examples: Sequence[LabeledHistory]) -> Floats:
    sensors = np.concatenate([scaler.transform(history) for history, _, _ in examples])
    life_fraction = np.concatenate([history.time / life for history, life, _ in examples])
    weight = np.concatenate([np.full(len(example.history), example.weight) for example in examples])
    weight, target = weight / weight.sum(), np.exp(TARGET_CURVATURE * (life_fraction - 1))
    sensors = sensors - weight @ sensors
    return solve_ridge((sensors.T * weight) @ sensors, sensors.T @ (weight * target), RIDGE_PENALTY)

"""A survival curve around a point estimate, fitted to its held-out errors."""

import numpy as np
lazy from scipy.optimize import minimize
lazy from scipy.special import log_expit

from rulbench.core import Bools, Floats, Survival
from rulbench.methods.parts.calibrator import CalibrationSet, Calibrator

LOG_OFFSET = 0.1
"""In mean RULs. Added to times before the logarithm."""


class LogLogisticCalibrator(Calibrator[Survival]):
    """A log-logistic RUL, whose location and log scale are quadratic in the log point estimate.

    The six coefficients maximize the censored likelihood of the held-out outcomes.
    """

    def __init__(self, held_out: CalibrationSet, times: Floats) -> None:
        predicted, target, weight, is_censored = held_out
        self.times, self.offset = times, LOG_OFFSET * float(target.mean())
        log_points = np.log(predicted + self.offset)
        self.center, self.range = log_points.mean(), (log_points.min(), log_points.max())
        weight = weight / weight.sum()

        def compute_loss(coefficients: Floats) -> float:
            curve = self._compute_curve(predicted, coefficients)
            likelihood = compute_censored_likelihood(curve, target, ~is_censored)
            return float(-weight @ np.log(likelihood + 1e-6))

        start, bounds = np.array([0, 0, 0, -2.0, 0, 0]), [(-5, 2)] * 6
        self.coefficients = minimize(compute_loss, start, bounds=bounds, tol=1e-5).x

    def transform(self, predicted: Floats) -> Survival:
        return self._compute_curve(predicted, self.coefficients)

    def _compute_curve(self, predicted: Floats, coefficients: Floats) -> Survival:
        log_points = np.log(predicted + self.offset)
        powers = np.vander(np.clip(log_points, *self.range) - self.center, 3, increasing=True)
        shift, log_scale = coefficients.reshape(2, 3) @ powers.T
        z = (log_points + shift)[:, None] - np.log(np.append(0, self.times) + self.offset)
        log_survival = log_expit(z / np.exp(log_scale)[:, None])
        return Survival(self.times, np.exp(log_survival[:, 1:] - log_survival[:, :1]))


def compute_censored_likelihood(curve: Survival, remaining: Floats, failed: Bools) -> Floats:
    """Compute the probability of the interval of a failure, or of surviving a censoring time."""
    survival = np.pad(curve.probability, ((0, 0), (1, 1)), constant_values=(1, 0))
    row = np.arange(len(remaining))
    interval = np.searchsorted(curve.times, remaining * np.where(failed, 1 - 1e-9, 1 + 1e-9))
    return np.asarray(survival[row, interval] - failed * survival[row, interval + 1])

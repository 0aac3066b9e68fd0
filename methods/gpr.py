"""Gaussian process regression of the health index on age."""

import math
import warnings
from dataclasses import dataclass

import numpy as np
lazy from scipy.special import log_ndtr, ndtri, ndtri_exp
lazy from scipy.stats.qmc import Sobol
lazy from sklearn.exceptions import ConvergenceWarning
lazy from sklearn.gaussian_process import GaussianProcessRegressor
lazy from sklearn.gaussian_process.kernels import RBF, ConstantKernel, WhiteKernel

from rulbench.core import Floats, History, Ints, Training
from rulbench.methods.parts import degradation
from rulbench.methods.parts.extrapolation import LEVELS, Extrapolator

MAX_BINS = 150
"""The number of age bins in the forecast range. The longest training life covers about 100."""
PRIOR_CURVE_COUNT = 256
MAX_HEALTH = 1000.0
"""Prior curves are clipped at this value, so that very short lives keep the kernel invertible."""
WIDE_LOG_LIFE_SD = 0.5
"""A lifetime distribution is wide if the standard deviation of log life exceeds this."""
BINS_PER_SEGMENT, MAX_SEGMENTS = 20, 200


@dataclass(frozen=True, eq=False)
class Prior:
    """A unit's prior in bins of age, for its health index and for the excess over its threshold."""

    bin_size: int
    ages: Floats
    trend: Floats
    kernel: Floats
    excess: Floats
    excess_variance: Floats
    cross_kernel: Floats


@dataclass
class GaussianProcess(Extrapolator):
    """Gaussian process that extrapolates a health indicator (Celaya et al. 2011).

    The indicator is averaged in bins of age, and forecast from the complete bins. The RUL is the
    time until the forecast reaches the threshold, conditional on survival so far. The method
    abstains while the forecast does not cross by 1.5 times the oldest observed age, and beyond
    that age.

    The prior is ours and not from [1]_. It has the mean and covariance of the exponential
    degradation curves of units with the same covariates (see docs/filters.md), plus a
    squared-exponential and a white-noise kernel, which scikit-learn fits to the training curves'
    residuals.

    On a right-censored fleet with a wide lifetime distribution, the prior curves are clipped to the
    range of the measurements. The curves of the shortest lives would otherwise rise far above the
    threshold, and a Gaussian with their variance would overestimate every unit's risk of failure.

    Parameters
    ----------
    prior : {"fleet", "vague"}, default "fleet"
        ``vague`` has no correlations, and a standard deviation of at least 1 in log life and log
        curvature, so that the unit's own readings determine them.
    calibrate : bool, default True
        Widen the intervals by the model error on held-out training units. False keeps the method's
        own intervals, and fits several times faster.

    References
    ----------
    .. [1] J. R. Celaya, A. Saxena, S. Saha and K. F. Goebel, Prognostics of power MOSFETs under
       thermal stress accelerated aging using data-driven and model-based methodologies, Annual
       Conference of the PHM Society 3(1), 2011. doi:10.36001/phmconf.2011.v3i1.1995
    """

    name = "gpr"
    version = 2
    authors = "The rulbench authors"
    stochastic = False

    def fit(self, data: Training, seed: int) -> None:
        super().fit(data, seed)
        self.step = data.facts.step
        uniform = Sobol(degradation.LOG_LIFE + 1, scramble=False).random(PRIOR_CURVE_COUNT)
        self.normal_sample = ndtri(uniform + 0.5 / PRIOR_CURVE_COUNT).T
        self._fit_residual_kernel(math.ceil(1.5 * self.model.max_age / self.step / MAX_BINS))
        self._last_prior: dict[bytes, Prior] = {}

    def predict_quantiles(self, history: History, rows: Ints) -> Floats:
        ages = self._get_prior(history.covariates).ages
        excess, excess_sd = self._forecast_excess(history, rows)
        z_scores = np.maximum.accumulate(excess / excess_sd, axis=1)
        quantiles = np.full((len(rows), len(LEVELS)), np.inf)
        for index, (age, z) in enumerate(zip(history.time[rows], z_scores, strict=True)):
            if age < ages[-1] and z[-1] > 0:
                crossings = self._compute_crossing_scores(float(np.interp(age, ages, z)), z[-1])
                quantiles[index] = np.interp(crossings, z, ages, right=np.inf) - age
        return quantiles

    def _compute_crossing_scores(self, current_z: float, final_z: float) -> Floats:
        """Compute the excess's z-score at each quantile of life, conditional on survival so far.

        A Gaussian forecast has some probability of never crossing, which is excluded on a fleet
        whose units all failed.
        """
        log_survival = log_ndtr(-current_z)
        if self.model.has_censored_units:
            return np.asarray(-ndtri_exp(log_survival + np.log1p(-LEVELS)))
        never_crosses = math.exp(log_ndtr(-final_z) - log_survival)
        z_scores = -ndtri_exp(log_survival + np.log1p(-LEVELS * (1 - never_crosses)))
        # If the forecast has already peaked, rounding must not decide whether it crosses.
        return np.asarray(np.minimum(z_scores, final_z - 1e-6))

    def _get_prior(self, covariates: Floats) -> Prior:
        """Return the prior. The last one is cached, because units often share their covariates."""
        key = covariates.tobytes()
        if key not in self._last_prior:
            self._last_prior = {key: self._build_prior(covariates)}
        return self._last_prior[key]

    def _build_prior(self, covariates: Floats) -> Prior:
        step_count = self.model.compute_max_life(covariates) / self.step
        bin_size = math.ceil(step_count / MAX_BINS)
        edges = np.arange(math.ceil(step_count / bin_size)) * bin_size
        ages = self.step * (edges + (1 + bin_size) / 2)
        mean, covariance = self.model.get_prior(covariates)
        states = mean[:, None] + np.linalg.cholesky(covariance) @ self.normal_sample
        curves = degradation.compute_degradation_curve(states, ages[:, None])
        is_wide = covariance[degradation.LOG_LIFE, degradation.LOG_LIFE] > WIDE_LOG_LIFE_SD**2
        if is_wide and self.model.has_censored_units:
            curves = np.clip(curves, *degradation.HEALTH_RANGE)
        else:
            curves = np.clip(curves, -MAX_HEALTH, MAX_HEALTH)
        # The forecast is of the excess over the unit's own threshold, which is also uncertain.
        excesses = curves - states[degradation.END]
        trend, excess = curves.mean(axis=1), excesses.mean(axis=1)
        curves, excesses = curves - trend[:, None], excesses - excess[:, None]
        rbf = self.rbf_variance * np.exp(-0.5 * ((edges[:, None] - edges) / self.rbf_length) ** 2)
        white_noise = self.white_variance / bin_size * np.eye(len(ages))
        kernel = curves @ curves.T / PRIOR_CURVE_COUNT + rbf + white_noise
        cross_kernel = curves @ excesses.T / PRIOR_CURVE_COUNT
        return Prior(bin_size, ages, trend, kernel, excess, excesses.var(axis=1), cross_kernel)

    def _forecast_excess(self, history: History, rows: Ints) -> tuple[Floats, Floats]:
        """Compute the mean and standard deviation of the excess at every age: (rows, bins) each.

        A prefix's Cholesky factor is the leading submatrix of the whole factor. One factorization
        therefore serves all rows, and each complete bin adds one term to the forecast.
        """
        prior = self._get_prior(history.covariates)
        steps_before_entry = round(history.time[0] / self.step) - 1
        first_bin = max(0, math.ceil(steps_before_entry / prior.bin_size))
        first_row = first_bin * prior.bin_size - steps_before_entry
        measurements = self.model.compute_measurements(history)[first_row:]
        readings = _average_bins(measurements, prior.bin_size)[: len(prior.ages[first_bin:])]
        bins = slice(first_bin, first_bin + len(readings))
        whitening = np.linalg.inv(np.linalg.cholesky(prior.kernel[bins, bins]))
        innovations = whitening @ (readings - prior.trend[bins])
        gains = whitening @ prior.cross_kernel[bins]
        is_complete = np.arange(len(readings)) < (rows[:, None] + 1 - first_row) // prior.bin_size
        variance = prior.excess_variance - is_complete @ gains**2
        return prior.excess + (is_complete * innovations) @ gains, np.sqrt(variance)

    def _fit_residual_kernel(self, bin_size: int) -> None:
        """Fit the kernel to segments of the residuals, as independent draws from one process."""
        segment_size = BINS_PER_SEGMENT * bin_size
        count = int(np.clip(len(self.model.residuals) // segment_size, 1, MAX_SEGMENTS))
        segments = _average_bins(np.resize(self.model.residuals, count * segment_size), bin_size)
        rbf = ConstantKernel(1e-3, (1e-8, 1)) * RBF(3, (1, BINS_PER_SEGMENT))
        white_noise = WhiteKernel(1e-3, (degradation.MIN_NOISE_VARIANCE / bin_size, 1))
        regressor = GaussianProcessRegressor(rbf + white_noise)
        # White residuals put the RBF parameters at their bounds, which is a valid result.
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            regressor.fit(np.arange(BINS_PER_SEGMENT)[:, None], segments.reshape(count, -1).T)
        self.rbf_variance, length_in_bins, bin_variance = np.exp(regressor.kernel_.theta)
        self.rbf_length, self.white_variance = length_in_bins * bin_size, bin_variance * bin_size


def _average_bins(values: Floats, bin_size: int) -> Floats:
    """Average consecutive values, dropping an incomplete last bin."""
    length = len(values) - len(values) % bin_size
    return np.asarray(values[:length].reshape(-1, bin_size).mean(axis=1))

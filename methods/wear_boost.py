"""A posterior over life from the whole history, corrected by gradient-boosted trees."""

from dataclasses import dataclass

import numpy as np

from rulbench.core import Facts, Floats, History, Ints, Training
from rulbench.methods.parts.batching import Histories, apply_row_wise
from rulbench.methods.parts.smoothing import compute_initial_mean, compute_moving_average
from rulbench.methods.parts.wear.components import WearComponents
from rulbench.methods.parts.wear.curve_likelihood import CurveModel
from rulbench.methods.parts.wear.curve_method import DEFAULT_CURVE_COUNT, CurveMethod
from rulbench.methods.parts.wear.life_grid import ROWS_PER_UNIT, Bins, sample_rul
from rulbench.methods.parts.wear.posterior import Likelihood
from rulbench.methods.parts.wear.stacking import Stack
from rulbench.model_selection import compute_group_indices
from rulbench.survival.lifetime import sample_indices

POWERS = np.array([1.0, 0.3, 0.05, 0.0])
"""Tempering exponents of the likelihood: below 1 for a misspecified model, and 0 for the prior."""
AVERAGE_SPANS, INITIAL_SPAN = (1, 3, 9), 7
"""In bins: the moving averages' time constants, and the span of the initial level."""
INDICATOR_CHANNELS, COMPONENT_CHANNELS = slice(0, 1), slice(1, None)
FEATURE_DECIMALS = 5
"""Features are rounded, so that floating-point noise cannot move one across a tree's split."""


@dataclass
class WearBoost(CurveMethod):
    """Ours: a Bayesian model of the whole degradation curve, corrected by boosted trees.

    A Gaussian model of the training units' curves gives a posterior over life. One such model uses
    the declared indicator, and another a few noise-whitened principal components of the sensors.
    Their estimates at several temperings are blended with those of ``similarity`` and with the
    median RUL, and LightGBM corrects the blend. The blend and the trees are fitted to out-of-fold
    estimates. Where they have no clear gain, the prediction stays near that of ``similarity``.

    With right-censored units there are no trees: the prediction is a mixture of the posteriors'
    survival curves, under a lifetime distribution that accounts for the censoring. See
    docs/own-methods.md.

    Parameters
    ----------
    trees : int, default 40
        Number of boosting rounds. 0 leaves the blend uncorrected.
    candidates : int, default 64
        Number of candidate lives.
    """

    name = "wear-boost"
    version = 2
    authors = "The rulbench authors"

    trees: int = 40
    candidates: int = 64

    def declines(self, facts: Facts) -> str | None:
        return None if facts.sensors else "it needs a sensor"

    def fit(self, data: Training, seed: int) -> None:
        complete = self.fit_matcher(data, DEFAULT_CURVE_COUNT, self.candidates)
        self.components = WearComponents(complete)
        channels = [self._compute_channels(unit.history) for unit in complete.units]
        bins = list(map(self.grid.bin_training_unit, complete.units, channels, strict=True))
        subsets = [INDICATOR_CHANNELS] if data.facts.indicator else []
        if len(self.components.scaler.varying) > 1 or not subsets:
            subsets.append(COMPONENT_CHANNELS)
        self.models = [CurveModel(complete.units, bins, subset, self.grid) for subset in subsets]
        likelihoods = [Likelihood(self._compute_channels, m.score_lives) for m in self.models]
        self.fit_posterior(data, likelihoods)
        if not data.survivors:
            self._fit_stack(complete, channels, bins, seed)

    def predict_segment(self, history: History, rows: Ints) -> Floats:
        channels = self._compute_channels(history)
        summaries = np.empty((len(self.models), len(POWERS) + 2, len(rows)))
        for indices, bins, bin_indices in self.grid.iterate_binnings(history, channels, rows):
            summaries[..., indices] = self._summarize_posteriors(bins, bin_indices)
        matched_rul = self.matcher.predict(history, rows)
        inputs = self._build_inputs(history, channels, rows, summaries, matched_rul)
        return np.clip(self.stack.predict(*inputs) * self.mean_rul, 0, self.grid.cap)

    def _fit_stack(
        self, data: Training, channels: list[Floats], bins: list[Bins], seed: int
    ) -> None:
        self.mean_rul = float(sample_rul(data).mean())
        samples = []
        for index, unit in enumerate(data.units):
            bin_indices = sample_indices(len(bins[index].last_rows), ROWS_PER_UNIT)
            rows = bins[index].last_rows[bin_indices]
            summaries = self._summarize_posteriors(bins[index], bin_indices, unit.id)
            health_bins = self.matcher.bin_held_out_unit(unit)
            matched_rul = self.matcher.estimate_rul(health_bins, bin_indices, unit.id)
            inputs = self._build_inputs(unit.history, channels[index], rows, summaries, matched_rul)
            target = data.facts.capped(unit.rul[rows]) / self.mean_rul
            samples.append((*inputs, target, np.full(len(rows), index)))
        estimates, features, target, units = map(np.concatenate, zip(*samples, strict=True))
        weight, groups = 1 / np.bincount(units)[units], compute_group_indices(data.units)[units]
        self.stack = Stack(estimates, features, target, weight, groups, self.trees, seed)

    def _compute_channels(self, history: Histories, held_out_id: str = "") -> Floats:
        """Compute the health index, then the wear components. Both are fitted on all units."""
        components = apply_row_wise(self.components.transform, history)
        return np.concatenate([self.matcher.compute_health(history), components], axis=-1)

    def _summarize_posteriors(self, bins: Bins, bin_indices: Ints, held_out_id: str = "") -> Floats:
        """Summarize each model's posterior: (models, powers + 2, bin_indices).

        The summary is the RUL at each of `POWERS`, the untempered standard deviation of log RUL,
        and the lowest negative log likelihood per bin.
        """
        summaries = []
        for model in self.models:
            log_likelihood, log_prior = model.score_modes(bins, bin_indices, held_out_id)
            scores = POWERS[:, None, None, None] * log_likelihood + log_prior[:, None]
            score = np.asarray(np.logaddexp.reduce(scores, axis=1))
            rul, sd = self.grid.estimate_rul(bins, bin_indices, score)
            misfit = -log_likelihood.max(axis=(0, 2)) / (bin_indices + 1)
            summaries.append(np.vstack([rul, sd[0], misfit]))
        return np.array(summaries)

    def _build_inputs(
        self, history: History, channels: Floats, rows: Ints, summaries: Floats, matched_rul: Floats
    ) -> tuple[Floats, Floats]:
        """Build the estimates to blend, in units of the mean RUL, and the trees' features."""
        tempered, uncertainty = np.concatenate(summaries[:, :-2]), np.concatenate(summaries[:, -2:])
        estimates = np.column_stack([matched_rul, *tempered, np.full(len(rows), self.median_rul)])
        estimates /= self.mean_rul
        spans = [span * self.grid.bin_size for span in AVERAGE_SPANS]
        fast, medium, slow = (compute_moving_average(channels, span, rows) for span in spans)
        initial = compute_initial_mean(channels, INITIAL_SPAN * self.grid.bin_size, rows)
        age = (history.time[rows] - self.grid.origin) / self.mean_rul
        features = (
            *(estimates[:, :-1], estimates[:, :-2] - estimates[:, 1:-1], uncertainty.T, age),
            *(initial, fast, medium - initial, fast - medium, medium - slow),
            np.tile(self.grid.scaler.transform(history.covariates), (len(rows), 1)),
        )
        return estimates, np.round(np.column_stack(features), FEATURE_DECIMALS)

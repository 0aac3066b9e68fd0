"""A posterior over life under right-censoring: a lifetime prior times the curves' likelihoods."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import compress
from typing import NamedTuple

import numpy as np

from rulbench.core import Floats, History, Ints, Prediction, Training, Unit
from rulbench.methods.parts.batching import Histories, get_last_row, iterate_aligned_batches
from rulbench.methods.parts.wear.change_points import RepairDetector
from rulbench.methods.parts.wear.life_grid import Bins, LifeGrid
from rulbench.methods.parts.wear.out_of_distribution import OutOfDistributionDetector
from rulbench.survival.lifetime import (
    ConditionalSurvival,
    get_observation_spans,
    sample_indices,
    sample_units,
)

CELL_COUNT = 96
"""The number of intervals into which the range of lives is discretized."""
POWERS = np.array([2.0, 1.0, 0.5, 0.2, 0.05])
"""Tempering exponents: below 1 for a misspecified likelihood, above 1 for an underconfident one."""
MAX_FAILED_UNITS, MAX_CENSORED_UNITS, ROWS_PER_UNIT = 100, 200, 8
"""The held-out sample on which the mixture weights and the prior's tilt are fitted."""
UNIFORM_PRIOR_MASS = 0.002
"""Distributed uniformly over the cells, for lives that the lifetime distribution rules out."""
TILT_ITERATIONS, TILT_BANDWIDTH, TILT_PRIOR_UNITS = 6, 0.35, 10.0
"""`TILT_BANDWIDTH` is in standard deviations of log life. `TILT_PRIOR_UNITS` is the pseudo-count
of the untilted prior."""
RENEWAL_PROBABILITY = 0.7
"""The probability that a repair resets a unit's age as well as its degradation."""
MIN_LIKELIHOOD_WEIGHT = 0.05
"""A likelihood with a smaller total mixture weight is dropped, to save its cost."""


class Likelihood(NamedTuple):
    """The likelihood of each candidate life, given a history.

    The last argument of both functions is the id of a training unit to hold out, or "".
    """

    compute_channels: Callable[[Histories, str], Floats]
    score_lives: Callable[[Bins, Ints, str], Floats]
    """The log likelihood at some bin indices: (..., bin_indices, lives)."""


class ScoredUnit(NamedTuple):
    """A held-out training unit's log likelihoods at some of its rows, including the last."""

    unit: Unit
    sampling_weight: float
    age: Floats
    scores: Floats
    """(experts, rows, cells)."""


class Posterior:
    """A mixture of experts, each the lifetime distribution times a power of one likelihood.

    The mixture weights maximize the censored likelihood of held-out units. The prior is then tilted
    toward the fleet's posteriors (empirical Bayes). Beyond the follow-up, the distribution of life
    therefore depends on the right-censored units' degradation, and not on the parametric model.
    """

    def __init__(
        self,
        data: Training,
        grid: LifeGrid,
        repairs: RepairDetector,
        detector: OutOfDistributionDetector,
        likelihoods: Sequence[Likelihood],
    ) -> None:
        self.grid, self.repairs, self.detector = grid, repairs, detector
        self.likelihoods, self.survival = likelihoods, ConditionalSurvival(data)
        self.edges = _build_cell_edges(self.survival, grid.origin, float(data.lives.min()))
        self.lives = (self.edges[:-1] + self.edges[1:]) / 2 - grid.origin
        self.tilt = np.ones(CELL_COUNT)
        failed = sample_units(data.units, MAX_FAILED_UNITS)
        samples = failed, sample_units(data.survivors, MAX_CENSORED_UNITS)
        scored_units = [self._score_unit(u, weight) for units, weight in samples for u in units]
        self._fit_prior_tilt(scored_units, self._fit_mixture_weights(scored_units))
        weights = self._fit_mixture_weights(scored_units)
        power_weights = weights[1:].reshape(-1, len(POWERS))
        is_kept = power_weights.sum(axis=1) >= MIN_LIKELIHOOD_WEIGHT
        self.likelihoods = list(compress(likelihoods, is_kept))
        self.weights = np.append(weights[0], power_weights[is_kept])
        """The prior alone, and then each power of each likelihood."""
        self.weights /= self.weights.sum()

    def predict(self, history: History, rows: Ints) -> Prediction:
        curves = self._predict_curves(history, rows)
        return self.survival.build_prediction(history.time[rows], curves)

    def predict_latest(self, histories: Sequence[History]) -> Prediction:
        curves = np.empty((len(histories), len(self.survival.times)))
        for indices, batch in iterate_aligned_batches(histories):
            rows = get_last_row(batch)
            curves[indices] = self._predict_segment(batch, rows)[..., 0, :]
            for index in indices[self.repairs.has_repair(batch)].tolist():
                curves[index] = self._predict_curves(histories[index], rows)[0]
        age = np.array([history.time[-1] for history in histories])
        return self.survival.build_prediction(age, curves)

    def _predict_curves(self, history: History, rows: Ints) -> Floats:
        """Predict survival curves from the readings since each row's last repair."""
        curves = np.empty((len(rows), len(self.survival.times)))
        for indices, segment, segment_rows in self.repairs.split_segments(history, rows):
            curves[indices] = self._predict_segment(segment, segment_rows)
            if segment.time[0] > history.time[0]:
                reset_ages = segment.time - segment.time[0] + self.survival.min_age
                renewed = self._predict_segment(replace(segment, time=reset_ages), segment_rows)
                curves[indices] += RENEWAL_PROBABILITY * (renewed - curves[indices])
        return curves

    def _predict_segment(self, history: Histories, rows: Ints) -> Floats:
        """Predict survival curves from a history that contains no repair."""
        age, prior = history.time[rows], self._compute_prior(history)
        masses = self._compute_masses(self._score_experts(history, rows), prior, age)
        mass = np.tensordot(self.weights, masses, 1)
        fallback_weight = self.detector.compute_fallback_weight(history, rows)[..., None]
        mass = mass + fallback_weight * (masses[0] - mass)
        future_ages = age[:, None] + self.survival.times
        position = np.interp(future_ages, self.edges[:-1], np.arange(CELL_COUNT))
        cell, row = position.astype(np.intp), np.arange(len(age))[:, None]
        tail_mass = mass[..., ::-1].cumsum(axis=-1)[..., ::-1]
        survival = tail_mass[..., row, cell] - (position - cell) * mass[..., row, cell]
        return np.asarray(np.minimum.accumulate(np.clip(survival, 0, 1), axis=-1))

    def _score_experts(self, history: Histories, rows: Ints, held_out_id: str = "") -> Floats:
        """Compute log likelihoods, the sensor-free expert's first: (experts, ..., rows, cells)."""
        scores = [np.zeros((len(rows), CELL_COUNT))]
        for compute_channels, score_lives in self.likelihoods:
            channels = compute_channels(history, held_out_id)
            score = np.empty((*channels.shape[:-2], len(rows), CELL_COUNT))
            for indices, bins, bin_indices in self.grid.iterate_binnings(history, channels, rows):
                cell_bins = replace(bins, lives=self.lives)
                score[..., indices, :] = score_lives(cell_bins, bin_indices, held_out_id)
            scores += [power * score for power in POWERS]
        return np.array(np.broadcast_arrays(*scores))

    def _compute_prior(self, history: Histories) -> Floats:
        table = self.survival.get_table(history.covariates)
        survival = np.exp(np.interp(self.edges[1:-1], self.survival.ages, table))
        mass = UNIFORM_PRIOR_MASS / CELL_COUNT - np.diff(survival, prepend=1, append=0)
        return np.asarray(mass * self.tilt)

    def _compute_alive_fraction(self, age: Floats | float) -> Floats:
        """Compute the fraction of each cell that lies beyond `age`. The last cell is unbounded."""
        alive = np.clip((self.edges[1:] - np.asarray(age)[..., None]) / np.diff(self.edges), 0, 1)
        alive[..., -1] = 1
        return np.asarray(alive)

    def _compute_masses(self, scores: Floats, prior: Floats, age: Floats | float) -> Floats:
        """Compute each cell's whole mass, normalized so that the mass beyond `age` is 1."""
        alive = self._compute_alive_fraction(age)
        scores = np.where(alive > 0, scores, -np.inf)
        mass = prior * np.exp(scores - scores.max(axis=-1, keepdims=True))
        return np.asarray(mass / (mass * alive).sum(axis=-1, keepdims=True))

    def _score_unit(self, unit: Unit, sampling_weight: float) -> ScoredUnit:
        bin_ends = np.arange(len(unit.history))[:: -self.grid.bin_size][::-1]
        rows = np.union1d(bin_ends[sample_indices(len(bin_ends), ROWS_PER_UNIT)], bin_ends[-1:])
        scores = self._score_experts(unit.history, rows, unit.id)
        # The rows after a repair favor no expert.
        scores[:, rows >= self.repairs.find_repair_rows(unit.history).min(initial=rows[-1] + 1)] = 0
        return ScoredUnit(unit, sampling_weight, unit.history.time[rows], scores)

    def _encode_outcome(self, unit: Unit) -> Floats:
        """Compute the fraction of each cell that is consistent with a unit's observed outcome."""
        if unit.life is None:
            return self._compute_alive_fraction(unit.end)
        failure_cell = np.searchsorted(self.edges[1:-1], unit.life)
        return np.asarray(np.arange(CELL_COUNT) == failure_cell, float)

    def _fit_mixture_weights(self, scored_units: Sequence[ScoredUnit]) -> Floats:
        """Run expectation-maximization, with a prior of 0.1 failures shared among the experts."""
        likelihoods, row_weights = [], []
        for unit, sampling_weight, ages, scores in scored_units:
            age = ages[:-1]
            masses = self._compute_masses(scores[:, :-1], self._compute_prior(unit.history), age)
            outcome = np.minimum(self._encode_outcome(unit), self._compute_alive_fraction(age))
            likelihoods.append((masses * outcome).sum(axis=2))
            row_weights += [sampling_weight * len(unit.history) / max(len(age), 1)] * len(age)
        likelihood, row_weight = np.hstack(likelihoods) + 1e-12, np.array(row_weights)
        failed_count = sum(scored.unit.life is not None for scored in scored_units)
        row_weight *= failed_count / max(row_weight.sum(), 1)
        weights, prior_count = np.full(len(likelihood), 1 / len(likelihood)), 0.1 / len(likelihood)
        for _ in range(200):
            counts = weights * (likelihood @ (row_weight / (weights @ likelihood))) + prior_count
            weights = counts / counts.sum()
        return weights

    def _fit_prior_tilt(self, scored_units: Sequence[ScoredUnit], weights: Floats) -> None:
        """Tilt the prior until its smoothed count of lives per cell matches the posteriors'."""
        log_lives, lifetime = np.log(self.lives), self.survival.lifetime
        _, log_life_sd = lifetime.compute_log_moments(lifetime.scaler.mean)
        bandwidth = TILT_BANDWIDTH * min(log_life_sd, 0.6)
        kernel = np.exp(-0.5 * ((log_lives[:, None] - log_lives) / bandwidth) ** 2)
        units = [scored.unit for scored in scored_units]
        entry_age, exit_age, failed = get_observation_spans(units)
        sampling_weight = np.array([scored.sampling_weight for scored in scored_units])
        last_scores = np.stack([scored.scores[:, -1] for scored in scored_units], axis=1)
        outcomes = np.array(list(map(self._encode_outcome, units)))
        priors = np.array([self._compute_prior(unit.history) for unit in units])
        truncated_priors = priors * self._compute_alive_fraction(entry_age)
        untilted = TILT_PRIOR_UNITS * truncated_priors.sum(axis=0) / truncated_priors.sum()
        for _ in range(TILT_ITERATIONS):
            masses = self._compute_masses(last_scores, priors * self.tilt, exit_age)
            posteriors = np.where(failed[:, None], 1, np.tensordot(weights, masses, 1))
            observed = sampling_weight @ (outcomes * posteriors)
            tilted = truncated_priors * self.tilt
            expected = sampling_weight / tilted.sum(axis=1) @ tilted
            denominator = kernel @ (expected + untilted * self.tilt) + 1e-300
            self.tilt *= (kernel @ (observed + untilted)) / denominator


def _build_cell_edges(survival: ConditionalSurvival, origin: float, min_life: float) -> Floats:
    """Build cell edges at the quantiles of an equal mixture of log-uniform and the prior."""
    first, last = (min_life - origin) / 3, survival.ages[-1] - origin
    ages, lifetime = origin + np.geomspace(first, last, 4 * CELL_COUNT), survival.lifetime
    probability = np.exp(lifetime.compute_log_survival(ages, lifetime.scaler.mean))
    cdf = (probability[0] - probability) / max(probability[0] - probability[-1], 1e-12)
    rank = cdf + np.linspace(0, 1, len(ages))
    inner_edges = np.interp(np.linspace(0, rank[-1], CELL_COUNT - 1), rank, ages)
    return np.concatenate([[origin], inner_edges, [origin + 2 * last]])

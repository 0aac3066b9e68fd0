"""The likelihood of each candidate life, from distances to time-scaled training curves."""

from itertools import compress, product

import numpy as np

from rulbench.core import Floats, Ints, Training, Unit
from rulbench.methods.parts.batching import Histories, apply_row_wise
from rulbench.methods.parts.health_index import HealthIndex
from rulbench.methods.parts.smoothing import remove_spikes
from rulbench.methods.parts.wear.curves import fit_curves, to_table_index
from rulbench.methods.parts.wear.life_grid import Bins, LifeGrid
from rulbench.methods.parts.wear.unit_selection import subsample_by_life
from rulbench.model_selection import compute_group_indices, split_group_folds
from rulbench.survival.lifetime import sample_indices

DECAYS = (0.6, 0.9, 1.0)
"""Candidate forgetting factors: the fraction of a bin's weight that remains one bin later."""
OFFSET_DISCOUNTS = (0.0, 0.9)
"""Candidate fractions of a squared constant offset between curves that the distance ignores."""
POWERS = np.array([0.02, 0.1, 0.3, 1.0])
"""Candidate effective numbers of independent readings per bin."""
MIN_SQUARED_DISTANCE = 1e-5
"""Closer matches, on a health index from 0 to 1, are about equally good."""
FOLD_COUNT, MAX_VALIDATION_UNITS, VALIDATION_BINS_PER_UNIT = 3, 16, 12

type Moments = tuple[Floats, Floats, Floats]


class CurveLibrary:
    """A health index, and its smoothed curve over the life of each of some failed units."""

    def __init__(self, data: Training, grid: LifeGrid, max_curves: int) -> None:
        self.health_index = HealthIndex(data)
        units = subsample_by_life(data, data.units, max_curves).units
        bins = [grid.bin_training_unit(unit, self.compute_health(unit.history)) for unit in units]
        basis, curves = fit_curves(bins, [grid.get_life(unit) for unit in units])
        self.table = basis @ np.hstack([curve.coefficients for curve in curves])

    def compute_health(self, history: Histories) -> Floats:
        """Compute the health index without spikes, as a single channel."""
        health = apply_row_wise(self.health_index.transform, history)
        return remove_spikes(health, self.health_index.spike_height)[..., None]

    def rescale_curves(self, bins: Bins) -> Floats:
        """Rescale each curve in time to each candidate life: (bins, lives, curves)."""
        table_indices = to_table_index(bins.center_age[:, None] / bins.lives)
        return np.asarray(self.table.take(table_indices, axis=0))


class CurveMatcher:
    """A curve library, with its distance's hyperparameters selected by cross-validation.

    Given the id of a training unit as `held_out_id`, a method uses a library fitted without that
    unit's group.
    """

    def __init__(self, data: Training, grid: LifeGrid, max_curves: int) -> None:
        self.grid, self.library = grid, CurveLibrary(data, grid, max_curves)
        self.held_out_libraries: dict[str, CurveLibrary] = {}
        for is_held_out in split_group_folds(compute_group_indices(data.units), FOLD_COUNT):
            train_units = list(compress(data.units, ~is_held_out)) or data.units
            train_data = subsample_by_life(data, train_units, 2 * max_curves)
            library = CurveLibrary(train_data, grid, max_curves)
            self.held_out_libraries |= {u.id: library for u in compress(data.units, is_held_out)}
        validation_units = subsample_by_life(data, data.units, MAX_VALIDATION_UNITS).units
        losses = np.mean([self._compute_held_out_rmse(unit) for unit in validation_units], axis=0)
        settings = list(product(DECAYS, OFFSET_DISCOUNTS, POWERS))
        self.decay, self.offset_discount, self.power = settings[losses.argmin()]

    def compute_health(self, history: Histories, held_out_id: str = "") -> Floats:
        return self.held_out_libraries.get(held_out_id, self.library).compute_health(history)

    def score_lives(self, bins: Bins, bin_indices: Ints, held_out_id: str) -> Floats:
        """Compute the log likelihood of each candidate life: (..., bin_indices, lives)."""
        curves = self.held_out_libraries.get(held_out_id, self.library).rescale_curves(bins)
        moments = _compute_moments(bins, curves, self.decay, bin_indices)
        return np.asarray(_score_matches(moments, self.offset_discount, np.array([self.power]))[0])

    def estimate_rul(self, bins: Bins, bin_indices: Ints, held_out_id: str = "") -> Floats:
        score = self.grid.log_prior + self.score_lives(bins, bin_indices, held_out_id)
        return self.grid.estimate_rul(bins, bin_indices, score)[0]

    def predict(self, history: Histories, rows: Ints) -> Floats:
        """Predict RUL from a history that contains no repair."""
        rul, health = np.empty(len(rows)), self.compute_health(history)
        for indices, bins, bin_indices in self.grid.iterate_binnings(history, health, rows):
            rul[indices] = self.estimate_rul(bins, bin_indices)
        return rul

    def bin_held_out_unit(self, unit: Unit) -> Bins:
        """Bin a training unit's health index, as computed by a library fitted without it."""
        return self.grid.bin_training_unit(unit, self.compute_health(unit.history, unit.id))

    def _compute_held_out_rmse(self, unit: Unit) -> Floats:
        """Compute a training unit's RMSE under each combination of the hyperparameters."""
        bins = self.bin_held_out_unit(unit)
        bin_indices = sample_indices(len(bins.last_rows), VALIDATION_BINS_PER_UNIT)
        curves = self.held_out_libraries[unit.id].rescale_curves(bins)
        moments = [_compute_moments(bins, curves, decay, bin_indices) for decay in DECAYS]
        scores = [_score_matches(*pair, POWERS) for pair in product(moments, OFFSET_DISCOUNTS)]
        rul, _ = self.grid.estimate_rul(bins, bin_indices, self.grid.log_prior + np.vstack(scores))
        errors = rul - np.minimum(unit.rul[bins.last_rows[bin_indices]], self.grid.cap)
        return np.asarray(np.sqrt(np.mean(errors**2, axis=1)))


def _compute_moments(bins: Bins, curves: Floats, decay: float, bin_indices: Ints) -> Moments:
    """Compute exponentially weighted moments of the health index minus each curve.

    Return the effective bin count at `bin_indices`, and the mean and mean square, each of shape
    (..., bin_indices, lives, curves). The bins up to the smallest index are summed by matrix
    products, and later bins recursively.
    """
    first = int(bin_indices.min()) + 1
    health, flat_curves = np.moveaxis(bins.values, -2, 0), curves.reshape(len(curves), -1)
    weight = bins.weight[:first] * decay ** np.arange(first - 1.0, -1, -1)
    prefix, weighted = flat_curves[:first], weight * bins.values[..., :first, 0]
    count = np.append(weight.sum(), bins.weight[first:])
    sums = np.empty((len(count), 2, *health.shape[1:-1], flat_curves.shape[1]))
    sums[0, 0] = np.tensordot(weight, health[:first], 1) - weight @ prefix
    squares = np.tensordot(weight, health[:first] ** 2, 1) + weight @ prefix**2
    sums[0, 1] = squares - 2 * weighted @ prefix
    for step, index in enumerate(range(first, len(curves)), start=1):
        differences = np.subtract(health[index], flat_curves[index], out=sums[step, 0])
        np.square(differences, out=sums[step, 1])
        sums[step] += decay * sums[step - 1]
        count[step] += decay * count[step - 1]
    steps = bin_indices + 1 - first
    means = np.moveaxis(sums[steps], 0, -2) / count[steps, None]
    mean, mean_square = means.reshape(*means.shape[:-1], *curves.shape[1:])
    return count[steps], mean, mean_square


def _score_matches(moments: Moments, offset_discount: float, powers: Floats) -> Floats:
    """Compute each life's log weight, summed over curves: (powers, ..., bin_indices, lives)."""
    count, mean, mean_square = moments
    # With extreme readings, cancellation in `mean_square` can make the difference negative.
    distance = np.maximum(mean_square - offset_discount * mean**2, 0)
    log_distance = np.log(distance + MIN_SQUARED_DISTANCE)
    nearest = log_distance.min(axis=-1)
    exponent = -0.5 * np.multiply.outer(powers, np.broadcast_to(count[:, None], nearest.shape))
    relative_sum = np.exp(exponent[..., None] * (log_distance - nearest[..., None])).sum(axis=-1)
    return np.asarray(exponent * nearest + np.log(relative_sum))

"""A Gaussian model of whole degradation curves, which gives each candidate life's likelihood."""

from collections.abc import Sequence
from itertools import compress

import numpy as np
lazy from sklearn.mixture import GaussianMixture

from rulbench.core import Bools, Floats, Ints, Unit
from rulbench.methods.parts.wear.curves import Curve, fit_curves, to_table_index
from rulbench.methods.parts.wear.life_grid import Bins, LifeGrid
from rulbench.model_selection import compute_group_indices, split_group_folds

MAX_SHAPES = 5
"""The number of principal components of the curves' deviations from their mode's mean."""
MIN_MODE_UNITS = 10
FOLD_COUNT = 5


class FaultMode:
    """The curves of one fault mode. At age t, a unit that will fail at age L has the readings

        mean(t / L) + slope(t / L) log L + shapes(t / L) c + white noise,

    with c standard normal. The shapes are the training curves' principal components. They capture
    initial wear, curvature and direction, and vanish where all units fail alike.
    """

    def __init__(self, curves: Sequence[Curve], basis: Floats, grid: LifeGrid) -> None:
        count = len(curves)
        coefficients = np.array([curve.coefficients for curve in curves])
        log_lives = np.log([curve.life for curve in curves])
        self.center, self.log_life_range = log_lives.mean(), (log_lives.min(), log_lives.max())
        x, mean = log_lives - self.center, coefficients.mean(axis=0)
        slope = np.tensordot(x, coefficients - mean, 1) / (x @ x * (1 + 4 / count) + 1e-9)
        trends = mean + x[:, None, None] * slope
        shapes, explained = _fit_principal_shapes(coefficients - trends, basis)

        residuals = [
            curve.bins.values - basis[to_table_index(curve.bins.center_age / curve.life)] @ fitted
            for curve, fitted in zip(curves, trends + explained, strict=True)
        ]
        weight = np.concatenate([curve.bins.weight for curve in curves])
        variance = weight @ np.concatenate(residuals) ** 2 / len(weight)
        self.noise_sd = np.sqrt(variance + (1e-3 * np.ptp(mean)) ** 2 + 1e-12)
        table = basis @ np.concatenate([shapes, [mean, slope]]) / self.noise_sd
        self.table = np.ascontiguousarray(table.transpose(0, 2, 1))

        # The mode's own lifetime distribution, shrunk toward the fleet's.
        offsets = log_lives - np.log([curve.bins.lives[0] for curve in curves]) + grid.offsets[0]
        shift = offsets.sum() / (count + 2)
        scale = np.sqrt((np.sum((offsets - shift) ** 2) + 4 * grid.scale**2) / (count + 3))
        self.log_prior: Floats = np.log(count) + grid.compute_log_prior(shift, scale)

    def compute_log_likelihood(self, bins: Bins, bin_indices: Ints) -> Floats:
        """Compute the log likelihood of the bins up to each index: (..., bin_indices, lives).

        Cumulative sums give the Gram matrix of the shapes and the residuals. Gaussian elimination
        on its upper triangle, for all bins and lives at once, integrates out c.
        """

        def sum_prefixes(products: Floats) -> Floats:
            return np.asarray(products.cumsum(axis=1).take(bin_indices, axis=1))

        table = self.table.take(to_table_index(bins.center_age[:, None] / bins.lives), axis=2)
        shapes, (mean, slope) = table[:-2], table[-2:]
        mean += slope * (np.clip(np.log(bins.lives), *self.log_life_range) - self.center)
        values = (bins.values / self.noise_sd).mT.reshape(-1, *mean.shape[:2], 1)
        terms, rank = np.concatenate([shapes, mean - values]), len(shapes)
        terms[:, :, 0] *= np.sqrt(bins.weight[0])
        gram = [sum_prefixes(np.einsum("cbl,jcbl->jbl", terms[i], terms[i:])) for i in range(rank)]
        deviance = sum_prefixes(np.einsum("ucbl,ucbl->ubl", terms[rank:], terms[rank:]))
        deviance += 2 * np.log(self.noise_sd).sum() * (bin_indices[:, None] + 1)
        for i, row in enumerate(gram):
            pivot = row[0] + 1
            deviance += np.log(pivot) - row[rank - i :] ** 2 / pivot
            for j in range(1, rank - i):
                gram[i + j] -= row[j:] * (row[j] / pivot)
        return -0.5 * deviance.reshape(*bins.values.shape[:-2], len(bin_indices), -1)


class CurveModel:
    """A mixture of fault modes on some channels, also fitted without each fold of the units.

    Given the id of a training unit as `held_out_id`, a method uses the modes fitted without its
    group.
    """

    def __init__(
        self, units: Sequence[Unit], bins: list[Bins], channels: slice, grid: LifeGrid
    ) -> None:
        self.channels, self.grid = channels, grid
        bins = [unit_bins.select_channels(channels) for unit_bins in bins]
        basis, curves = fit_curves(bins, [grid.get_life(unit) for unit in units])
        labels = cluster_fault_modes(curves, basis)

        def fit_modes(mask: Bools) -> list[FaultMode]:
            clusters = (mask & (labels == label) for label in np.unique(labels[mask]))
            return [FaultMode(list(compress(curves, cluster)), basis, grid) for cluster in clusters]

        self.modes = fit_modes(np.ones(len(curves), dtype=bool))
        self.held_out_modes: dict[str, list[FaultMode]] = {}
        order = np.argsort(labels, kind="stable")  # Stratifies the folds by mode.
        groups = compute_group_indices([units[index] for index in order])[np.argsort(order)]
        for is_held_out in split_group_folds(groups, FOLD_COUNT):
            modes = fit_modes(~is_held_out) or self.modes
            self.held_out_modes |= {unit.id: modes for unit in compress(units, is_held_out)}

    def score_modes(self, bins: Bins, bin_indices: Ints, held_out_id: str) -> tuple[Floats, Floats]:
        """Compute each mode's log likelihood, (modes, ..., bin_indices, lives), and log prior."""
        modes = self.held_out_modes.get(held_out_id, self.modes)
        bins = bins.select_channels(self.channels)
        scores = np.array([mode.compute_log_likelihood(bins, bin_indices) for mode in modes])
        return scores, np.array([mode.log_prior for mode in modes])

    def score_lives(self, bins: Bins, bin_indices: Ints, held_out_id: str) -> Floats:
        """Compute the log likelihood of any lives, weighting each mode by its prior given life."""
        scores, log_priors = self.score_modes(bins, bin_indices, held_out_id)
        offsets = np.log(bins.lives) - self.grid.center
        for index, log_weights in enumerate(log_priors - np.logaddexp.reduce(log_priors)):
            scores[index] += np.interp(offsets, self.grid.offsets, log_weights)
        return np.asarray(np.logaddexp.reduce(scores))


def cluster_fault_modes(curves: Sequence[Curve], basis: Floats) -> Ints:
    """Label each curve 0 or 1, by a Gaussian mixture on its levels early and late in life.

    A small fleet has one mode. So does a single channel, which has no direction of degradation.
    """
    stages = basis[to_table_index(np.array([0.1, 0.7, 0.95]))]
    levels = np.array([(stages @ curve.coefficients).ravel() for curve in curves])
    scale = levels.std(axis=0).max()
    if len(curves) >= 2 * MIN_MODE_UNITS and levels.shape[1] > len(stages) and scale > 1e-6:
        mixture = GaussianMixture(
            2, reg_covar=1e-3, tol=1e-2, n_init=3, init_params="k-means++", random_state=0
        )
        labels = np.asarray(mixture.fit_predict(levels / scale), dtype=np.intp)
        if np.bincount(labels, minlength=2).min() >= MIN_MODE_UNITS:
            return labels
    return np.zeros(len(curves), dtype=np.intp)


def _fit_principal_shapes(deviations: Floats, basis: Floats) -> tuple[Floats, Floats]:
    """Return the shapes, scaled by their standard deviations, and each deviation's projection."""
    count, size, channels = deviations.shape
    root = np.linalg.cholesky(basis.T @ basis / len(basis)).T
    u, s, vt = np.linalg.svd((root @ deviations).reshape(count, -1), full_matrices=False)
    shapes = np.linalg.solve(root, (s[:, None] * vt)[:MAX_SHAPES].reshape(-1, size, channels))
    return shapes / np.sqrt(max(count - 2, 1)), np.tensordot(u[:, :MAX_SHAPES], shapes, 1)

"""Paired permutation tests and bootstrap intervals over groups of test units.

docs/statistics.md gives the rationale and the measured error rates.
"""

from collections.abc import Sequence
from functools import lru_cache
from itertools import product

import numpy as np

from rulbench.core import Bools, Floats, Ints

BOOTSTRAP_SAMPLE_COUNT = 2000
PERMUTATION_COUNT = 4999
"""Up to 12 groups have fewer sign patterns than this, so their p-values are exact."""
PLANNED_ALPHA = 0.025
"""The one-sided significance level of a planned comparison, such as that with the baseline."""
LEADER_ALPHA = 0.005
"""The level of a comparison with the leader: stricter, because the leader is chosen post hoc."""
MIN_GROUPS = 8
"""With fewer groups, no p-value can reach the level of a comparison with the leader."""


class UnitGroups:
    """Weighted test units, aggregated so that each group of replicates is one observation.

    `labels` gives each unit's group, and `mask` selects the units to include. Losses and their
    differences have shape (n_units, n_columns), where NaN omits a unit from that column.
    """

    def __init__(
        self, labels: Sequence[str], weights: Floats | None = None, mask: Bools | None = None
    ) -> None:
        weights = np.ones(len(labels)) if weights is None else weights
        self._mask = np.ones(len(labels), bool) if mask is None else mask
        self._weights = weights[self._mask, None]
        self._labels, self._indices = np.unique(np.array(labels)[self._mask], return_inverse=True)

    def __len__(self) -> int:
        return len(self._labels)

    def _sum_by_group(self, values: Floats | Bools) -> Floats:
        """Compute weighted sums, of shape (n_groups, n_columns)."""
        sums = np.zeros((len(self), values.shape[1]))
        np.add.at(sums, self._indices, self._weights * np.nan_to_num(values[self._mask]))
        return sums

    def bootstrap_means(self, losses: Floats) -> Floats:
        """Bootstrap each column's mean, on the same samples of groups: (n_samples, n_columns)."""
        sums, weights = self._sum_by_group(losses), self._sum_by_group(~np.isnan(losses))
        counts = _draw_bootstrap_counts(len(self))
        # Nearly all columns omit the same units, and so have the same weights.
        distinct_weights, indices = np.unique(weights.T, axis=0, return_inverse=True)
        sample_weights = (distinct_weights @ counts.T)[indices]
        with np.errstate(invalid="ignore"):
            means = (sums.sum(axis=0) / weights.sum(axis=0))[:, None]
            return np.where(sample_weights > 0, sums.T @ counts.T / sample_weights, means).T

    def count_positive_groups(self, differences: Floats) -> Ints:
        """Count the groups with a positive difference, in each column."""
        return np.asarray(np.count_nonzero(self._sum_by_group(differences) > 0, axis=0))

    def compute_p_values(self, differences: Floats) -> Floats:
        """Compute each column's p-value for a positive sum, by a paired permutation test.

        The test is one-sided, and gives NaN for a single group. The sign patterns depend only on
        the number of groups, so no column's p-value depends on another column.
        """
        if len(self) < 2:
            return np.full(differences.shape[1], np.nan)
        sums = _round_to_32_bits(self._sum_by_group(differences))
        permuted_sums = _generate_sign_patterns(len(self)) @ sums
        return np.asarray((permuted_sums >= sums.sum(axis=0)).mean(axis=0))

    def invert_test(self, differences: Floats, alpha: float) -> Floats:
        """Compute the interval of each column's mean that the test does not reject: (2, n_columns).

        Each side has the level `alpha`, so the lower bound is positive exactly if the p-value is at
        most `alpha`. Flipping a subset of groups does not lower a shifted sum if the subset's mean
        is at most the shift, so the bounds are order statistics of the subsets' means. Every column
        must have a difference for every unit in the mask.
        """
        signs = _generate_sign_patterns(len(self))
        sums = _round_to_32_bits(self._sum_by_group(differences)).T
        weights = _round_to_32_bits(self._sum_by_group(np.ones((len(differences), 1)))).T
        # Subtracting the signed sum from the plain sum leaves twice the flipped subset's sum.
        subset_sums, (subset_weights,) = (
            values.sum(axis=1, keepdims=True) - values @ signs.T for values in (sums, weights)
        )
        is_empty = subset_weights == 0  # No shift changes the sum of an empty subset.
        means = np.sort(subset_sums[:, ~is_empty] / subset_weights[~is_empty])
        index = int(alpha * len(signs)) - int(is_empty.sum())
        if index < 0:
            return np.outer([-np.inf, np.inf], np.ones(len(means)))
        return np.asarray(means[:, [index, -1 - index]].T)


def compute_percentile_interval(bootstrap_samples: Floats) -> Floats:
    """Compute the 95% percentile interval of each column, of shape (2, n_columns)."""
    # Sorting is vectorized, and makes the selection of the quantiles several times faster.
    return np.quantile(np.sort(bootstrap_samples.T), [0.025, 0.975], axis=-1)


@lru_cache(maxsize=2)
def _draw_bootstrap_counts(group_count: int) -> Floats:
    """Draw how often each bootstrap sample contains each group: (n_samples, n_groups)."""
    rng, probabilities = np.random.default_rng(0), np.full(group_count, 1 / group_count)
    return rng.multinomial(group_count, probabilities, BOOTSTRAP_SAMPLE_COUNT).astype(float)


@lru_cache(maxsize=2)
def _generate_sign_patterns(group_count: int) -> Floats:
    """Generate all sign patterns or, if there are too many, the observed one and random ones."""
    if 2**group_count <= PERMUTATION_COUNT:
        return np.array(list(product([1.0, -1.0], repeat=group_count)))
    random_signs = np.random.default_rng(0).choice([1, -1], (PERMUTATION_COUNT, group_count))
    return np.vstack([np.ones(group_count), random_signs])


def _round_to_32_bits(columns: Floats) -> Floats:
    """Round each column to 32 bits, so that its sums are exact in any order and on any platform."""
    _, exponent = np.frexp(np.abs(columns).max(axis=0))
    return np.asarray(np.ldexp(np.ldexp(columns, 32 - exponent).round(), exponent - 32))

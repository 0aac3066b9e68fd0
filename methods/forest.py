"""Extremely randomized trees on multi-scale features, with quantiles from the same leaves."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
lazy from sklearn.tree import ExtraTreeRegressor

from rulbench.core import QUANTILE_LEVELS, Floats, History, Ints, Prediction, Training
from rulbench.errors import ConfigurationError
from rulbench.methods.parts.calibrator import CalibrationSet, Calibrator, compute_quantile
from rulbench.methods.parts.ensemble.features import Features
from rulbench.methods.parts.ensemble.training_set import FeatureRegression, TrainingSet
from rulbench.model_selection import split_group_folds

TREES_PER_ROUND = 5
"""Each group of units is held out from one tree per round."""
LOG_OFFSET = 0.1
"""In expected lives. Added to the RUL before the logarithm, so the last rows do not dominate."""
LEAF_SAMPLE_LEVELS = (np.arange(3) + 0.5) / 3
"""Each leaf keeps the training rows at these fractions of its cumulative weight."""
MIN_WIDTH_FACTOR, MAX_WIDTH_FACTOR = 0.6, 4.0


class WidthCalibrator(Calibrator[Floats]):
    """A factor on each half of an interval, which leaves 5% of the held-out rows beyond its bound.

    A prediction has shape (rows, 2, levels): quantiles, and their scalable offsets from the median.
    """

    def __init__(self, held_out: CalibrationSet) -> None:
        quantiles, offsets = held_out.predicted.swapaxes(0, 1)
        errors = held_out.target[:, None] - quantiles
        scores = np.divide(errors, offsets, out=np.full(errors.shape, -1.0), where=offsets != 0)
        excess = compute_quantile(scores, QUANTILE_LEVELS[-1], held_out.weight)
        self.factors = np.clip(excess + 1, MIN_WIDTH_FACTOR, MAX_WIDTH_FACTOR)

    def transform(self, predicted: Floats) -> Floats:
        quantiles, offsets = predicted.swapaxes(0, 1)
        return np.asarray(quantiles + (self.factors - 1) * offsets)


@dataclass
class Forest(FeatureRegression):
    """Extra trees on moving averages and degradation rates at four time scales, with quantiles.

    Extremely randomized trees [1]_ are fitted to log(RUL + a tenth of the expected life). As in a
    quantile regression forest [2]_, the training rows that share leaves with a row determine its
    distribution.

    The features are ours (see docs/auto.md), as are two changes to the quantiles, which allow for
    the correlation between one unit's rows. Each training row contributes its residual under the
    trees that were fitted without its group, and the interval is scaled to cover 90% of those
    out-of-bag rows.

    If most units are right-censored, the training set oversamples the failed units and gives them
    small weights. Weights cannot correct a leaf that holds only such rows, so each leaf must then
    also have the weight at which `leaf` of its rows are expected to precede a failure.

    Parameters
    ----------
    trees : int, default 100
        Number of trees, rounded down to whole rounds of five.
    leaf : int, default 3
        Minimum number of rows in a leaf.
    features : float, default 0.4
        Fraction of the features that each split considers.
    inputs : {"all", "sensors", "index"}, default "all"
        The features besides age and covariates: every sensor's moving averages, the health index's
        features, or both.

    References
    ----------
    .. [1] P. Geurts, D. Ernst and L. Wehenkel, Extremely randomized trees, Machine Learning
       63(1):3-42, 2006. doi:10.1007/s10994-006-6226-1
    .. [2] N. Meinshausen, Quantile regression forests, Journal of Machine Learning Research
       7:983-999, 2006.
    """

    name = "forest"
    version = 2
    authors = "The rulbench authors"
    citation = (
        "P. Geurts, D. Ernst and L. Wehenkel, Extremely randomized trees, Machine Learning "
        "63(1):3-42, 2006; N. Meinshausen, Quantile regression forests, Journal of Machine "
        "Learning Research 7:983-999, 2006"
    )
    url = "https://doi.org/10.1007/s10994-006-6226-1"
    quick = False

    trees: int = 100
    leaf: int = 3
    features: float = 0.4
    inputs: Literal["all", "sensors", "index"] = "all"

    def fit_features(self, training_set: TrainingSet, data: Training, seed: int) -> None:
        if self.inputs not in ("all", "sensors", "index"):
            raise ConfigurationError(f"inputs must be all, sensors or index, got {self.inputs!r}")
        self.metric = data.goal.metric
        self.is_limited_by_horizon = self.limit < (data.facts.cap or np.inf)
        offset = LOG_OFFSET * training_set.features.expected_life
        target, is_capped = np.log1p(training_set.rul / offset), training_set.rul >= self.limit
        self.min_leaf_weight_fraction = 0.0
        if len(data.survivors) > len(data.units):
            uncapped_count = max(int((~is_capped).sum()), 1)
            self.min_leaf_weight_fraction = min(self.leaf / uncapped_count, 0.5)
        oob_leaves, leaf_rows = self._fit_trees(training_set, target, np.random.default_rng(seed))
        residuals = target - self.leaf_means[oob_leaves].mean(axis=0)
        self.leaf_residuals = np.where(is_capped, np.inf, residuals)[leaf_rows]
        predicted = self._compute_quantiles(oob_leaves, offset)
        weight = training_set.weight * training_set.is_original
        self.calibrator = WidthCalibrator(CalibrationSet(predicted, target, weight, is_capped))

    def predict(self, history: History, rows: Ints) -> Prediction:
        features = self.extractor.transform(history, rows)
        leaves, offset = self._find_leaves(features), LOG_OFFSET * features.expected_life
        log_quantiles = self.calibrator.transform(self._compute_quantiles(leaves, offset))
        quantiles = self._to_rul(log_quantiles, offset[:, None])
        if self.is_limited_by_horizon:
            quantiles[quantiles[:, -1] == self.limit, -1] = np.inf
        return Prediction(self._estimate_point(leaves, features.expected_life), quantiles)

    def predict_features(self, features: Features) -> Floats:
        return self._estimate_point(self._find_leaves(features), features.expected_life)

    def _estimate_point(self, leaves: Ints, life: Floats) -> Floats:
        """Average the leaves' RULs for RMSE, or their logarithms (near the median) for MAE."""
        if self.metric == "rmse":
            return np.asarray(np.minimum(self.leaf_ratios[leaves].mean(axis=0) * life, self.limit))
        return self._to_rul(self.leaf_means[leaves].mean(axis=0), LOG_OFFSET * life)

    def _fit_trees(
        self, training_set: TrainingSet, target: Floats, rng: np.random.Generator
    ) -> tuple[Ints, Ints]:
        """Fit the trees, and number their nodes consecutively.

        Return each row's leaf in the trees that held it out, (rounds, rows), and the training rows
        that each leaf keeps, (nodes, samples).
        """
        x = self._build_matrix(training_set.features)
        rul_ratio = training_set.rul / training_set.features.expected_life
        group_ids, groups = np.unique(training_set.group, return_inverse=True)
        fold_count = min(TREES_PER_ROUND, len(group_ids))
        oob_leaves = np.empty((max(self.trees // fold_count, 1), len(x)), dtype=np.intp)
        self.fitted_trees: list[tuple[Any, int]] = []
        leaf_rows, leaf_ratios, first_node = [], [], 0
        for round_leaves in oob_leaves:
            shuffled_groups = rng.permutation(len(group_ids))[groups]
            for is_held_out in split_group_folds(shuffled_groups, fold_count):
                rows = np.flatnonzero(~is_held_out | (fold_count == 1))
                weight, seed = training_set.weight[rows], int(rng.integers(2**31))
                model = ExtraTreeRegressor(
                    min_samples_leaf=self.leaf,
                    min_weight_fraction_leaf=self.min_leaf_weight_fraction,
                    max_features=self.features,
                    random_state=seed,
                )
                tree = model.fit(x[rows], target[rows], weight, check_input=False).tree_
                leaves = tree.apply(x)
                round_leaves[is_held_out] = first_node + leaves[is_held_out]
                totals = np.bincount(leaves[rows], weight, tree.node_count).astype(np.float64)
                ratio_sums = np.bincount(leaves[rows], weight * rul_ratio[rows], tree.node_count)
                leaf_ratios.append(ratio_sums / (totals + 1e-300))
                leaf_rows.append(rows[_sample_leaf_rows(leaves[rows], weight, totals[:, None])])
                self.fitted_trees.append((tree, first_node))
                first_node += tree.node_count
        self.leaf_means = np.concatenate([tree.value.ravel() for tree, _ in self.fitted_trees])
        self.leaf_ratios = np.concatenate(leaf_ratios)
        return oob_leaves, np.concatenate(leaf_rows)

    def _build_matrix(self, features: Features) -> Any:
        sensors = features.sensors if self.inputs != "index" else []
        health = features.health if self.inputs != "sensors" else []
        return np.ascontiguousarray(np.hstack(features.sensor_free + sensors + health), np.float32)

    def _find_leaves(self, features: Features) -> Ints:
        """Find each row's leaf in each tree: (trees, rows)."""
        x = self._build_matrix(features)
        return np.array([first_node + tree.apply(x) for tree, first_node in self.fitted_trees])

    def _compute_quantiles(self, leaves: Ints, offset: Floats) -> Floats:
        """Compute the log target's quantiles, in the form that `WidthCalibrator` takes.

        A capped training row predicts the limit, and calibration leaves a quantile there unchanged.
        """
        residuals = np.sort(np.hstack(list(self.leaf_residuals[leaves])), axis=1)
        ranks = (np.array(QUANTILE_LEVELS) * residuals.shape[1]).astype(np.intp)
        log_limit = np.log1p(self.limit / offset)[:, None] + 1e-9
        mean = self.leaf_means[leaves].mean(axis=0)[:, None]
        quantiles = np.minimum(mean + residuals[:, ranks], log_limit)
        from_median = np.where(quantiles < log_limit, quantiles - quantiles[:, 1:2], 0)
        return np.stack([quantiles, from_median], axis=1)

    def _to_rul(self, target: Floats, offset: Floats) -> Floats:
        return np.asarray(np.clip(offset * np.expm1(target), 0, self.limit))


def _sample_leaf_rows(leaves: Ints, weight: Floats, node_weights: Floats) -> Ints:
    """Sample each node's rows systematically, in proportion to their weights: (nodes, samples)."""
    order = np.argsort(leaves, kind="stable")
    positions = node_weights.cumsum(axis=0) - node_weights * LEAF_SAMPLE_LEVELS
    return np.asarray(order.take(np.searchsorted(weight[order].cumsum(), positions), mode="clip"))

"""Stacking of RUL estimates and boosted residuals, shrunk by their gain on held-out groups."""

import numpy as np
lazy import lightgbm
lazy from scipy.optimize import nnls

from rulbench.core import Bools, Floats, Ints
from rulbench.methods.parts.hazard_boosting import LIGHTGBM_PARAMS
from rulbench.model_selection import predict_out_of_fold

BLEND_FOLD_COUNT, TREE_FOLD_COUNT = 5, 3
HALF_SHRINKAGE_GROUPS = 4
"""With this many groups, the step toward the blend is halved."""
LOSS_SCALE = 0.1
"""In mean RULs. The loss is quadratic below about this error, and linear above it."""
TREE_PARAMS = LIGHTGBM_PARAMS | {"learning_rate": 0.12, "num_leaves": 8}


class Stack:
    """The first of `estimates`, moved toward a convex blend of them all, then corrected by trees.

    Each of the two steps is scaled by its out-of-fold gain. `groups` holds each row's group index,
    numbered from 0.
    """

    def __init__(
        self,
        estimates: Floats,
        features: Floats,
        rul: Floats,
        weight: Floats,
        groups: Ints,
        trees: int,
        seed: int,
    ) -> None:
        self.blend, weight = _fit_shrunk_blend(estimates - rul[:, None], weight, groups)
        self.tree_weight = 0.0
        self.boosters: list[lightgbm.Booster] = []
        if not trees or groups.max() < TREE_FOLD_COUNT:
            return
        residual = rul - estimates @ self.blend
        params = TREE_PARAMS | {"seed": seed, "min_data_in_leaf": max(20, len(rul) // 300)}
        dataset = lightgbm.Dataset(features, residual, weight=weight, params=params)

        def predict_fold(is_held_out: Bools) -> Floats:
            train_set = dataset.subset(np.flatnonzero(~is_held_out).tolist())
            self.boosters.append(lightgbm.train(params, train_set, trees))
            return np.asarray(self.boosters[-1].predict(features[is_held_out], num_threads=1))

        correction = predict_out_of_fold(predict_fold, groups, TREE_FOLD_COUNT)
        self.tree_weight = _estimate_step_size(correction, residual, weight, groups)

    def predict(self, estimates: Floats, features: Floats) -> Floats:
        rul = estimates @ self.blend
        if self.tree_weight:
            corrections = [booster.predict(features, num_threads=1) for booster in self.boosters]
            rul += self.tree_weight * np.array(corrections).mean(axis=0)
        return np.asarray(rul)


def _fit_shrunk_blend(errors: Floats, weight: Floats, groups: Ints) -> tuple[Floats, Floats]:
    """Run `_fit_blend`, and shrink its blend toward the first column."""
    group_count = groups.max() + 1
    blend, robust_weight = _fit_blend(errors, weight)

    def predict_fold(is_held_out: Bools) -> Floats:
        fold_blend, _ = _fit_blend(errors[~is_held_out], weight[~is_held_out])
        return np.asarray(errors[is_held_out] @ fold_blend)

    step_size = 0.0
    if group_count > 1:
        correction = errors[:, 0] - predict_out_of_fold(predict_fold, groups, BLEND_FOLD_COUNT)
        step_size = _estimate_step_size(correction, errors[:, 0], robust_weight, groups)
    blend *= step_size / (1 + (HALF_SHRINKAGE_GROUPS / group_count) ** 2)
    blend[0] += 1 - blend.sum()
    return blend, robust_weight


def _fit_blend(errors: Floats, weight: Floats) -> tuple[Floats, Floats]:
    """Fit a convex blend by iteratively reweighted least squares. Also return the row weights."""
    robust_weight = weight
    for _ in range(4):
        # The extra row pulls the sum of the weights toward 1. It does not change their ratios.
        scaled = errors * np.sqrt(robust_weight / robust_weight.sum())[:, None]
        design = np.vstack([scaled, np.ones(errors.shape[1])])
        blend = nnls(design, np.r_[np.zeros(len(errors)), 1])[0]
        blend /= blend.sum()
        robust_weight = weight / np.hypot(errors @ blend, LOSS_SCALE)
    return blend, robust_weight / robust_weight.mean()


def _estimate_step_size(correction: Floats, error: Floats, weight: Floats, groups: Ints) -> float:
    """Estimate the slope of `error` on `correction`, minus one standard error over groups."""
    products = np.bincount(groups, weight * correction * error)
    squares = np.bincount(groups, weight * correction * correction)
    total = squares.sum() + 1e-12
    slope = products.sum() / total
    return float(np.clip(slope - np.linalg.norm(products - slope * squares) / total, 0, 1))

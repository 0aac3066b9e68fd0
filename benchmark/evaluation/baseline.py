"""The sensor-free baselines.

The best one on a fold's training units is the fallback for abstentions. The best one on the scored
units is the denominator of skill scores.
"""

import math

import numpy as np

from rulbench.censoring import Targets, truncate_before_failure
from rulbench.core import EvaluationConfig, Floats, Method, Training
from rulbench.errors import DataError
from rulbench.evaluation.fold_result import FoldResult, Status
from rulbench.evaluation.predictions import call_predict, predict_validated
from rulbench.evaluation.protocol import ProtocolOptions, evaluate_methods, get_test_histories
from rulbench.methods.age_only import AgeOnly
from rulbench.methods.constant import Constant
from rulbench.methods.covariates_only import CovariatesOnly
from rulbench.model_selection import fit_copy, iterate_out_of_fold, split_inner_folds
from rulbench.task import Fleet, Fold

BASELINES: tuple[Method, ...] = (Constant(), AgeOnly(), CovariatesOnly())
BASELINE_NAMES = tuple(baseline.name for baseline in BASELINES)
FOLD_COUNT, MAX_UNITS_PER_FOLD = 5, 500
"""On a larger fleet, the baselines are compared on an evenly spaced sample of each inner fold."""


def select_baseline(data: Training) -> Method:
    """Select the baseline with the lowest cross-validated error on the training units."""
    folds = [
        (train_data, units[:: math.ceil(len(units) / MAX_UNITS_PER_FOLD)])
        for train_data, units in split_inner_folds(data, FOLD_COUNT) or [(data, data.units)]
    ]
    power, targets = 2 if data.goal.metric == "rmse" else 1, Targets(data)

    def compute_loss(method: Method) -> float:
        loss = 0.0
        for model, unit in iterate_out_of_fold(folds, lambda train: fit_copy(method, train, 0)[0]):
            history, _ = truncate_before_failure(unit)
            predicted = predict_validated(model, history).apply_cap(targets.limit).point
            target, weight = (values[: len(history)] for values in targets(unit))
            losses = weight * np.abs(predicted - target) ** power
            loss += float(losses.sum() if targets.has_row_weights else losses.mean())
        return loss

    return min(BASELINES, key=compute_loss)


def evaluate_baseline(
    fleet: Fleet, goal: EvaluationConfig, calibrate: bool = True
) -> list[tuple[str, FoldResult]]:
    """Select each fold's fallback, and return its name and its result on the fold's test units."""
    results = []
    for fold in fleet.folds:
        baseline = select_baseline(fleet.get_training_data(fold, goal=goal))
        results.append((baseline.name, evaluate_on_fold(baseline, fleet, fold, goal, calibrate)))
    return results


def evaluate_on_fold(
    baseline: Method, fleet: Fleet, fold: Fold, goal: EvaluationConfig, calibrate: bool = True
) -> FoldResult:
    """Fit one of `BASELINES` in this process, and predict the fold's test units."""
    data, histories = fleet.get_training_data(fold, goal=goal), get_test_histories(fleet, fold)
    options = ProtocolOptions(audit=False, calibrate=calibrate)
    (result,) = evaluate_methods([baseline], data, histories, 0, (), options)
    if result.status != Status.OK:
        raise DataError(f"the sensor-free baseline {baseline.name} failed: {result.reason}")
    return result


def predict_points(baseline: Method, fleet: Fleet, fold: Fold, goal: EvaluationConfig) -> Floats:
    """Compute only the point predictions of `evaluate_on_fold`, which takes far less time."""
    model = fit_copy(baseline, fleet.get_training_data(fold, goal=goal), 0)[0]
    histories = get_test_histories(fleet, fold).values()
    points = [call_predict(model, history, np.arange(len(history))).rul for history in histories]
    return np.concatenate(points)

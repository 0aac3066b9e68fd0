"""The skill of quantile-lstm and quantile-lstm-soft, on the first fold's training units.

Run `python tests/studies/soft_decoding.py [TASK ...]`. Skill is relative to the best of the three
sensor-free baselines on the same inner folds. "prior" is quantile-lstm-soft with no classifiers.
"""

import copy
import sys
from collections import defaultdict

from rulbench.evaluation.baseline import BASELINE_NAMES, BASELINES
from rulbench.evaluation.nested_cv import InnerCrossValidation
from rulbench.evaluation.predictions import PredictionArrays, predict_unit
from rulbench.evaluation.protocol import get_test_histories
from rulbench.execution.registry import load_task_registry
from rulbench.methods.quantile_lstm import QuantileLSTM
from rulbench.methods.quantile_lstm_soft import MIN_PRIOR_RATIO, QuantileLSTMSoft
from rulbench.model_selection import fit_copy

TASKS = (
    "battery-lfp battery-nmc bearing cmapss-fd001 cmapss-fd002 cmapss-fd003 cmapss-fd004 crack "
    "drives dust-filter filter mosfet mosfet-threshold"
)
FOLD_COUNT, SEED = 4, 1
"""The decoding rule was selected on 3 inner folds with seed 0."""


def fit_methods(data):
    methods = *BASELINES, QuantileLSTM(), QuantileLSTMSoft()
    fitted = {method.name: fit_copy(method, data, SEED)[0] for method in methods}
    fitted["prior"] = copy.copy(fitted[QuantileLSTMSoft.name])
    fitted["prior"].max_prior_ratio = MIN_PRIOR_RATIO
    return fitted


def compute_errors(task):
    """Compute each method's value of the task's metric, as `rulbench tune` does."""
    fleet, predictions = task.load(), defaultdict(list)
    inner = InnerCrossValidation.from_fold(task, fleet, fleet.folds[0], FOLD_COUNT)
    for fold in inner.fleet.folds:
        histories = get_test_histories(inner.fleet, fold)
        for name, method in fit_methods(
            inner.fleet.get_training_data(fold, goal=inner.goal)
        ).items():
            for unit_id, history in histories.items():
                predictions[name].append(predict_unit(method, unit_id, history, None, None))
    return {
        name: inner.compute_metric(PredictionArrays.concatenate(parts))
        for name, parts in predictions.items()
    }


if __name__ == "__main__":
    for task_name in sys.argv[1:] or TASKS.split():
        errors = compute_errors(load_task_registry().plugins[task_name].value)
        baseline = min(errors.pop(name) for name in BASELINE_NAMES)
        skills = (f"{name} {1 - error / baseline:.1%}" for name, error in errors.items())
        print(f"{task_name}: baseline {baseline:.4g}", *skills, sep=", ", flush=True)

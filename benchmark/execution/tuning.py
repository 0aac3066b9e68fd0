"""Scoring of candidate methods by cross-validation inside each fold's training units.

Nothing is stored, and no test unit is read.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from rulbench.core import Method
from rulbench.evaluation.fold_result import FitKey, FoldResult, Status, concatenate_predictions
from rulbench.evaluation.nested_cv import InnerCrossValidation
from rulbench.execution.fits import (
    FitRequest,
    check_declined,
    execute_fits,
    get_unavailable_reason,
    list_fit_keys,
)
from rulbench.execution.plugins import Plugin
from rulbench.execution.runner import Runner
from rulbench.execution.selection import apply_task_parameters, require_fold_count
from rulbench.results.scoring import TaskEvaluator


def score_candidates(
    runner: Runner,
    evaluators: Sequence[TaskEvaluator],
    plugins: Sequence[Plugin[Method]],
    inner_fold_count: int,
    seed_count: int,
    device: str,
) -> list[list[dict[str, object]]]:
    """Return each task's rows of tuning.csv, one per outer fold and candidate."""
    reasons = {plugin.name: get_unavailable_reason(plugin) for plugin in plugins}
    # Every task is planned first, so that one that is too small is refused before any fit.
    plans = [_plan_task(e, plugins, reasons, inner_fold_count, seed_count) for e in evaluators]
    rows = []
    for evaluator, (inner, requests) in zip(evaluators, plans, strict=True):
        for request, _ in execute_fits(runner, [*requests.values()], device, calibrate=False):
            for fold in range(len(inner)) if request.failure else ():  # It voids all of its folds.
                requests[fold, request.plugin.name].failure = request.failure
        rows.append(
            [_build_row(evaluator, f, inner[f], requests.pop((f, name))) for f, name in [*requests]]
        )
    return rows


def _plan_task(
    evaluator: TaskEvaluator,
    plugins: Sequence[Plugin[Method]],
    unavailable_reasons: Mapping[str, str | None],
    inner_fold_count: int,
    seed_count: int,
) -> tuple[list[InnerCrossValidation], dict[tuple[int, str], FitRequest]]:
    """Return each outer fold's inner folds, and the fits of each outer fold and candidate."""
    task, fleet = evaluator.task, evaluator.fleet
    inner = [InnerCrossValidation.from_fold(task, fleet, f, inner_fold_count) for f in fleet.folds]
    requests: dict[tuple[int, str], FitRequest] = {}
    for plugin in plugins:
        plugin = apply_task_parameters(plugin, task.name)
        require_fold_count(plugin, evaluator)
        reason = unavailable_reasons[plugin.name]
        declined = FoldResult(Status.DECLINED, reason) if reason else check_declined(plugin, fleet)
        for fold, validation in enumerate(inner):
            candidate = replace(plugin, value=plugin.get_fold_value(fold), fold_values=())
            keys = list_fit_keys(validation.fleet, plugin.value, seed_count)
            request = FitRequest(candidate, validation.fleet, validation.goal, keys)
            request.failure = (FitKey(0, 0), declined) if declined else None
            requests[fold, plugin.name] = request
    return inner, requests


def _build_row(
    evaluator: TaskEvaluator, fold: int, validation: InnerCrossValidation, request: FitRequest
) -> dict[str, object]:
    failure = request.failure[1] if request.failure else None
    by_seed = [] if failure else request.group_fits_by_seed().values()
    values = [validation.compute_metric(concatenate_predictions(fits)) for fits in by_seed]
    return {
        "method": request.plugin.name,
        "value": np.mean(values) if values else np.nan,
        "task": evaluator.task.name,
        "fold": fold + 1,
        "view": validation.goal.view,
        "metric": validation.goal.metric,
        "seed_sd": np.std(values, ddof=1) if len(values) > 1 else np.nan,
        "reference": validation.compute_metric(validation.baseline_predictions),
        "status": f"{failure.status}: {failure.reason}" if failure else Status.OK.value,
    }

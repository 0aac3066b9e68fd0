"""Construction of a task's record from its loaded data."""

from dataclasses import replace

import numpy as np

from rulbench.core import Method
from rulbench.evaluation.baseline import BASELINE_NAMES, BASELINES, evaluate_on_fold, predict_points
from rulbench.evaluation.metrics import METRICS, MetricInputs
from rulbench.evaluation.predictions import PredictionArrays
from rulbench.evaluation.versions import FIT_VERSION, SCORE_VERSION
from rulbench.evaluation.views import VIEWS
from rulbench.results.records import MethodResult, TaskRecord, TaskSizes, round_for_json
from rulbench.results.scoring import MAX_LISTED_UNITS, TaskEvaluator, get_baseline_versions
from rulbench.results.trajectories import select_plotted_units

TASK_FIELDS = (
    *("name", "title", "protocol", "family", "citation"),
    *("metric", "suite", "simulated", "scale_score"),
)
"""The fields that a record copies from its `Task`."""


def build_task_record(evaluator: TaskEvaluator, stored: TaskRecord | None = None) -> TaskRecord:
    """Build a task's record. The baseline is refitted only if the `stored` one is stale."""
    task, fleet, points = evaluator.task, evaluator.fleet, evaluator.points
    if stored and _is_baseline_current(stored.baseline, evaluator.data_hash):
        fallback_methods, baseline = stored.fallback_methods, stored.baseline
    else:
        fallback_methods = [name for name, _ in evaluator.baseline_fits]
        baseline = _score_best_baseline(evaluator)
    is_listed = len(points.units) <= MAX_LISTED_UNITS
    listed_units = points.units if is_listed else []
    censored_ids = [unit.id for unit in fleet.units if unit.life is None]
    unscored = censored_ids if fleet.facts.censoring == "worn" else fleet.unassigned
    censored_test_count = sum(unit.life is None for unit in points.units)
    ages = points.age[points.weights.get("within", np.zeros(len(points))) > 0]
    return TaskRecord(
        **{name: getattr(task, name) for name in TASK_FIELDS},
        view=evaluator.goal.view,
        task_version=task.version,
        time_unit=fleet.facts.time_unit,
        step=fleet.facts.step,
        cap=fleet.facts.cap,
        notes=list(fleet.notes),
        data_hash=evaluator.data_hash,
        installed=evaluator.installed,
        source_path=evaluator.source_path,
        file_hashes=evaluator.file_hashes,
        user_table=evaluator.user_table,
        sizes=TaskSizes(len(fleet.folds), len(points.units), censored_test_count, len(unscored)),
        folds=[{k: list(v) for k, v in vars(fold).items()} for fold in fleet.folds if is_listed],
        censored_ids=censored_ids if is_listed else [],
        test_ids=[unit.id for unit in listed_units],
        lives=round_for_json([unit.life or np.nan for unit in listed_units]),
        groups=evaluator.loss_groups[0],
        weights=_compute_loss_weights(evaluator),
        counts={
            view: [int(np.count_nonzero(points.sum_by_unit(w))), int(np.count_nonzero(w))]
            for view, w in points.weights.items()
        },
        horizon=evaluator.goal.horizon,
        age_range=[_round_value(ages.min()), _round_value(ages.max())] if len(ages) else [],
        plotted_lives={unit.id: _round_value(unit.end) for unit in select_plotted_units(points)},
        last_true_rul=evaluator.select_last_points(fleet.facts.capped(points.remaining)),
        fallback_methods=fallback_methods,
        baseline=baseline,
        evaluated_methods=stored.evaluated_methods if stored else [],
    )


def _is_baseline_current(baseline: MethodResult, data_hash: str) -> bool:
    return (
        baseline.method in BASELINE_NAMES
        and baseline.data_hash == data_hash
        and baseline.baseline_versions == get_baseline_versions()
        and (baseline.fit_version, baseline.score_version) == (FIT_VERSION, SCORE_VERSION)
    )


def _score_best_baseline(evaluator: TaskEvaluator) -> MethodResult:
    """Score the sensor-free method that has the lowest error on the scored units.

    The result has no timings, so that the record is the same on every machine.
    """
    fleet, goal = evaluator.fleet, evaluator.goal
    folds = list(zip(fleet.folds, evaluator.baseline_fits, strict=True))

    def compute_loss(method: Method) -> float:
        points = [
            fit.predictions.point if name == method.name else predict_points(method, fleet, f, goal)
            for f, (name, fit) in folds
        ]
        predictions = PredictionArrays.from_arrays(np.concatenate(points))
        inputs = MetricInputs(evaluator.points, predictions, VIEWS[goal.view])
        return METRICS[goal.metric].compute_value(inputs)

    best = min(BASELINES, key=compute_loss)
    fits = [
        fit if name == best.name else evaluate_on_fold(best, fleet, fold, goal)
        for fold, (name, fit) in folds
    ]
    untimed_fits = [replace(fit, machine="", library_versions={}) for fit in fits]
    result = evaluator.score_fits(MethodResult(best.name, evaluator.data_hash), {0: untimed_fits})
    return replace(result, baseline_versions=get_baseline_versions(), seconds={})


def _compute_loss_weights(evaluator: TaskEvaluator) -> dict[str, list[float]]:
    by_view = {}
    for view, point_weights in evaluator.points.weights.items():
        weights = np.bincount(evaluator.loss_groups[1], evaluator.points.sum_by_unit(point_weights))
        if not np.allclose(weights[weights > 0], 1):
            by_view[view] = [_round_value(weight) for weight in weights]
    return by_view


def _round_value(value: float) -> float:
    return float(f"{value:.6g}")

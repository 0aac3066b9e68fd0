"""Replays: refitting one fold and seed, to test whether a stored result is still reproduced."""

import math

import numpy as np

from rulbench.evaluation.fold_result import FitKey, concatenate_predictions
from rulbench.execution.fits import FitRequest
from rulbench.execution.planner import ResultPlan
from rulbench.results.records import MethodResult
from rulbench.results.scoring import TaskEvaluator

RELATIVE_TOLERANCE = 1e-4
"""Across Python and library releases, every method but the networks repeats to five digits."""


def list_replay_keys(plan: ResultPlan, evaluator: TaskEvaluator) -> list[FitKey]:
    """List the fits that test the stored result and the cached predictions: usually one."""
    keys = []
    if plan.stored and plan.is_reusable:
        keys = _list_recorded_keys(plan.stored, evaluator)
    if plan.first_cached:
        keys.append(plan.first_cached[0])
    return list(dict.fromkeys(keys))


def compare_with_cache(plan: ResultPlan, replay: FitRequest) -> str:
    """Describe how the replay differs from the cached predictions, or return an empty string."""
    key, cached = plan.first_cached or (None, None)
    if key is None or cached is None or key not in replay.fits:
        return ""
    for name in ("point", "quantiles", "risk"):
        old, new = getattr(cached.predictions, name), getattr(replay.fits[key].predictions, name)
        scale = np.abs(old[np.isfinite(old)]).mean() if np.isfinite(old).any() else 0
        differs = ~np.isclose(new, old, 0, RELATIVE_TOLERANCE * scale, equal_nan=True)
        if differs.any():
            return (
                f"a prediction on fold {key.fold + 1}, seed {key.seed} was {old[differs][0]:.6g}, "
                f"and is now {new[differs][0]:.6g}"
            )
    return ""


def compare_with_record(stored: MethodResult, replay: FitRequest, evaluator: TaskEvaluator) -> str:
    """Describe how the replay differs from the stored metrics, or return an empty string."""
    keys = _list_recorded_keys(stored, evaluator)
    predictions = concatenate_predictions(replay.fits[key] for key in keys)
    stored_totals = stored.first_fold_totals or stored.totals
    for view, totals in evaluator.compute_totals(predictions, len(keys)).items():
        for metric, (old, *_) in stored_totals.get(view, {}).items():
            (new,) = totals.get(metric, [None])
            if old is not None and (new is None or not _is_close(old, new)):
                return f"{metric} in view {view} was {old}, and is now {new}"
    return ""


def _is_close(old: float, new: float) -> bool:
    return math.isclose(old, new, rel_tol=RELATIVE_TOLERANCE, abs_tol=1e-9)


def _list_recorded_keys(stored: MethodResult, evaluator: TaskEvaluator) -> list[FitKey]:
    """List the fewest fits whose metrics are stored. Format 2 stored only totals over all folds."""
    fold_count = 1 if stored.first_fold_totals else len(evaluator.fleet.folds)
    return [FitKey(fold, 0) for fold in range(fold_count)]

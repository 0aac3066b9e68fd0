"""The held-out predictions on which the harness calibrates a method's intervals and risks."""

from dataclasses import replace

import numpy as np

from rulbench.censoring import truncate_before_failure
from rulbench.core import Method, Training, Unit
from rulbench.errors import PluginError
from rulbench.evaluation.calibration import Calibration, OutOfFoldUnit, estimate_effective_count
from rulbench.evaluation.fold_result import FoldResult, IntervalSource
from rulbench.evaluation.predictions import predict_unit
from rulbench.model_selection import (
    InnerFold,
    collect_groups,
    fit_copy,
    iterate_out_of_fold,
    split_inner_folds,
)
from rulbench.task import split_for_validation

MIN_FAILED_UNITS = 9
"""A new unit errs more than n others with probability 1 / (n + 1), so 90% coverage needs 9."""
MIN_FAILED_GROUPS = 6
"""Fewer groups suffice only if their failed units are worth `MIN_FAILED_UNITS` independent ones."""
TARGET_FAILED_UNITS = 36
"""A quick method's refits stop once this many failed units have been held out."""
MAX_FOLDS = 4
REFIT_SEED = 0
"""Refits differ from the scored model under any seed, so one set serves all seeds of a fold."""


def add_intervals(
    result: FoldResult, method: Method, fitted: Method, data: Training, cached: Calibration | None
) -> FoldResult:
    """Fill in the quantiles and risks that the method did not predict."""
    predictions, horizon = result.predictions, data.goal.horizon
    point, has_point = predictions.point, predictions.answered
    lacks_quantiles = np.isnan(predictions.low[has_point])
    if lacks_quantiles.any() and not lacks_quantiles.all():
        raise PluginError("predict must return quantiles for all units or for none, not for some")
    lacks_risk = np.isnan(predictions.risk) & has_point
    result = replace(result, intervals=IntervalSource.NATIVE)
    if not (lacks_quantiles.any() or (horizon is not None and lacks_risk.any())):
        return result
    calibration = cached or calibrate_method(method, fitted, data, REFIT_SEED)
    if isinstance(calibration, str):
        if lacks_quantiles.any():
            return replace(result, intervals=IntervalSource.NONE, no_intervals_reason=calibration)
        return result
    if not (fitted.held_out_rul() or _can_calibrate_on_validation(method, data)):
        result = replace(result, shared_calibration=calibration)
    if horizon is not None:
        predictions.risk[lacks_risk] = calibration.predict_risk(point[lacks_risk], horizon)
    if lacks_quantiles.any():
        predictions.quantiles[has_point] = calibration.transform(point[has_point])
        return replace(result, intervals=IntervalSource.CALIBRATED)
    return result


def calibrate_method(
    method: Method, fitted: Method, data: Training, seed: int, pool_rows: bool = False
) -> Calibration | str:
    """Calibrate on as many units as the method's cost allows, or return why they are too few."""
    requirement = f"calibration needs {MIN_FAILED_UNITS} failed units"
    if len(data.units) < MIN_FAILED_UNITS:
        return f"{requirement}, but has {len(data.units)}"
    if len(collect_groups(data.units)) == 1:
        return (
            f"all {len(data.units)} failed training units belong to one machine or group, so "
            "calibration cannot measure the error on another"
        )
    units = [u for u in _predict_held_out(method, fitted, data, seed) if len(u.predicted)]
    failed = [unit for unit in units if unit.failed]
    if len(failed) < MIN_FAILED_UNITS:
        return f"{requirement} with a held-out prediction, but has {len(failed)}"
    group_count = len({unit.group for unit in failed})
    if group_count < MIN_FAILED_GROUPS and estimate_effective_count(failed) < MIN_FAILED_UNITS:
        return (
            f"calibration needs {MIN_FAILED_GROUPS} machines or groups with a failure where "
            f"the errors within each are correlated, but the {len(failed)} failed units form "
            f"{group_count}"
        )
    return Calibration.from_units(units, data.facts.cap, pool_rows)


def _predict_held_out(
    method: Method, fitted: Method, data: Training, seed: int
) -> list[OutOfFoldUnit]:
    """Predict training units, each with a model that was not trained on it."""
    units: list[OutOfFoldUnit] = []
    if held_out_rul := fitted.held_out_rul():
        for unit in data.units + data.survivors:
            if unit.id in held_out_rul:
                rows, rul = held_out_rul[unit.id]
                remaining = unit.end - unit.history.time[rows]
                sampling_weight = len(unit.history) / max(1, len(rows))
                units.append(OutOfFoldUnit.from_unit(unit, rul, remaining, sampling_weight))
        return units
    if _can_calibrate_on_validation(method, data):
        return [_predict_points(fitted, unit) for unit in _get_validation_units(data)]

    target_count = TARGET_FAILED_UNITS if method.quick else MIN_FAILED_UNITS

    def has_enough_units() -> bool:
        # Replicates have correlated errors, so a few groups can show only one side of the errors.
        groups = [unit.group for unit in units if unit.failed and len(unit.predicted)]
        return len(groups) >= target_count and len(set(groups)) >= MIN_FAILED_UNITS

    # The methods of a family get the same fold objects, so that they also share their refits.
    folds = data.shared((_split_folds, method.quick), lambda: _split_folds(method, data))
    for model, unit in iterate_out_of_fold(
        folds, lambda train_data: fit_copy(method, train_data, seed)[0], has_enough_units
    ):
        units.append(_predict_points(model, unit))
    return units


def _can_calibrate_on_validation(method: Method, data: Training) -> bool:
    return not method.trains_on_validation and _has_enough_validation_units(data)


def _has_enough_validation_units(data: Training) -> bool:
    group_count = len(collect_groups(data.validation))
    return len(data.validation) >= MIN_FAILED_UNITS and group_count >= MIN_FAILED_GROUPS


def _split_folds(method: Method, data: Training) -> list[InnerFold]:
    """Split the data for refits. A slow method gets only as many folds as calibration needs."""
    if method.quick:
        return split_inner_folds(data, MAX_FOLDS)
    if not _has_enough_validation_units(data):
        fold_count = int(np.clip(len(data.units) // MIN_FAILED_UNITS, 2, MAX_FOLDS))
        return split_inner_folds(data, fold_count)
    train, validation = split_for_validation(data.train + data.censored)
    return [(data.subset(train, validation), _get_validation_units(data))]


def _get_validation_units(data: Training) -> tuple[Unit, ...]:
    return data.validation + (data.censored_validation if data.survivors else ())


def _predict_points(model: Method, unit: Unit) -> OutOfFoldUnit:
    history, remaining = truncate_before_failure(unit)
    return OutOfFoldUnit.from_unit(unit, predict_unit(model, unit.id, history).point, remaining)

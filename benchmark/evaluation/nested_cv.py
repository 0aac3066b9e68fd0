"""Nested cross-validation: a task built from one fold's training units, for model selection."""

from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from rulbench.core import EvaluationConfig, Floats, Unit
from rulbench.errors import DataError, RulbenchError
from rulbench.evaluation.baseline import evaluate_baseline
from rulbench.evaluation.metrics import METRICS, MetricInputs
from rulbench.evaluation.predictions import PredictionArrays
from rulbench.evaluation.views import VIEWS, EvaluationPoints
from rulbench.task import Fleet, Fold, Task, cross_validation, hold_out

MIN_TRUNCATION_RUL, MAX_TRUNCATION_RUL = 0.05, 0.75
"""In view `last`, histories stop at an RUL that is uniform between these fractions of the median
life. C-MAPSS's test histories stop likewise, at 10 to 150 cycles of about 200."""


@dataclass(frozen=True)
class InnerCrossValidation:
    """The inner folds of one outer fold, and how they are scored."""

    fleet: Fleet
    goal: EvaluationConfig

    @classmethod
    def from_fold(cls, task: Task, fleet: Fleet, fold: Fold, folds: int) -> InnerCrossValidation:
        """Hold out the validation units if `folds` is 1, and otherwise every unit in turn."""
        train, validation = fleet.get_units(fold.train), fleet.get_units(fold.validation)
        units = train + validation
        try:
            splits = cross_validation(units, folds) if folds > 1 else (hold_out(train, validation),)
            # The outer fold's validation set may share a group with its training set.
            units += fleet.unassigned
            inner = replace(fleet, units=units, folds=splits, split_shares_groups=True)
        except RulbenchError as error:
            message = f"{task.name} has too few training units to tune on with folds={folds}"
            raise DataError(f"{message}: {error}") from error
        if task.view == "last":
            min_rul = MIN_TRUNCATION_RUL * _compute_median_life(inner)
            inner = replace(inner, alter=partial(_truncate_unit, fleet, min_rul))
        return cls(inner, inner.get_evaluation_config(task.metric, task.view))

    @cached_property
    def _points(self) -> EvaluationPoints:
        units = [unit for fold in self.fleet.folds for unit in self.fleet.get_test_units(fold)]
        return EvaluationPoints(units, self.fleet.facts, self.goal)

    @cached_property
    def baseline_predictions(self) -> PredictionArrays:
        """The sensor-free baseline's predictions, for all inner folds in order."""
        results = evaluate_baseline(self.fleet, self.goal, calibrate=False)
        return PredictionArrays.concatenate([result.predictions for _, result in results])

    def compute_metric(self, predictions: PredictionArrays) -> float:
        """Compute the task's metric in its own view, from the predictions of all folds in order."""
        view = VIEWS[self.goal.view]
        if view.one_point_per_unit:
            view = replace(view, compute_weights=self._weight_all_truncations)
        predictions = predictions.fill_abstentions(self.baseline_predictions)
        inputs = MetricInputs(self._points, predictions, view)
        return METRICS[self.goal.metric].compute_value(inputs)

    def _weight_all_truncations(self, points: EvaluationPoints) -> Floats:
        """Average over all truncation points, which has less variance than one draw of them.

        The audit ensures that a prediction at a row equals that for a history truncated there.
        """
        max_rul = MAX_TRUNCATION_RUL * _compute_median_life(self.fleet)
        return points.compute_unit_weights((points.remaining <= max_rul) | points.is_last)


def _compute_median_life(fleet: Fleet) -> float:
    return float(np.median([unit.life for unit in fleet.units if unit.life is not None]))


def _truncate_unit(fleet: Fleet, min_rul: float, unit: Unit) -> Unit:
    unit = fleet.alter(unit) if fleet.alter else unit
    if unit.life is None:
        return unit
    return replace(unit, history=unit.history.head(max(1, int((unit.rul >= min_rul).sum()))))

"""Scoring: from a method's predictions to the metrics of its record."""

import time
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from rulbench.core import EvaluationConfig, Floats, Ints
from rulbench.errors import ConfigurationError, DataError
from rulbench.evaluation.baseline import BASELINES, evaluate_baseline
from rulbench.evaluation.fold_result import FoldResult, IntervalSource, concatenate_predictions
from rulbench.evaluation.metrics import METRICS, MetricInputs
from rulbench.evaluation.predictions import PredictionArrays
from rulbench.evaluation.views import VIEWS, EvaluationPoints
from rulbench.results.hashing import compute_data_hash
from rulbench.results.records import FileHashes, MethodResult, MetricTable, Numbers, round_for_json
from rulbench.results.trajectories import build_trajectories
from rulbench.results.validation import compute_checksum
from rulbench.task import Fleet, Task

MAX_LISTED_UNITS = 1000
"""With more test units, records name no unit, and pool the losses into `POOL_COUNT` groups."""
POOL_COUNT = 200


def get_baseline_versions() -> dict[str, int]:
    return {method.name: method.version for method in BASELINES}


@dataclass(eq=False)
class TaskEvaluator:
    """A loaded task. It holds the test units' true RUL, which no method is given."""

    task: Task
    fleet: Fleet
    installed: bool = False
    source_path: str = ""
    file_hashes: FileHashes = field(default_factory=dict)
    user_table: bool = False

    @cached_property
    def data_hash(self) -> str:
        exact = self.user_table or bool(self.source_path)
        return compute_data_hash(self.task, self.fleet, exact)

    @cached_property
    def goal(self) -> EvaluationConfig:
        return self.fleet.get_evaluation_config(self.task.metric, self.task.view)

    @cached_property
    def points(self) -> EvaluationPoints:
        name = self.task.name
        units = [unit for fold in self.fleet.folds for unit in self.fleet.get_test_units(fold)]
        if all(unit.life is None for unit in units):
            raise DataError(f"{name} has no test unit that failed")
        points = EvaluationPoints(units, self.fleet.facts, self.goal, self.task.scale_score)
        if self.goal.view not in points.weights:
            raise ConfigurationError(
                f"no test unit of {name} is followed for the horizon of view `within`, "
                f"{self.goal.horizon:g}: set a lower cap"
            )
        last_points = points.is_last & points.failed
        if self.goal.view == "last" and points.runs_to_failure[last_points].mean() > 0.5:
            raise ConfigurationError(
                f"{name} is ranked by view `last`, but its test histories run to failure, so "
                "always predicting 0 would win: use view `life`, or truncate the histories"
            )
        return points

    @cached_property
    def baseline_fits(self) -> list[tuple[str, FoldResult]]:
        """Each fold's fallback for abstentions: its name and its predictions."""
        return evaluate_baseline(self.fleet, self.goal)

    @cached_property
    def unit_folds(self) -> Ints:
        """The index of the fold that tests each unit."""
        folds = {name: index for index, fold in enumerate(self.fleet.folds) for name in fold.test}
        return np.array([folds[unit.id] for unit in self.points.units])

    @cached_property
    def loss_groups(self) -> tuple[list[str], Ints]:
        """The group of each stored loss, and the index of the loss that each unit goes into."""
        names = [unit.group or unit.id for unit in self.points.units]
        if len(names) <= MAX_LISTED_UNITS:
            return names, np.arange(len(names))
        hashes = [zlib.crc32(name.encode()) % POOL_COUNT for name in names]
        pools, indices = np.unique(hashes, return_inverse=True)
        return [str(pool) for pool in pools], indices

    def score_fits(
        self,
        result: MethodResult,
        fits_by_seed: Mapping[int, Sequence[FoldResult]],
        views: Sequence[str] | None = None,
    ) -> MethodResult:
        """Complete `result` from each seed's fits, which are in the order of the folds.

        With `views`, only those are scored, and the points outside them need no prediction.
        """
        start = time.perf_counter()
        fits = [fit for seed_fits in fits_by_seed.values() for fit in seed_fits]
        by_seed = [concatenate_predictions(seed_fits) for seed_fits in fits_by_seed.values()]
        if views is None and not all(predictions.answered.all() for predictions in by_seed):
            by_seed = [self._fill_abstentions(predictions) for predictions in by_seed]
            result = replace(result, baseline_versions=get_baseline_versions())
        result = _with_interval_source(result, fits, by_seed)
        result = self._with_metrics(replace(result, seeds=list(fits_by_seed)), by_seed, views)
        if fits[0].machine:
            result.totals["all"] = {
                name: round_for_json(
                    [np.mean([getattr(fit, name) for fit in fs]) for fs in fits_by_seed.values()], 3
                )
                for name in ("fit_seconds", "latency_ms")
            }
        scoring_seconds = time.perf_counter() - start
        seconds = {
            "total": sum(fit.total_seconds for fit in fits) + scoring_seconds,
            "audit": sum(fit.audit_seconds for fit in fits),
            "scoring": scoring_seconds,
        }
        mean_rul = np.mean([self.fleet.facts.capped(each.point) for each in by_seed], axis=0)
        return replace(
            result,
            checksum=compute_checksum(result),
            machines=sorted({fit.machine for fit in fits} - {""}),
            library_versions=fits[0].library_versions,
            seconds={name: round(value, 2) for name, value in seconds.items()},
            trajectories={} if views else build_trajectories(self.points, by_seed, self.task.kept),
            last_predictions=self.select_last_points(mean_rul),
        )

    def compute_totals(
        self, predictions: PredictionArrays, fold_count: int
    ) -> MetricTable[Numbers]:
        """Compute every metric for one seed's predictions on the first `fold_count` folds."""
        units = self.points.units[: int(np.sum(self.unit_folds < fold_count))]
        if not units:
            return {}
        points = EvaluationPoints(units, self.fleet.facts, self.goal, self.task.scale_score)
        predictions = self._fill_abstentions(predictions[: len(points)])
        totals = {}
        for view in points.weights:
            inputs = MetricInputs(points, predictions, VIEWS[view])
            metrics = (metric for metric in METRICS.values() if metric.is_applicable(inputs))
            totals[view] = {m.name: round_for_json([m.compute_value(inputs)]) for m in metrics}
        return totals

    def select_last_points(self, values: Floats) -> Numbers:
        """Select the values at the points of view `last`, if that ranks the task."""
        if self.goal.view != "last" or len(self.points.units) > MAX_LISTED_UNITS:
            return []
        return round_for_json(values[self.points.weights["last"] > 0], 4)

    def _fill_abstentions(self, predictions: PredictionArrays) -> PredictionArrays:
        if predictions.answered.all():
            return predictions
        fallback = concatenate_predictions(fit for _, fit in self.baseline_fits)
        return predictions.fill_abstentions(fallback[: len(predictions)])

    def _with_metrics(
        self, result: MethodResult, by_seed: Sequence[PredictionArrays], views: Sequence[str] | None
    ) -> MethodResult:
        totals: MetricTable[Numbers] = {}
        unit_losses: MetricTable[Numbers] = {}
        unit_counts: MetricTable[int] = {}
        fold_losses = first_fold_totals = None
        for view in views or self.points.weights:
            inputs = [MetricInputs(self.points, each, VIEWS[view]) for each in by_seed]
            weights = self.points.sum_by_unit(inputs[0].weights)
            unit_count = int(np.count_nonzero(weights))
            totals[view], unit_losses[view], unit_counts[view] = {}, {}, {}
            for name, metric in METRICS.items():
                if not all(map(metric.is_applicable, inputs)):
                    continue
                losses = np.array([metric.compute_unit_losses(each) for each in inputs])
                count = int((~np.isnan(losses)).any(axis=0).sum())
                if not count:
                    continue
                unit_counts[view][name] = count
                totals[view][name] = round_for_json(
                    metric.aggregate_losses(seed, weights, unit_count, VIEWS[view])
                    for seed in losses
                )
                # A pool has the weight of all its units, so it cannot stand for only some of them.
                if metric.stores_unit_losses and (
                    count == unit_count or len(weights) <= MAX_LISTED_UNITS
                ):
                    unit_losses[view][name] = self._pool_losses(losses.mean(axis=0), weights)
                if (view, name) == (self.goal.view, self.goal.metric):
                    fold_losses = [self._compute_fold_losses(seed, weights) for seed in losses]
        if result.audited and len(self.fleet.folds) > 1:
            first_fold_totals = self.compute_totals(by_seed[0], fold_count=1)
        return replace(
            result,
            totals=totals,
            unit_losses=unit_losses,
            unit_counts=unit_counts,
            fold_losses=fold_losses,
            first_fold_totals=first_fold_totals,
        )

    def _pool_losses(self, losses: Floats, weights: Floats) -> Numbers:
        indices, weights = self.loss_groups[1], np.where(np.isnan(losses), 0, weights)
        with np.errstate(invalid="ignore"):
            sums = np.bincount(indices, np.nan_to_num(losses) * weights)
            return round_for_json(sums / np.bincount(indices, weights), 4)

    def _compute_fold_losses(self, losses: Floats, weights: Floats) -> Numbers:
        metric, view = METRICS[self.goal.metric], VIEWS[self.goal.view]
        masks = (self.unit_folds == fold for fold in range(len(self.fleet.folds)))
        return round_for_json(
            metric.aggregate_losses(losses[m], weights[m], int(m.sum()), view) for m in masks
        )


def _with_interval_source(
    result: MethodResult, fits: Sequence[FoldResult], by_seed: Sequence[PredictionArrays]
) -> MethodResult:
    """Set where the intervals come from. A result has none unless every prediction has one."""
    fits = [fit for fit in fits if fit.predictions.answered.any()]
    for fit in fits:
        if fit.intervals == IntervalSource.NONE:
            return replace(result, no_intervals_reason=fit.no_intervals_reason)
    if any((np.isnan(each.low) & ~np.isnan(each.point)).any() for each in by_seed):
        return replace(result, no_intervals_reason="the fallback for its abstentions has none")
    return replace(result, intervals=fits[0].intervals if fits else IntervalSource.CALIBRATED)

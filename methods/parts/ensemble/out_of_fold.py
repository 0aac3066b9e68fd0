"""Cross-validation of an ensemble's members, within the training units."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import compress

import numpy as np

from rulbench import model_selection
from rulbench.censoring import Targets
from rulbench.core import Bools, Floats, History, Ints, Method, Prediction, Survival, Training, Unit
from rulbench.methods.parts.batching import get_last_row, predict_last_steps, to_prediction
from rulbench.methods.parts.ensemble import training_set
from rulbench.methods.parts.ensemble.features import FeatureExtractor, Features
from rulbench.methods.parts.ensemble.held_out_risks import HeldOutCurves, HeldOutRisks
from rulbench.survival.lifetime import get_target_cap

FOLD_COUNT, TARGET_FAILED_UNITS = 4, 60
"""Cross-validation stops after the fold that reaches `TARGET_FAILED_UNITS` held-out failures."""
ROWS_PER_UNIT, MAX_SCORED_UNITS = 20, 120
"""`MAX_SCORED_UNITS` applies per fold, to failed and to right-censored units separately."""
LARGE_FLEET_SIZE, LARGE_FLEET_FAILURES = 1000, 150
"""A larger fleet is split once, with about `LARGE_FLEET_FAILURES` failures in the training set."""

type MemberPredictions = tuple[dict[str, Floats], dict[str, Survival]]
"""By member name: point estimates, and survival curves for the members that predict them."""


class FittedEnsemble:
    """Methods fitted on the same units, whose point estimates are capped like the task's target."""

    def __init__(self, members: Mapping[str, Method], data: Training, seed: int) -> None:
        data = replace(data, built={})
        self.limit = get_target_cap(data)
        self.members = {
            name: model_selection.fit_copy(member, data, seed)[0]
            for name, member in members.items()
        }

    def predict(self, history: History, rows: Ints) -> MemberPredictions:
        return self._predict_members(
            lambda member: member.predict(history, rows),
            lambda extractor: extractor.transform(history, rows),
        )

    def predict_latest(self, histories: Sequence[History]) -> MemberPredictions:
        def extract_features(extractor: FeatureExtractor) -> Features:
            parts = [extractor.transform(history, get_last_row(history)) for history in histories]
            return Features.concatenate_rows(parts)

        predict = partial(predict_last_steps, histories=histories)
        return self._predict_members(predict, extract_features)

    def _predict_members(
        self,
        predict: Callable[[Method], Prediction | Floats],
        extract_features: Callable[[FeatureExtractor], Features],
    ) -> MemberPredictions:
        """Predict with every member, extracting the features only once."""
        points, curves, features = {}, {}, None
        for name, member in self.members.items():
            if isinstance(member, training_set.FeatureRegression):
                features = features or extract_features(member.extractor)
                prediction = Prediction(member.predict_features(features))
            else:
                prediction = to_prediction(predict(member))
            points[name] = np.minimum(prediction.rul, self.limit)
            if prediction.survival:
                curves[name] = prediction.survival
        return points, curves


@dataclass(frozen=True, eq=False)
class OutOfFoldPredictions:
    """Each member's predictions at rows of held-out units, concatenated over the units."""

    rows: dict[str, Ints]
    """By unit id."""
    points: dict[str, Floats]
    group: Ints
    failed: Bools
    remaining: Floats
    """The time until the unit failed or was censored."""
    target: Floats
    weight: Floats
    """The weight of `target` in the task's metric: 0 where the target is censored."""
    sampling_weight: Floats
    """The number of the fleet's rows that each row represents."""
    risks: HeldOutRisks | None = field(default=None, kw_only=True)
    """None if no survival curves are compared."""

    @property
    def failed_group_count(self) -> int:
        return len(np.unique(self.group[self.failed]))

    def compute_losses(self, points: Floats, metric: str) -> Floats:
        """Compute each row's contribution to the mean squared or absolute error."""
        errors = np.abs(points - self.target) ** (2 if metric == "rmse" else 1)
        return np.asarray(errors * self.weight / self.weight.sum())

    def compute_error(self, points: Floats, metric: str) -> float:
        return float(self.compute_losses(points, metric).sum() ** (0.5 if metric == "rmse" else 1))


def cross_validate_members(
    members: Mapping[str, Method], curve_members: Sequence[str], data: Training, seed: int
) -> OutOfFoldPredictions | None:
    """Predict held-out units. Return None if the fleet is too small to hold out a failed unit."""
    targets = Targets(data)
    rows_by_id: dict[str, Ints] = {}
    units: list[Unit] = []
    columns, points, curves = [], [], []
    folds = (
        (train_data, training_set.subsample_by_outcome(held_out_units, MAX_SCORED_UNITS))
        for train_data, held_out_units in _split_folds(data)
    )
    for ensemble, (unit, unit_weight) in model_selection.iterate_out_of_fold(
        folds, lambda train_data: FittedEnsemble(members, train_data, seed)
    ):
        target, weight = training_set.compute_row_targets(unit, targets, data)
        row_count = int(np.count_nonzero(target > 1e-9 * data.facts.step))
        if not row_count:
            continue
        rows = rows_by_id[unit.id] = training_set.sample_rows(row_count, ROWS_PER_UNIT, len(units))
        units.append(unit)
        failed = np.full(len(rows), unit.life is not None)
        remaining = unit.end - unit.history.time[rows]
        row_weight = np.full(len(rows), unit_weight * row_count / len(rows))
        columns.append((failed, remaining, target[rows], weight[rows] * row_weight, row_weight))
        unit_points, unit_curves = ensemble.predict(unit.history, rows)
        points.append(unit_points)
        curves.append(HeldOutCurves(unit, unit.history.time[rows], unit_curves))
    if all(unit.life is None for unit in units):
        return None
    group = model_selection.compute_group_indices(units).repeat(list(map(len, rows_by_id.values())))
    outcomes = map(np.concatenate, zip(*columns, strict=True))
    by_member = {name: np.concatenate([part[name] for part in points]) for name in members}
    result = OutOfFoldPredictions(rows_by_id, by_member, group, *outcomes)
    if curve_members:
        risks = HeldOutRisks(data, curves, curve_members, result.sampling_weight)
        result = replace(result, risks=risks)
    return result if result.weight.any() else None


def _split_folds(data: Training) -> Iterator[model_selection.InnerFold]:
    units = data.units + data.survivors
    if len(units) > LARGE_FLEET_SIZE:
        # Groups with a failure are numbered first, so every n-th group is a stratified sample.
        stride = max(2, len(data.units) // LARGE_FLEET_FAILURES)
        is_sampled = model_selection.compute_group_indices(units) % stride == 0
        train_data = data.subset(list(compress(units, is_sampled)), ())
        if len(train_data.units) > 1:
            yield train_data, list(compress(units, ~is_sampled))
        return
    failed_count = 0
    for train_data, held_out_units in model_selection.split_inner_folds(data, FOLD_COUNT):
        if failed_count < TARGET_FAILED_UNITS:
            failed_count += sum(unit.life is not None for unit in held_out_units)
            yield train_data, held_out_units

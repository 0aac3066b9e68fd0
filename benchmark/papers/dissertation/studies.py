"""The dissertation's experiments. Each call fits with one seed; `params` go to the networks."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
lazy from sklearn import metrics

from rulbench.censoring import truncate_before_failure
from rulbench.core import Bools, Floats, Method, Training, Unit
from rulbench.evaluation.baseline import BASELINES, select_baseline
from rulbench.evaluation.metrics import compute_mean
from rulbench.evaluation.predictions import predict_validated
from rulbench.methods.covariates_only import CovariatesOnly
from rulbench.methods.quantile_lstm import QuantileLSTM
from rulbench.methods.seq2seq_lstm import Seq2SeqLSTM
from rulbench.model_selection import fit_copy
from rulbench.papers.dissertation import results
from rulbench.papers.dissertation.unit_predictions import find_firings, get_unit, predict_at_ruls
from rulbench.results.records import round_for_json
from rulbench.task import shuffle_ids

CURVE_GRID = np.linspace(0, 1, 21)
"""The false positive rates, or recalls, at which curves are stored."""


def evaluate_firings(
    data: Training,
    test_units: Sequence[Unit],
    seed: int,
    age: bool,
    covariates: bool,
    **params: Any,
) -> results.FiringResult:
    """Compute the errors when each classifier fires, on all units and on the test units alone.

    `covariates-only` is scored at the same time steps. A classifier that never fires on a unit has
    no error there.
    """
    method = QuantileLSTM(preset="filter", age=age, covariates=covariates, **params)
    ensemble = fit_copy(method, data, seed)[0]
    baseline = fit_copy(CovariatesOnly(), data, seed)[0]
    units = (*sorted(data.units, key=lambda unit: int(unit.id)), *test_units)
    by_unit = []
    for history, true_rul in map(truncate_before_failure, units):
        rows = ensemble.find_firing_rows(history)
        implied_rul = history.time[rows] * ensemble.levels / (1 - ensemble.levels)
        ruls = true_rul[rows], implied_rul, predict_validated(baseline, history).point[rows]
        by_unit.append(np.where(rows >= 0, ruls, np.nan))
    return results.FiringResult(
        seed=seed,
        age=age,
        covariates=covariates,
        levels=round_for_json(ensemble.levels),
        all=_compute_firing_errors(by_unit),
        test=_compute_firing_errors(by_unit[len(data.units) :]),
        firings={u.id: find_firings(ensemble, u) for u in units} if age and covariates else {},
    )


def _compute_firing_errors(by_unit: Sequence[Floats]) -> results.FiringErrors:
    """Average over units. Each has the true, the ensemble's and the baseline's RUL: (3, levels)."""
    true_rul, ensemble_rul, baseline_rul = np.transpose(by_unit, (1, 2, 0))
    errors = np.abs(ensemble_rul - true_rul)
    return results.FiringErrors(
        units=len(by_unit),
        fired=round_for_json((~np.isnan(true_rul)).sum(axis=1)),
        mae=round_for_json(map(compute_mean, errors), 4),
        m_percent=round_for_json(map(compute_mean, 100 * errors / true_rul), 4),
        baseline=round_for_json(map(compute_mean, np.abs(baseline_rul - true_rul)), 4),
    )


def evaluate_mosfets(
    data: Training,
    test_units: Sequence[Unit],
    seed: int,
    module: str,
    ruls: Sequence[float],
    denominators: Sequence[int],
    **params: Any,
) -> results.MosfetResult:
    """Evaluate the MOSFET preset on `module` at each of `ruls`, and on other units late in life.

    Each validation and test unit is predicted with 1/denominator of its life remaining.
    """
    ensemble = fit_copy(QuantileLSTM(preset="mosfet", **params), data, seed)[0]
    baselines = {method.name: fit_copy(method, data, seed)[0] for method in BASELINES}
    fitted, module_unit = {ensemble.name: ensemble, **baselines}, get_unit(test_units, module)

    def predict_late(units: Sequence[Unit]) -> dict[str, results.UnitPredictions]:
        return {u.id: predict_at_ruls(fitted, u, u.end / np.array(denominators)) for u in units}

    return results.MosfetResult(
        seed=seed,
        levels=round_for_json(ensemble.levels),
        reference=select_baseline(data).name,
        timed=predict_at_ruls(fitted, module_unit, np.array(ruls)),
        firings={u.id: find_firings(ensemble, u) for u in (*data.validation, module_unit)},
        parts=list(denominators),
        late=predict_late(test_units),
        validation=_evaluate_classifiers(ensemble, data.validation),
        test=_evaluate_classifiers(ensemble, test_units),
        validation_late=predict_late(data.validation),
    )


def _evaluate_classifiers(
    ensemble: QuantileLSTM, units: Sequence[Unit]
) -> list[results.ClassifierMetrics]:
    by_unit, classifiers = [], []
    for unit in units:
        rows, scores = ensemble.predict_probabilities(unit.history)
        labels = unit.rul[rows, None] <= unit.end * ensemble.levels
        by_unit.append([compute_curves(*pair) for pair in zip(labels.T, scores.T, strict=True)])
    for curves in zip(*by_unit, strict=True):
        auc, auprc, roc, precision = zip(*curves, strict=True)
        areas = (round_for_json(values, 3) for values in (auc, auprc))
        means = (round_for_json(np.mean(values, axis=0).round(3)) for values in (roc, precision))
        classifiers.append(results.ClassifierMetrics(*areas, *means))
    return classifiers


class Curves(NamedTuple):
    """One classifier's ROC and precision-recall curves on one unit, and their areas."""

    auc: float
    auprc: float
    roc: list[float]
    precision: list[float]


def compute_curves(labels: Bools, scores: Floats) -> Curves:
    """Compute both areas, and the best true positive rate and precision at each `CURVE_GRID`."""
    false_rates, true_rates, _ = metrics.roc_curve(labels, scores, drop_intermediate=False)
    precisions, recalls, _ = metrics.precision_recall_curve(labels, scores)
    return Curves(
        auc=metrics.auc(false_rates, true_rates),
        auprc=metrics.average_precision_score(labels, scores),
        roc=[true_rates[false_rates <= max_rate].max() for max_rate in CURVE_GRID],
        precision=[precisions[:-1][recalls[:-1] >= min_recall].max() for min_recall in CURVE_GRID],
    )


def evaluate_grid_cell(
    data: Training, test_units: Sequence[Unit], seed: int, hidden: int, epochs: int, stride: int
) -> results.GridCell:
    """Evaluate one setting of the naive LSTM as the dissertation does: on the validation units.

    Without `stride`, the widest network would take longer to predict than to train.
    """
    method = Seq2SeqLSTM(hidden=hidden, epochs=epochs, age=False, covariates=False)
    fitted = fit_copy(method, data, seed)[0]
    histories, ruls = zip(*map(truncate_before_failure, data.validation), strict=True)
    true_rul = np.concatenate([rul[::stride] for rul in ruls])
    points = [predict_validated(fitted, h, np.arange(0, len(h), stride)).point for h in histories]
    predicted = np.concatenate(points)
    correlation = np.corrcoef(predicted, true_rul)[0, 1] if np.ptp(predicted) else np.nan
    rmse = float(f"{np.sqrt(np.mean((predicted - true_rul) ** 2)):.4g}")
    return results.GridCell(seed, hidden, epochs, stride, rmse, round_for_json([correlation], 4)[0])


def compare_with_regression(
    data: Training,
    test_units: Sequence[Unit],
    seed: int,
    preset: str,
    unit_count: int | None,
    **params: Any,
) -> results.ComparisonResult:
    """Compute each test unit's MAE over the second half of its life, where the ensemble predicts.

    Both networks read the same inputs. With `unit_count`, every method is fitted on that many
    units, which the seed selects, and one of them is for validation.
    """
    if unit_count:
        train = _sample_units(data.train, unit_count - 1, seed)
        data = replace(data, train=train, validation=_sample_units(data.validation, 1, seed))
    is_filter = preset == "filter"
    regression = Seq2SeqLSTM(age=is_filter, covariates=is_filter, **params)
    methods: list[Method] = [QuantileLSTM(preset=preset, **params), regression, *BASELINES]
    fits = [fit_copy(method, data, seed)[0] for method in methods]
    losses, answered = [], []
    for history, true_rul in map(truncate_before_failure, test_units):
        rows = np.flatnonzero(history.time > true_rul)
        errors = [predict_validated(fit, history, rows).point - true_rul[rows] for fit in fits]
        is_answered = ~np.isnan(errors[0])
        losses.append([compute_mean(np.abs(error[is_answered])) for error in errors])
        answered.append(is_answered.mean())
    by_method = zip(methods, np.transpose(losses), strict=True)
    return results.ComparisonResult(
        seed=seed,
        trained_on=len(data.units),
        groups=[unit.group or unit.id for unit in test_units],
        answered=round(float(np.mean(answered)), 3),
        mae={method.name: round_for_json(maes, 4) for method, maes in by_method},
    )


def _sample_units(units: Sequence[Unit], count: int, seed: int) -> tuple[Unit, ...]:
    ids = shuffle_ids((unit.id for unit in units), str(seed))[:count]
    return tuple(unit for unit in units if unit.id in ids)

"""The papers' experiments, on tiny generated fleets."""

from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from helpers.study_factories import make_study_fleet

import rulbench
from rulbench.core import History, Unit
from rulbench.methods.constant import Constant
from rulbench.methods.particle_filter import ParticleFilter
from rulbench.methods.quantile_lstm import QuantileLSTM
from rulbench.methods.ridge import Ridge
from rulbench.model_selection import fit_copy
from rulbench.papers.dag import studies as dag
from rulbench.papers.dissertation import forecast_study
from rulbench.papers.dissertation import studies as dissertation
from rulbench.papers.dissertation.plots import build_countdown
from rulbench.papers.dissertation.prior_study import compare_priors
from rulbench.papers.dissertation.unit_predictions import find_firings
from rulbench.papers.robustness import studies as robustness
from rulbench.task import Task
from rulbench.variants import create_task_variant


@pytest.fixture
def fold():
    """The training data and the test units."""
    fleet = make_study_fleet()
    return fleet.get_training_data(fleet.folds[0]), fleet.get_units(fleet.folds[0].test)


def test_curves_match_a_known_case():
    curves = dissertation.compute_curves(np.array([0, 1, 0, 1]), np.array([0.1, 0.3, 0.6, 0.9]))
    assert (curves.auc, curves.auprc) == pytest.approx((3 / 4, (1 + 2 / 3) / 2))
    assert curves.roc == [0.5] * 10 + [1] * 11
    assert curves.precision == pytest.approx([1] * 11 + [2 / 3] * 10)


def test_firing_errors_match_a_known_case(fold, monkeypatch):
    """Two classifiers fire, at ages 50 and 66. The other three never do."""
    rows = np.array([49, 65, -1, -1, -1])
    monkeypatch.setattr(QuantileLSTM, "find_firing_rows", lambda self, history: rows)
    result = dissertation.evaluate_firings(*fold, 0, age=True, covariates=True, epochs=1)
    assert result.all.fired == [8, 8, 0, 0, 0]
    assert result.test.mae == [17.5, 7.5, None, None, None]  # Lives 100, 110 for 115, 120.
    assert result.test.m_percent[0] == pytest.approx(50 * (15 / 65 + 20 / 70), abs=0.01)
    assert result.test.baseline[0] < 0.1
    assert list(result.firings) == ["1", "2", "3", "4", "5", "6", "7", "36"]
    assert result.firings["36"].ruls == [50, 44, None, None, None]


def test_comparison_scores_other_methods_only_where_the_ensemble_predicts(fold, monkeypatch):
    rows = np.array([99, -1, -1, -1, -1])
    monkeypatch.setattr(QuantileLSTM, "find_firing_rows", lambda self, history: rows)
    data, test_units = fold
    result = dissertation.compare_with_regression(*fold, 0, "filter", None, epochs=1)
    assert result.mae["quantile-lstm"] == [85, 80]
    assert result.answered == pytest.approx((15 / 57 + 20 / 59) / 2, abs=1e-3)
    rul = fit_copy(Constant(), data, 0)[0].predict(test_units[0].history, np.array([0]))[0]
    assert result.mae["constant"] == pytest.approx([rul - 8, rul - 10.5], abs=0.01)
    assert dissertation.compare_with_regression(*fold, 0, "filter", 3, epochs=1).trained_on == 3


def test_dag_metrics_match_a_known_case(fold):
    data, _ = fold
    test_units = [Unit(str(life), History([1, 2, 3], np.zeros(3)), life) for life in (13, 203)]
    evaluator = dag.CycleEvaluator(replace(data, facts=replace(data.facts, cap=125)), test_units)
    metrics = evaluator.compute_metrics(np.array([np.nan, 11, 20, np.nan, 125, 115]))
    scores = 1.7183 + 1.1581  # Ten cycles late, and ten early.
    expected = {"rmse": 50**0.5, "final_rmse": 10, "score": scores / 2, "final_score": scores}
    assert metrics == pytest.approx(expected | {"answered": 2 / 3}, rel=1e-3)


@pytest.mark.parametrize(("select_on_test", "validation"), [(False, ["6"]), (True, ["7", "36"])])
def test_ablation_exposes_test_units_only_on_request(fold, monkeypatch, select_on_test, validation):
    unit_ids = []

    def record_fit(method, data, seed):
        unit_ids.extend([unit.id for unit in units] for units in (data.train, data.validation))
        return fit_copy(method, data, seed)

    monkeypatch.setattr(dag, "fit_copy", record_fit)
    dag.run_ablation(*fold, 0, "dag", select_on_test, steps=2)
    assert unit_ids == [list("123456"), validation]


@pytest.mark.parametrize("key", ["noise", "missing"])
def test_robustness_rmse_equals_that_of_the_variant_leaderboard(store, monkeypatch, key):
    complete = make_study_fleet()
    test_units = [replace(unit, history=unit.history.head(80)) for unit in complete.units[-2:]]
    fleet = replace(complete, units=(*complete.units[:-2], *test_units))
    task = Task("task", "", lambda: fleet, view="last")
    monkeypatch.setattr(robustness, "METHODS", [Ridge()])
    data = fleet.get_training_data(fleet.folds[0], goal=fleet.get_evaluation_config("rmse", "last"))
    result = robustness.evaluate_robustness(data, test_units, 0, [(key, 0.5)])
    variant = create_task_variant(task, "variant", {key: 0.5})
    table = rulbench.run([variant], ["ridge"], out=store.directory, debug=True)
    (expected,) = table.query("view == 'last' and metric == 'rmse'")["value"]
    assert result.degraded[f"{key}=0.5"]["ridge"].rmse == pytest.approx(expected, rel=1e-4)
    assert result.errors["ridge"].rmse != pytest.approx(expected, rel=1e-3)


def test_prior_study_averages_the_errors_of_the_seeds(fold, monkeypatch):
    """The two seeds have errors of +10 and -10, which would cancel in their mean prediction."""

    def predict(self, history, rows):
        return history.covariates[0] - history.time[rows] + 10 - 20 * self.seed

    monkeypatch.setattr(ParticleFilter, "predict", predict)
    trials = compare_priors(*fold, seed_count=2).trials
    maes = {(trial.method, trial.prior, trial.device): trial.mae for trial in trials}
    assert maes["particle-filter", "fleet", "36"] == 10
    assert maes["ekf", "fleet", "7"] != maes["ekf", "vague", "7"]


def test_forecast_study_equals_the_leaderboard(store, fold, monkeypatch):
    monkeypatch.setattr(forecast_study, "OTHER_METHODS", [])
    monkeypatch.setattr(forecast_study, "QuantileLSTM", partial(QuantileLSTM, epochs=1))
    result = forecast_study.predict_module(*fold, seed=0, module="36", ruls=[60, 10])
    task = Task("task", "", make_study_fleet, kept=("36",))
    rulbench.run([task], ["particle-filter"], seeds=1, out=store.directory, debug=True)
    rul = store.load_results("task")[0].trajectories["36"].rul
    assert result.timed.true == [60, 10]
    assert result.timed.answers["particle-filter"] == [rul[-60], rul[-10]]


@pytest.mark.parametrize("preset", ["filter", "mosfet"])
def test_countdown_from_firings_equals_the_predictions_of_the_ensemble(fold, monkeypatch, preset):
    """The estimate reaches 0, two classifiers fire together, and the last one never does."""
    rows = np.array([19, 59, 59, -1])
    monkeypatch.setattr(QuantileLSTM, "find_firing_rows", lambda self, history: rows)
    method = QuantileLSTM(preset, quantiles=(0.5, 0.4, 0.25, 0.1), epochs=1)
    ensemble, unit = fit_copy(method, fold[0], 0)[0], fold[1][1]
    firings = find_firings(ensemble, unit)
    assert firings.ages == [20, 60, 60, None]
    predicted_rows = np.arange(19, 119)
    actual = np.interp(unit.history.time[predicted_rows] + 1e-9, *build_countdown(firings))
    assert actual == pytest.approx(ensemble.predict(unit.history, predicted_rows).rul, abs=1e-6)

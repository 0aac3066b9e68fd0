"""`quantile-lstm-soft`: its decoding rule, and the training that it shares with `quantile-lstm`."""

import pickle
from dataclasses import replace

import numpy as np
import pytest
import torch
from helpers.fitting import predict_rows
from helpers.network_fleets import TEST_UNIT, fit_method, make_censored_data, make_training_data

from rulbench.core import History
from rulbench.methods.quantile_lstm import QuantileLSTM
from rulbench.methods.quantile_lstm_soft import QuantileLSTMSoft, reweight_survival

PRIOR_CURVE = np.array([[1, 0.9, 0.8, 0.6, 0.4, 0.2, 0]])
PRIOR_AT_EDGES = np.array([[0.4, 0.8]])
"""From the earliest to the latest, the three bins have prior probabilities 0.2, 0.4 and 0.4."""


@pytest.mark.parametrize(
    ("predicted_at_edges", "max_ratio", "expected"),
    [
        pytest.param([0.4, 0.8], 10, PRIOR_CURVE[0], id="equal to the prior"),
        pytest.param([0.1, 0.4], 10, [1, 0.7, 0.4, 0.25, 0.1, 0.05, 0], id="bins 0.6, 0.3, 0.1"),
        pytest.param([0.1, 0.4], 2, [1, 0.75, 0.5, 0.3125, 0.125, 0.0625, 0], id="0.6 becomes 0.4"),
        pytest.param([0.6, 0.2], 10, [1, 0.8, 0.6, 0.6, 0.6, 0.3, 0], id="out of order"),
    ],
)
def test_reweighted_curve_matches_hand_worked_values(predicted_at_edges, max_ratio, expected):
    curves = reweight_survival(
        PRIOR_CURVE, PRIOR_AT_EDGES, np.array([predicted_at_edges]), max_ratio
    )
    assert curves[0] == pytest.approx(expected)


def test_prior_is_kept_if_classifiers_predict_only_impossible_bin():
    curves = reweight_survival(PRIOR_CURVE, np.array([[0.4, 1.0]]), np.zeros((1, 2)), 10)
    assert curves == pytest.approx(PRIOR_CURVE)


@pytest.fixture(scope="module")
def method():
    """The covariate is a function of the life, so it is replaced with a constant."""
    data = make_training_data()
    train, validation = (
        [replace(unit, history=replace(unit.history, covariates=[0])) for unit in units]
        for units in (data.train, data.validation)
    )
    return fit_method(QuantileLSTMSoft(), data.subset(train, validation))


def test_sensors_reduce_error_of_prior(method):
    unit = make_training_data(lives=(160, 160)).units[0]
    history, rows = replace(unit.history, covariates=[0]), np.arange(80, 159)
    prediction = predict_rows(method, history, rows)
    prior = method.prior.predict(history.time[rows], method.prior.get_table(history.covariates))
    error, prior_error = (np.abs(p.rul - unit.rul[rows]).mean() for p in (prediction, prior))
    assert prediction.abstain is None
    assert error < prior_error / 3


def test_prediction_depends_only_on_last_segment(method):
    history, row = replace(TEST_UNIT.history, covariates=[0]), 120
    sensors = history.sensors.copy()
    sensors[: row + 1 - method.segment, 0] = 1  # The reading at failure.
    perturbed = replace(history, sensors=sensors).head(row + 1)
    rul = predict_rows(pickle.loads(pickle.dumps(method)), perturbed, [row]).rul
    assert rul[0] == pytest.approx(predict_rows(method, history).rul[row])


def test_censored_fleet_gives_true_mean_and_risk():
    method = fit_method(QuantileLSTMSoft(), make_censored_data())
    prediction = predict_rows(method, History(np.arange(10.0), np.ones(10)))
    assert prediction.rul.mean() == pytest.approx(7.46, abs=0.25)
    assert prediction.survival.risk(8).mean() == pytest.approx(1 - 0.98**8, abs=0.04)


def test_training_is_shared_only_with_same_parameters_and_seed():
    data, params = make_training_data(lives=(30, 40, 50)), {"epochs": 1}
    weights = fit_method(QuantileLSTM(**params), data).weights
    assert QuantileLSTMSoft.family == QuantileLSTM.family is not None
    assert fit_method(QuantileLSTMSoft(**params), data).weights is weights
    assert torch.equal(
        fit_method(QuantileLSTMSoft(**params), replace(data, built={})).weights, weights
    )
    assert fit_method(QuantileLSTMSoft(**params), data, seed=1).weights is not weights
    changes = {"preset": "filter", "quantiles": (0.3,), "age": False, "covariates": False}
    for name, value in (changes | {"epochs": 2}).items():
        assert fit_method(QuantileLSTMSoft(**params | {name: value}), data).weights is not weights

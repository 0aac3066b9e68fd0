"""Tests of `chronos`, on a tiny random model in a directory. Nothing is downloaded."""

import importlib.util
import pickle
from dataclasses import replace

import numpy as np
import pytest
import torch
from helpers.network_fleets import (
    TEST_UNIT,
    fit_method,
    make_censored_data,
    make_training_data,
    predict_rul,
)
from sklearn.kernel_ridge import KernelRidge
from sklearn.metrics.pairwise import rbf_kernel
lazy from transformers import T5Config

from rulbench import ConfigurationError, DataError, History
from rulbench.methods.chronos import Chronos
from rulbench.methods.parts.networks.kernel_head import PENALTIES, KernelHead


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    bolt = pytest.importorskip("chronos.chronos_bolt")
    config = T5Config(d_model=16, d_ff=16, d_kv=4, num_heads=2, num_layers=1)
    config.chronos_pipeline_class = "ChronosBoltPipeline"
    config.chronos_config = {
        "context_length": 64,
        "prediction_length": 4,
        "input_patch_size": 8,
        "input_patch_stride": 8,
        "quantiles": [0.5],
        "use_reg_token": True,
    }
    torch.manual_seed(0)
    directory = tmp_path_factory.mktemp("bolt")
    bolt.ChronosBoltModelForForecasting(config).save_pretrained(directory)
    return str(directory)


def test_chronos_learns_without_lookahead(model):
    assert Chronos(model).unavailable() is None
    method = pickle.loads(pickle.dumps(fit_method(Chronos(model))))
    assert np.abs(predict_rul(method) - TEST_UNIT.rul)[110:].mean() < 10
    constant_history = replace(TEST_UNIT.history, sensors=np.full((195, 3), 0.3))
    for history in TEST_UNIT.history, constant_history:
        rul = predict_rul(method, history)
        for row_count in 1, 3, 31, 120:
            truncated_rul = predict_rul(method, history.head(row_count), [row_count - 1])
            np.testing.assert_allclose(truncated_rul, rul[row_count - 1], atol=2e-3)


def test_rul_counts_down_between_contexts_aligned_to_history_start(model):
    rul = predict_rul(fit_method(Chronos(model, stride=10)), rows=np.arange(127, 153))
    is_countdown = np.isclose(np.diff(rul), -1)
    assert (128 + np.flatnonzero(~is_countdown)).tolist() == [130, 140, 150]


def test_chronos_requires_validation_units():
    with pytest.raises(DataError, match=r"data\.validation, which is empty"):
        fit_method(Chronos(), replace(make_training_data(), validation=()))


def test_chronos_learns_from_censored_units(model):
    method = fit_method(Chronos(model), make_censored_data(unit_count=200))
    rul = predict_rul(method, History(np.arange(10.0), np.ones(10)))
    assert rul.mean() == pytest.approx(7.46, 0.03)


def test_unavailable_reports_missing_package(monkeypatch):
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None)
    assert 'pip install ".[chronos]"' in Chronos().unavailable()
    with pytest.raises(ConfigurationError, match="pip install"):
        fit_method(Chronos())


def test_unavailable_reports_missing_or_wrong_weights(model, tmp_path):
    assert "RULBENCH_OFFLINE" in Chronos("rulbench/no-such-model").unavailable()
    assert ".safetensors" in Chronos(str(tmp_path)).unavailable()
    (tmp_path / "model.safetensors").touch()
    for config in '{"chronos_pipeline_class": "Chronos2Pipeline"}', "cut sh":
        (tmp_path / "config.json").write_text(config)
        assert "must be a Chronos-Bolt model" in Chronos(str(tmp_path)).unavailable()


def test_head_matches_sklearn_kernel_ridge_at_best_penalty():
    rng = np.random.default_rng(0)
    features, embeddings = rng.normal(size=(80, 2)), rng.normal(size=(80, 5))
    targets, weights = np.sin(features[:, 0]) + rng.normal(0, 0.5, 80), rng.uniform(0.2, 3, 80)
    arrays = features, embeddings, targets, weights
    head = KernelHead([array[:50] for array in arrays], [array[50:] for array in arrays])
    x = (features - features[:50].mean(0)) / features[:50].std(0)
    z = (embeddings - head.center) / head.scale
    gram = (rbf_kernel(x, gamma=1 / 8) + x @ x.T / 2 + 0.1 * z @ z.T / 5)[:, :50]
    models = [KernelRidge(penalty, kernel="precomputed") for penalty in PENALTIES]
    predictions = [m.fit(gram[:50], targets[:50], weights[:50]).predict(gram[50:]) for m in models]
    expected = min(predictions, key=lambda values: weights[50:] @ (values - targets[50:]) ** 2)
    np.testing.assert_allclose(head.predict(features[50:], embeddings[50:]), expected, atol=1e-9)

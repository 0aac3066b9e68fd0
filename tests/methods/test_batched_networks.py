"""Tests of the batched trainer and its methods: the DAG networks and the dissertation's LSTMs."""

import pickle
from dataclasses import replace

import numpy as np
import pytest
import torch
from helpers import reference_networks as reference
from helpers.network_fleets import FACTS, TEST_UNIT, fit_method, make_training_data, predict_rul

from rulbench import ConfigurationError
from rulbench.core import EvaluationConfig
from rulbench.datasets import cmapss
from rulbench.datasets import filter as filter_dataset
from rulbench.methods.dag import Dag
from rulbench.methods.dag_atw import DagAtw, DagAtw11, DagAtw14
from rulbench.methods.dag_subnet import DagSubnet
from rulbench.methods.parts.networks.batched_trainer import (
    TrainingConfig,
    iterate_epochs,
    train_networks,
)
from rulbench.methods.parts.networks.dag_model import SliceFeatures
from rulbench.methods.parts.networks.dag_network import DagNetworks
from rulbench.methods.parts.networks.segment_lstm import SegmentLSTMs
from rulbench.methods.parts.networks.window_dataset import Split, WindowBuffer
from rulbench.methods.quantile_lstm import QuantileLSTM
from rulbench.methods.seq2seq_lstm import Seq2SeqLSTM

HISTORY = TEST_UNIT.history


def assert_same_outputs_and_gradients(modules, expected, networks, *arguments):
    """Compare `networks.forward(weights, *arguments)` with the `expected` outputs of `modules`."""
    weights = reference.stack_weights(modules).requires_grad_()
    outputs = networks.forward(weights, *arguments)
    torch.testing.assert_close(outputs, expected, rtol=0, atol=1e-12)
    (torch.randn_like(outputs) * (outputs + expected)).sum().backward()
    gradients = [torch.cat([p.grad.flatten() for p in module.parameters()]) for module in modules]
    torch.testing.assert_close(weights.grad, torch.stack(gradients), rtol=0, atol=1e-11)


@pytest.mark.parametrize("network_count", [1, 4])
def test_wide_lstm_matches_separate_modules(network_count):
    torch.manual_seed(0)
    values, ends = torch.randn(20, 3).double(), torch.tensor([5, 11, 19])
    modules = [reference.ReferenceLSTM(3, 5).double() for _ in range(network_count)]
    segments = torch.stack([values[end - 5 : end + 1] for end in ends], dim=1)
    expected = torch.stack([module(segments) for module in modules], dim=2)
    buffer = WindowBuffer([values.numpy()])
    assert_same_outputs_and_gradients(modules, expected, SegmentLSTMs(3, 5, 6), buffer, ends)


@pytest.mark.parametrize("channels", [1, 2, 5, 14])
@pytest.mark.parametrize("slice_counts", [(1,), (4,), (3, 3, 3), (6, 4, 4, 1)])
def test_batched_dags_match_separate_modules(channels, slice_counts):
    torch.manual_seed(0)
    values = torch.randn(40, 3, channels).double()
    ends = torch.randint(20, 40, (len(slice_counts), 7))
    modules = [reference.ReferenceDag(channels).double() for _ in slice_counts]
    outputs = [
        module(torch.stack([values[module_ends - 3 * lag] for lag in reversed(range(count))]))
        for module, count, module_ends in zip(modules, slice_counts, ends, strict=True)
    ]
    networks = DagNetworks(channels, slice_counts)
    gather_slices = WindowBuffer([values.flatten(1).numpy()]).gather_rows
    assert_same_outputs_and_gradients(modules, torch.stack(outputs), networks, gather_slices, ends)


@pytest.mark.parametrize(
    "config",
    [
        TrainingConfig(20, 8, 0.02, 0.5, "adam", keep_best_epoch=False, epochs=3),
        TrainingConfig(20, 8, 0.005, 0, "rmsprop", keep_best_epoch=False, cosine_annealing=False),
    ],
)
def test_batched_training_matches_separate_torch_optim_training(config):
    """The first network's gradients are clipped, and the second's are far below the limit."""
    torch.manual_seed(0)
    buffer = WindowBuffer([torch.randn(50, 2).numpy()], torch.float32)
    networks, splits = SegmentLSTMs(2, 3, 4), [Split(np.arange(50), np.arange(50))]
    scales = torch.tensor([99, 0.1])
    modules = [reference.ReferenceLSTM(2, 3) for _ in scales]

    def compute_loss(weights, ends):
        errors = networks.forward(weights, buffer, ends[0])[-1] - buffer.values[ends[0], :1]
        return scales * errors.square().mean(dim=0)

    initial = reference.stack_weights(modules)
    weights = train_networks(initial, compute_loss, splits, config, np.random.default_rng(0))
    batches = torch.cat(list(iterate_epochs(splits, config, np.random.default_rng(0))))[:, 0]
    for module, scale in zip(modules, scales, strict=True):

        def compute_reference_loss(module, ends, scale=scale):
            errors = module(buffer.gather_rows(ends, networks.lags))[-1] - buffer.values[ends, 0]
            return scale * errors.square().mean()

        reference.train_with_torch_optim(module, compute_reference_loss, batches, config)
    torch.testing.assert_close(weights.float(), reference.stack_weights(modules), rtol=0, atol=1e-5)


@pytest.mark.parametrize(("keep_best", "expected"), [(True, [2, 7, 10]), (False, [10, 10, 10])])
def test_best_epoch_is_selected_per_network(keep_best, expected):
    """Training raises each weight by 1 per epoch. The validation optima are 2, 7 and undefined."""
    targets = torch.tensor([-50.0, 50, 2, 7])
    weights = train_networks(
        torch.zeros(3, 1),
        lambda weights, indices: (weights - targets[indices]).abs().mean(dim=1),
        [Split(np.array([1]), np.array(validation, dtype=int)) for validation in ([2], [3], [])],
        TrainingConfig(100, 4, 0.1, keep_best_epoch=keep_best, cosine_annealing=False),
        np.random.default_rng(0),
    )
    assert weights[:, 0].tolist() == pytest.approx(expected, abs=1e-3)


def test_slice_holds_three_trailing_means_of_age_correlated_sensors():
    data = make_training_data()
    unstrided, strided = (SliceFeatures(data, "min-max", stride) for stride in (1, 2))
    assert strided.inputs.sensor_indices.tolist() == [0]
    cycles = unstrided.transform(HISTORY)[15:21, -1]
    assert strided.transform(HISTORY)[20] == pytest.approx(cycles.reshape(3, 2).mean(axis=1))
    values = np.concatenate([unstrided.transform(unit.history) for unit in data.train])
    assert (values.min(), values.max()) == pytest.approx((-1, 1))


@pytest.mark.parametrize(
    "method",
    [QuantileLSTM(), Seq2SeqLSTM(), Dag(steps=100), DagAtw(steps=60), DagSubnet(steps=100)],
    ids=lambda method: method.name,
)
def test_method_learns_without_lookahead(method):
    method = pickle.loads(pickle.dumps(fit_method(method)))
    rul = predict_rul(method)
    assert np.abs(rul - TEST_UNIT.rul)[110:].mean() < 10
    for row_count in 1, 3, 31, 120:
        truncated_rul = predict_rul(method, HISTORY.head(row_count), [row_count - 1])
        np.testing.assert_allclose(truncated_rul, rul[row_count - 1], atol=1e-8)


@pytest.mark.parametrize("lives", [(2, 3), (5, 40), (40, 5), (3000, 2500)])
@pytest.mark.parametrize(
    "method",
    [
        QuantileLSTM("mosfet", epochs=1),
        Seq2SeqLSTM(epochs=1),
        DagAtw(steps=2),
        DagSubnet(steps=2, optimiser="adam", scaling="min-max"),
    ],
    ids=lambda method: method.name,
)
def test_fit_is_repeatable_on_two_units_of_any_length(method, lives):
    data = make_training_data(lives, replace(FACTS, cap=None, window=None))
    history = data.train[0].history
    first, second = (fit_method(method.with_params(), replace(data, built={})) for _ in range(2))
    prediction = first.predict(history, np.arange(len(history)))
    assert (getattr(prediction, "rul", prediction) >= 0).all()
    np.testing.assert_array_equal(predict_rul(first, history), predict_rul(second, history))


def fit_with_stub_scores(method, scores):
    """Fit an ensemble, and replace its probabilities at ages 10, 20, 30, ... with `scores`."""
    method = fit_method(method.with_params(epochs=1))
    rows = 10 * np.arange(len(scores)) + 9
    method.predict_probabilities = lambda history: (rows, np.array(scores, dtype=float))
    return method


def test_classifiers_fire_in_order_and_rul_counts_down():
    scores = [[0.1, 0.9, 0.9, 0], [0.3, 0.1, 0.9, 0], *[[0, 0, 0, 0]] * 3, [0, 0.3, 0.3, 0.1]]
    method = fit_with_stub_scores(QuantileLSTM("filter", quantiles=(0.25, 0.5, 0.1, 0.4)), scores)
    assert method.find_firing_rows(HISTORY).tolist() == [19, 59, 59, -1]
    rul = predict_rul(method, rows=[18, 19, 24, 45, 59, 64])
    np.testing.assert_allclose(rul, [np.nan, 20, 15, 0, 20, 15])


@pytest.mark.parametrize(("preset", "expected_row"), [(None, 39), ("filter", 19)])
def test_firing_threshold_is_0_5_by_default_and_0_2_in_filter_preset(preset, expected_row):
    method = fit_with_stub_scores(QuantileLSTM(preset, (0.5,)), [[0.19], [0.21], [0.49], [0.51]])
    assert method.find_firing_rows(HISTORY).tolist() == [expected_row]


def test_mosfet_preset_smooths_scores_and_never_increases_rul():
    scores = np.transpose([[1, 1, 0, 0, 0] + [1] * 10, [0] * 12 + [1] * 3])
    method = fit_with_stub_scores(QuantileLSTM("mosfet", quantiles=(0.5, 0.2)), scores)
    assert method.find_firing_rows(HISTORY).tolist() == [79, 149]
    assert predict_rul(method, rows=[79, 149]).tolist() == [80, 10]


@pytest.mark.parametrize("age", [True, False])
@pytest.mark.parametrize("covariates", [True, False])
def test_quantile_lstm_reads_age_and_covariates_only_if_enabled(age, covariates):
    method = fit_method(QuantileLSTM(age=age, covariates=covariates, epochs=1))
    perturbed = replace(HISTORY, time=HISTORY.time + 50), replace(HISTORY, covariates=np.ones(1))
    has_effect = [
        (method.predict_probabilities(h)[1] != method.predict_probabilities(HISTORY)[1]).any()
        for h in perturbed
    ]
    assert has_effect == [age, covariates]


@pytest.mark.parametrize(
    ("method", "has_covariates", "has_effect"),
    [
        (Dag(2), True, [True, True]),
        (Dag(2), False, [False]),
        (Dag(2, age=True), False, [True]),
        (Dag(2, age=False), True, [False, True]),
        (DagSubnet(2, covariates=False), True, [False, False]),
    ],
)
def test_dag_reads_age_by_default_only_with_covariates(method, has_covariates, has_effect):
    data, history = make_training_data(), HISTORY
    perturbed = [replace(history, time=history.time + 50), replace(history, covariates=np.ones(1))]
    if not has_covariates:
        history, perturbed = replace(history, covariates=()), [replace(perturbed[0], covariates=())]
        units = [replace(unit, history=replace(unit.history, covariates=())) for unit in data.units]
        data = replace(data, facts=replace(FACTS, covariates=())).subset(units[:7], units[7:])
    method = fit_method(method, data)
    original_rul = predict_rul(method, history, [100])
    assert [predict_rul(method, other, [100]) != original_rul for other in perturbed] == has_effect


def test_dag_keeps_uncorrelated_sensors_on_censored_tasks():
    data = replace(make_training_data(), goal=EvaluationConfig("rmse", "within", 8.0))
    assert SliceFeatures(data, "z-score", stride=1).inputs.sensor_indices.tolist() == [0, 1]


def test_dag_abstains_until_window_is_full():
    rul = predict_rul(fit_method(Dag(steps=2)))
    assert np.flatnonzero(np.isnan(rul)).tolist() == list(range(29))


@pytest.mark.parametrize(
    ("method_class", "window_by_cycle"),
    [
        (DagAtw, {3: 3, 5: 3, 6: 6, 11: 9, 12: 12, 44: 42, 45: 45, 150: 45}),
        (DagAtw11, {3: 3, 11: 3, 12: 12, 150: 45}),
        (DagAtw14, {3: 3, 14: 3, 15: 15, 150: 45}),
    ],
)
def test_atw_uses_longest_allowed_window(method_class, window_by_cycle):
    method = fit_method(method_class(steps=1))
    assert np.isnan(predict_rul(method, rows=[0, 1])).all()
    for cycle, window in window_by_cycle.items():
        history = HISTORY.head(cycle)
        for lookback, has_effect in (window, True), (window + 1, False):
            sensors = history.sensors.copy()
            sensors[: max(0, cycle - lookback + 1)] += 1e4
            perturbed_rul = predict_rul(method, replace(history, sensors=sensors))[-1]
            assert (abs(perturbed_rul - predict_rul(method, history)[-1]) > 1e-8) == has_effect


def test_variants_share_models_only_with_same_parameters_and_seed():
    data = make_training_data()
    variants = [fit_method(cls(steps=2), data) for cls in (DagAtw, DagAtw11, DagAtw14)]
    assert len({id(variant.model) for variant in variants}) == 1
    dag, subnet = fit_method(Dag(2), data), fit_method(DagSubnet(2), data)
    assert dag.model is subnet.model
    assert fit_method(DagSubnet(2, margin=5), data).subnetworks is subnet.subnetworks
    assert fit_method(DagSubnet(2, age=False), data).subnetworks is not subnet.subnetworks
    assert fit_method(DagSubnet(2, bounds=(50, 110)), data).subnetworks is not subnet.subnetworks
    assert not torch.equal(fit_method(Dag(2), data, seed=1).model.weights, dag.model.weights)


def test_primary_prediction_is_kept_only_within_margin():
    method, rows = fit_method(DagSubnet(steps=60, margin=5)), np.arange(29, 190)
    primary = Dag.predict(method, HISTORY, rows).rul
    is_near_bound = (np.abs(primary - 30) < 5) | (np.abs(primary - 100) < 5)
    is_unclipped = (primary > 0) & (primary < 125)
    assert is_near_bound.any()
    assert ((predict_rul(method, rows=rows) == primary) == is_near_bound)[is_unclipped].all()


def test_empty_stage_keeps_primary_weights():
    method = fit_method(DagSubnet(steps=4, bounds=(-2, 200)))
    is_unchanged = (method.subnetworks.weights == method.model.weights).all(dim=1)
    assert is_unchanged.tolist() == [True, False, True]


def test_default_bounds_scale_with_cap_or_median_life():
    for cap, expected in (125, (30, 100)), (50, (12, 40)), (None, (48, 160)):
        data = make_training_data(facts=replace(FACTS, cap=cap))
        assert fit_method(DagSubnet(steps=1), data).stage_bounds == pytest.approx(expected)


@pytest.mark.parametrize(
    ("method", "message"),
    [
        (QuantileLSTM(preset="pump"), "preset"),
        (QuantileLSTM(quantiles=(0.5, 1)), "quantiles"),
        (QuantileLSTM(quantiles=()), "quantiles"),
        (Seq2SeqLSTM(segment=0), "segment"),
        (Seq2SeqLSTM(epochs=0), "epochs"),
        (Dag(optimiser="sgd"), "optimiser"),
        (Dag(scaling="robust"), "scaling"),
        (DagSubnet(bounds=(100, 30)), "bounds"),
    ],
)
def test_invalid_parameter_is_named_in_error(method, message):
    with pytest.raises(ConfigurationError, match=message):
        fit_method(method)


def load_first_fold(dataset_module, task_name):
    fleet = next(task for task in dataset_module.TASKS if task.name == task_name).load()
    return fleet, fleet.get_training_data(fleet.folds[0])


@pytest.mark.real_data
def test_dag_on_fd001_matches_paper_sensors_windows_and_parameter_count():
    data = load_first_fold(cmapss, "cmapss-fd001")[1]
    model = fit_method(Dag(steps=1), data).model
    sensor_numbers = model.features.inputs.sensor_indices + 1
    assert sensor_numbers.tolist() == [2, 3, 4, 7, 8, 9, 11, 12, 13, 14, 15, 17, 20, 21]
    assert model.weights.shape == (1, 6812)
    windows = fit_method(DagAtw(steps=1), data).model.first_rows + 1
    assert windows.tolist() == list(range(45, 0, -3))


@pytest.mark.real_data
def test_filter_preset_reaches_accuracy_of_dissertation_table_17():
    fleet, data = load_first_fold(filter_dataset, "filter-dissertation")
    method = fit_method(QuantileLSTM("filter"), data)
    firing_rows = np.array([method.find_firing_rows(unit.history) for unit in fleet.units])
    assert firing_rows.shape == (32, 5)
    assert (firing_rows >= 0).all()
    errors = [
        unit.history.time[rows] / (1 - method.levels) - unit.life
        for unit, rows in zip(fleet.units, firing_rows, strict=True)
    ]
    assert np.abs(errors).mean() <= 6.5

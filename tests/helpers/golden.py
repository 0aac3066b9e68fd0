"""Golden predictions: each built-in method's output on four small simulated tasks."""

import hashlib
import json
from dataclasses import replace
from functools import cache
from pathlib import Path
from unittest.mock import patch

import numpy as np

from rulbench import Facts, Fleet, History, Unit, hold_out
from rulbench.datasets.simulated import simulate_crack_fleet, simulate_engine_fleet
from rulbench.evaluation import protocol
from rulbench.evaluation.versions import FIT_VERSION
from rulbench.execution.plugins import Plugin
from rulbench.methods.parts.networks import batched_trainer, module_trainer

GOLDEN_DIRECTORY = Path(__file__).parents[1] / "golden"
SAMPLE_COUNT = 8
"""Predictions stored per task and output, beside the mean of all of them."""
STEPS_PER_EPOCH = 5
"""Rounding differences between CPUs and torch releases grow with the number of training steps."""
TOLERANCE, FLOAT32_TOLERANCE = 2e-5, 5e-4
"""Relative to the largest value of an output. The second applies to methods that use torch."""
TREE_LIBRARIES = ("catboost", "lightgbm", "sklearn.ensemble", "sklearn.tree", "xgboost")
CROSS_PLATFORM_TOLERANCE = 0.25
"""In a tree, the last bit of a weight can decide between tied splits, and another BLAS kernel moves
predictions by up to 11%. A network with its own training loop, which is not shortened here, drifts
too. For both, the other tolerances apply only where the platform hash agrees."""


def compute_platform_hash():
    """Hash the last bits of some floating-point results, which depend on the CPU and the BLAS."""
    matrix = np.random.default_rng(0).random((64, 64))
    results = np.linalg.solve(matrix @ matrix.T, np.log(matrix) @ np.exp(matrix[0]))
    return hashlib.sha256(results.tobytes()).hexdigest()[:8]


def with_single_fold(fleet, test_count):
    fold = hold_out(fleet.units[test_count:], fleet.units[:test_count])
    return replace(fleet, folds=(fold,))


def simulate_replicates():
    """Five groups of two replicates: too few units for calibration or model selection."""
    fleet = simulate_crack_fleet(12, seed=2, life=30)
    units = (replace(unit, group=str(index // 2)) for index, unit in enumerate(fleet.units))
    return Fleet(replace(fleet.facts, indicator=None, threshold=None), tuple(units), ())


def simulate_large_fleet():
    """5,600 left-truncated units, mostly right-censored: enough to trigger every subsampling."""
    rng, units = np.random.default_rng(3), []
    for index in range(5600):
        life, entry_age = 2 + round(60 * rng.weibull(2)), int(rng.integers(1, 20))
        age = np.arange(entry_age, min(life, entry_age + 7) + 1.0)
        if life > entry_age:
            sensors = rng.normal(np.outer((age / life) ** 3, [1, -2]), 0.1)
            history = History(age, sensors, covariates=[index % 2])
            units.append(Unit(str(index), history, float(life) if age[-1] == life else None))
    return Fleet(Facts("months", 1.0, ("a", "b"), covariates=("model",)), tuple(units), ())


@cache
def build_golden_tasks():
    """Return each task's fleet, metric, and whether the harness calibrates intervals on it."""
    return {
        "complete": (with_single_fold(simulate_crack_fleet(20, life=40), 3), "rmse", True),
        "regimes": (with_single_fold(simulate_engine_fleet(26, life=45), 4), "rmse", False),
        "replicates": (with_single_fold(simulate_replicates(), 2), "mae", False),
        "large": (with_single_fold(simulate_large_fleet(), 30), "rmse", False),
    }


def compute_golden_record(method):
    """Return a method's golden record, and the tolerances on the same and on another platform."""
    iterate_epochs, epoch_calls = batched_trainer.iterate_epochs, []

    def iterate_short_epochs(*arguments):
        epoch_calls.append(arguments)
        return (epoch[:STEPS_PER_EPOCH] for epoch in iterate_epochs(*arguments))

    outputs = {}
    with (
        patch.object(batched_trainer, "iterate_epochs", iterate_short_epochs),
        patch.object(module_trainer, "iterate_epochs", iterate_short_epochs),
    ):
        for name, (fleet, metric, calibrate) in build_golden_tasks().items():
            if not method.declines(fleet.facts):
                outputs |= summarize_predictions(
                    name, predict_task(method, fleet, metric, calibrate)
                )
    record = {"version": method.version, "fit_version": FIT_VERSION, "outputs": outputs}
    plugin = Plugin.from_value(method)
    tolerance = FLOAT32_TOLERANCE if plugin.uses_torch else TOLERANCE
    has_trees = any(name.startswith(TREE_LIBRARIES) for name in plugin.dependencies.libraries)
    has_own_training = plugin.uses_torch and method.stochastic and not epoch_calls
    can_drift = has_trees or has_own_training
    return record, tolerance, CROSS_PLATFORM_TOLERANCE if can_drift else tolerance


def predict_task(method, fleet, metric, calibrate):
    (fold,) = fleet.folds
    data = fleet.get_training_data(fold, goal=fleet.get_evaluation_config(metric))
    options = protocol.ProtocolOptions(audit=False, calibrate=calibrate, debug=True)
    histories = protocol.get_test_histories(fleet, fold)
    (result,) = protocol.evaluate_methods([method], data, histories, 0, (), options)
    return result.predictions


def summarize_predictions(task, predictions):
    """For each output: the fraction of finite values, their mean, and evenly spaced samples."""
    summaries = {}
    for output in ("point", "low", "high", "risk"):
        values = getattr(predictions, output)
        finite = values[np.isfinite(values)]
        if len(finite):
            samples = finite[np.linspace(0, len(finite) - 1, SAMPLE_COUNT).astype(int)]
            summary = [len(finite) / len(values), finite.mean(), *samples]
            summaries[f"{task}/{output}"] = [float(f"{value:.7g}") for value in summary]
    return summaries


def find_difference(expected, actual, tolerance):
    """Describe the first output that differs between two golden records, or return None."""
    for name in dict.fromkeys([*expected["outputs"], *actual["outputs"]]):
        old, new = expected["outputs"].get(name), actual["outputs"].get(name)
        same_coverage = old and new and old[0] == new[0]
        if not same_coverage or not np.allclose(
            new[1:], old[1:], rtol=0, atol=tolerance * np.abs(old[1:]).max()
        ):
            return f"{name} was {old}, and is now {new}"
    return None


def check_golden_file(method, directory=GOLDEN_DIRECTORY, update=False):
    """Compare a method with its golden file. `update` writes the file, unless that would hide a
    change of predictions under an unchanged version."""
    path, command = directory / f"{method.name}.json", f"tox -e golden -- -k {method.name}"
    actual, tolerance, cross_platform_tolerance = compute_golden_record(method)
    expected = json.loads(path.read_bytes()) if path.exists() else {}
    platform = compute_platform_hash()
    if expected.get("platform") != platform:
        tolerance = cross_platform_tolerance
    if all(expected.get(key) == actual[key] for key in ("version", "fit_version")):
        difference = find_difference(expected, actual, tolerance)
        assert difference is None, (
            f"The predictions of {method.name} have changed: {difference}.\n"
            f"If you intended this, set `version = {method.version + 1}` on "
            f"{type(method).__name__} (or raise FIT_VERSION, if you changed the protocol), then "
            f"run `{command}` and `tox -e bench -- --method {method.name}`. "
            "Otherwise revert the change."
        )
        return
    assert update, f"{path.name} is missing or has another version: run `{command}`"
    lines = ",\n".join(f'"{name}": {values}' for name, values in actual["outputs"].items())
    header = f'"version": {method.version}, "fit_version": {FIT_VERSION}, "platform": "{platform}"'
    path.write_text(f'{{{header}, "outputs": {{\n{lines}\n}}}}\n', encoding="utf-8")

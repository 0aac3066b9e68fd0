"""`rulbench regress`: compare each method's accuracy and speed with its committed gates."""

import importlib.util
import json
import math
import os
import pickle
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from rulbench.commands import _timing_benchmarks
from rulbench.commands._common import load_evaluators
from rulbench.core import Method
from rulbench.errors import ConfigurationError, DataError, RulbenchError
from rulbench.evaluation.fold_result import Status
from rulbench.execution import selection
from rulbench.execution.jobs import Job
from rulbench.execution.pipeline import update_results
from rulbench.execution.planner import FULL_SEED_COUNT, Planner, RunOptions
from rulbench.execution.plugins import Plugin, Spec
from rulbench.execution.runner import Runner
from rulbench.execution.workers import build_worker_environment
from rulbench.results.scoring import TaskEvaluator
from rulbench.results.store import Store, to_file_name
from rulbench.task import Fold, Task

MAX_TRAIN_UNITS, MAX_VALIDATION_UNITS, MAX_TEST_UNITS = 16, 4, 20
"""The size of the subset of a task's first fold on which the gates run."""
ACCURACY_METRICS = ("rmse", "mae")
MAX_STANDARD_DEVIATIONS, RELATIVE_MARGIN = 4.0, 0.02
"""An error may exceed its mean over seeds by this many standard deviations, plus the margin."""
MAX_SLOWDOWN, TIMING_ATTEMPTS = 2.0, 3
"""A timing fails if it exceeds this multiple of the baseline in every attempt."""
type Gate = tuple[str, str, str]
"""A method, a task and a metric."""
type Limits = dict[Gate, tuple[float, float]]
"""The expected value and the limit of each gate."""


def regress(
    methods: Iterable[Spec | Method] = (),
    tasks: Iterable[Spec | Task] = (),
    *,
    baseline: str | Path = "tests/gates",
    update: bool = False,
    jobs: int | None = None,
) -> pd.DataFrame:
    """Compare the accuracy and speed of methods with stored values, on small subsets of tasks.

    Parameters
    ----------
    methods : iterable of str, Path or Method
        By default, every method on the leaderboards.
    tasks : iterable of str, Path or Task
        By default, the quick suite's tasks whose data is present.
    baseline : str or Path
        The expected values and limits: a directory with a file per method, or one ``.json`` file
        for all methods.
    update : bool
        Measure on 5 seeds, and replace those entries of `baseline`.
    jobs : int, optional
        The number of fits that run at once. By default, one per core.

    Returns
    -------
    DataFrame
        One row per method, task and metric, with the ``old`` and ``new`` value and the ``limit``.
        ``result`` is ``ok``, ``FAILED``, or ``new`` if `baseline` has no entry. Timings are
        multiples of a reference workload's time.
    """
    path = Path(baseline)
    if not (update or path.exists()):
        raise ConfigurationError(f"the baseline {path} does not exist: write it with --update")
    if importlib.util.find_spec("pytest_benchmark") is None:
        raise ConfigurationError("the gates need pytest-benchmark: install the [regress] extra")
    # The gates guard a method's code, so they ignore its per-task parameters.
    plugins = [replace(p, task_parameters={}) for p in selection.select_methods(methods, True)]
    files = {plugin.name: _get_gates_path(path, plugin.name) for plugin in plugins}
    limits = {gate: pair for file in {*files.values()} for gate, pair in _read_limits(file).items()}
    with tempfile.TemporaryDirectory() as directory:
        store = Store(directory)
        evaluators = load_evaluators(store, tasks)
        evaluators = evaluators or selection.load_available_evaluators(
            selection.select_suite_tasks(), store.directory
        )
        subsets = [_create_subset(evaluator) for evaluator in evaluators]
        options = RunOptions(FULL_SEED_COUNT if update else 1, calibrate=False)
        with Runner(jobs) as runner:
            update_results(Planner(store, plugins, options), runner, subsets)
        errors = dict(_load_errors(store, subsets))
        timed = next((subset for subset in subsets if subset.task.simulated), subsets[0])
        names = {r.method for r in store.load_results(timed.task.name) if r.status == Status.OK}
        times: dict[Gate, float] = {}
        for _ in range(TIMING_ATTEMPTS):
            selected = [plugin for plugin in plugins if plugin.name in names]
            for gate, ratio in _measure_time_ratios(timed, selected, store.directory):
                times[gate] = min(ratio, times.get(gate, math.inf))
            if not update:  # Only the methods that seem slow are timed again.
                names = {gate[0] for gate in times.keys() & limits if times[gate] > limits[gate][1]}
    measured = {gate: float(np.mean(values)) for gate, values in errors.items()} | times
    if update and np.isfinite(list(measured.values())).all():
        for gate, value in measured.items():
            limit = value * MAX_SLOWDOWN if gate in times else _compute_error_limit(errors[gate])
            limits[gate] = float(f"{value:.5g}"), float(f"{limit:.5g}")
        for method in {gate[0] for gate in measured}:
            _update_limits(files[method], {g: limits[g] for g in measured if g[0] == method})
    rows = []
    for gate, value in sorted(measured.items()):
        old, limit = limits.get(gate, (math.nan, math.inf))
        result = "ok" if gate in limits else "new"
        rows.append((*gate, old, value, limit, result if value <= limit else "FAILED"))
    return pd.DataFrame(rows, columns=["method", "task", "metric", "old", "new", "limit", "result"])


def _get_gates_path(baseline: Path, method: str) -> Path:
    is_single_file = baseline.suffix == ".json" or baseline.is_file()
    return baseline if is_single_file else baseline / f"{to_file_name(method)}.json"


def _read_limits(path: Path) -> Limits:
    try:
        rows = json.loads(path.read_bytes()) if path.exists() else []
        return {(method, task, metric): (old, limit) for method, task, metric, old, limit in rows}
    except (ValueError, TypeError) as error:
        raise DataError(f"{path} is damaged ({error}): restore or delete it") from error


def _update_limits(path: Path, changes: Limits) -> None:
    limits = _read_limits(path) | changes
    lines = (json.dumps([*gate, *limits[gate]]) for gate in sorted(limits))
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("[\n" + ",\n".join(lines) + "\n]\n", encoding="utf-8")


def _create_subset(evaluator: TaskEvaluator) -> TaskEvaluator:
    fleet = evaluator.fleet
    train, validation, test = vars(fleet.folds[0]).values()
    fold = Fold(train[:MAX_TRAIN_UNITS], validation[:MAX_VALIDATION_UNITS], test[:MAX_TEST_UNITS])
    units = fleet.get_units(fold.train + fold.validation + fold.test)
    return TaskEvaluator(evaluator.task, replace(fleet, units=units, folds=(fold,), alter=None))


def _compute_error_limit(errors: Sequence[float]) -> float:
    deviation = np.std(errors, ddof=1) if len(errors) > 1 else 0
    return float(np.mean(errors) * (1 + RELATIVE_MARGIN) + MAX_STANDARD_DEVIATIONS * deviation)


def _load_errors(
    store: Store, subsets: Sequence[TaskEvaluator]
) -> Iterator[tuple[Gate, list[float]]]:
    """Yield each seed's error in view `life`, or NaN for a method that failed."""
    for task in (subset.task.name for subset in subsets):
        for result in store.load_results(task):
            for metric in ACCURACY_METRICS if result.status != Status.DECLINED else ():
                values = result.totals.get("life", {}).get(metric, [None])
                yield (result.method, task, metric), np.array(values, dtype=float).tolist()


def _measure_time_ratios(
    evaluator: TaskEvaluator, plugins: Sequence[Plugin[Method]], directory: Path
) -> Iterator[tuple[Gate, float]]:
    """Time each method under pytest-benchmark, alone in a single-threaded process."""
    if not plugins:
        return
    workloads, report = directory / "workloads.pickle", directory / "timings.json"
    data = evaluator.fleet.get_training_data(evaluator.fleet.folds[0])
    history = evaluator.points.units[0].history
    jobs = [Job(partial(_timing_benchmarks.Workload, p.value, data, history), [p]) for p in plugins]
    workloads.write_bytes(pickle.dumps([job.to_bytes() for job in jobs]))
    command = [
        sys.executable,
        "-P",
        "-m",
        "pytest",
        "-q",
        "-c",
        os.devnull,
        f"--rootdir={directory}",
    ]
    command += ["--noconftest", "--import-mode=importlib", f"--benchmark-json={report}"]
    command += ["--benchmark-min-rounds=2", "--benchmark-max-time=0.1", "--benchmark-min-time=1e-4"]
    environment = build_worker_environment() | {
        _timing_benchmarks.WORKLOADS_VARIABLE: str(workloads)
    }
    environment |= {name: "" for name in os.environ if name.startswith("PYTEST_")}
    command.append(_timing_benchmarks.__file__)
    process = subprocess.run(
        command, env=environment, cwd=directory, capture_output=True, text=True
    )
    if process.returncode:
        raise RulbenchError(f"timing the methods failed:\n{process.stdout[-3000:]}{process.stderr}")
    seconds = {b["name"]: b["stats"]["min"] for b in json.loads(report.read_bytes())["benchmarks"]}
    for index, plugin in enumerate(plugins):
        reference = min(seconds[f"test_time[{index}-{step}]"] for step in ("before", "after"))
        for step, metric in (("fit", "fit_ratio"), ("predict", "latency_ratio")):
            ratio = seconds[f"test_time[{index}-{step}]"] / reference
            yield (plugin.name, evaluator.task.name, metric), ratio

"""`rulbench verify`: refit a method, and compare it with its stored results."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from rulbench.commands._common import load_evaluators
from rulbench.commands._result_lookup import open_store
from rulbench.core import Method
from rulbench.errors import ConfigurationError, MissingDataError
from rulbench.execution import selection
from rulbench.execution.fits import get_unavailable_reason
from rulbench.execution.plugins import Plugin, Spec
from rulbench.execution.registry import share_registries
from rulbench.execution.runner import DEFAULT_TIMEOUT, Runner, require_device
from rulbench.execution.specs import parse_value, split_spec
from rulbench.execution.verification import Verdict, Verifier
from rulbench.results.records import MethodResult, TaskRecord, get_base_name
from rulbench.results.scoring import TaskEvaluator
from rulbench.results.store import Store
from rulbench.task import Task
from rulbench.userdata.layout import Layout
lazy from rulbench.userdata import Source


@share_registries()
def verify_results(
    method: Spec | Method,
    tasks: Iterable[Spec | Task] = (),
    *,
    data: Source | None = None,
    layout: Layout | None = None,
    seeds: int | None = None,
    jobs: int | None = None,
    out: str | Path = "results",
    timeout: float = DEFAULT_TIMEOUT,
    device: str = "cpu",
) -> pd.DataFrame:
    """Refit a method, and test whether its stored results are reproduced. Nothing is written.

    A repeatable method must match to rounding. A network, or a method that rounding changes, must
    lie within the spread of the refits. A result that is not reproduced does not raise: see the
    ``result`` column.

    Parameters
    ----------
    method : str, Path or Method
        A name, a ``.py`` path or an object. Without parameters, it includes every stored variant.
    tasks : iterable of str, Path or Task
        By default, every task on which the method has a result.
    data : str, Path or DataFrame, optional
        A table of your own, as it was given to `run`.
    layout : Layout, optional
        The roles of the columns of `data`.
    seeds : int, optional
        Refit only this many of the stored seeds, unless they differ. By default, all.
    jobs : int, optional
        The number of fits that run at once. By default, one per core.
    out : str or Path
        The results directory, which may be read-only.
    timeout : float
        Seconds allowed for one fold and seed.
    device : str
        Where the networks train: ``"cpu"`` or ``"cuda"``.

    Returns
    -------
    DataFrame
        One row per stored result. ``result`` is ``ok``, ``FAILED`` or ``skipped``, and ``detail``
        says what was compared or what differs. ``stored`` and ``refit`` are the task's ranking
        ``metric``. ``margin`` is the fraction by which it could be wrong and still pass.

    Raises
    ------
    RulbenchError
        If the method has no stored result on a requested task, or cannot run on this computer.

    Examples
    --------
    >>> results = rulbench.run(["sim-crack"], ["ridge"])
    >>> set(rulbench.verify_results("ridge", ["sim-crack"])["result"])
    {'ok'}
    """
    if seeds is not None and seeds < 1:
        raise ConfigurationError(f"seeds must be at least 1, got {seeds}")
    require_device(device)
    store, runner = open_store(out), Runner(jobs, timeout)
    named = {e.task.name: e for e in load_evaluators(store, tasks, data, layout)}
    records = [task for task in store.load_tasks() if not named or task.name in named]
    results = {task.name: store.load_results(task.name) for task in records}
    plugins, label = _select_methods(method, [r for rs in results.values() for r in rs], store)
    for name, task_results in results.items():
        results[name] = [
            result
            for result in task_results
            if result.method == label or (not label and result.base_name in plugins)
        ]
    missing = [name for name in named if not results.get(name)]
    if missing or not any(results.values()):
        location = f" on {missing[0]}" if missing else ""
        raise ConfigurationError(
            f"{out} has no result of {label or ' or '.join(plugins)}{location}"
        )

    rows = []
    with runner:
        for task in (task for task in records if results[task.name]):
            evaluator = named.get(task.name) or _load_stored_task(task, store)
            for result in results[task.name]:
                if isinstance(evaluator, str):
                    verdict = Verdict("skipped", evaluator)
                else:
                    plugin = _configure_method(plugins[result.base_name], result, task.name)
                    selection.require_fold_count(plugin, evaluator)
                    verifier = Verifier(runner, evaluator, plugin, result, device)
                    verdict = verifier.verify_result(seeds)
                rows.append(_build_row(task, result, verdict))
    return pd.DataFrame(rows)


def _select_methods(
    method: Spec | Method, results: list[MethodResult], store: Store
) -> tuple[dict[str, Plugin[Method]], str]:
    """Return the methods by base name, and the result's name if only one variant is requested."""
    stored = next((result for result in results if result.method == method), None)
    if stored:  # The name of a result, such as `ridge:tuned`, or that of a user's plugin.
        spec = _get_source_spec(stored.base_name, stored.source_path, store)
        plugins = [p for p in selection.select_methods(spec) if p.name == stored.base_name]
        names = [stored.method]
    else:
        plugins = selection.select_methods([method])
        names = [plugin.name for plugin in plugins]
    for plugin in plugins:
        if reason := get_unavailable_reason(plugin):
            raise ConfigurationError(f"{plugin.name} cannot run on this computer: {reason}")
    label = names[0] if ":" in names[0] else ""
    return {get_base_name(plugin.name): plugin for plugin in plugins}, label


def _get_source_spec(name: str, source_path: str, store: Store) -> str:
    """Return the plugin file that a record names, or else the name."""
    return str(store.directory / source_path) if source_path.endswith(".py") else name


def _load_stored_task(task: TaskRecord, store: Store) -> TaskEvaluator | str:
    """Load the task that a record describes, or return why that is not possible."""
    if not (task.installed or task.source_path.endswith(".py")):
        return "give the task with --task or --data, as for run"
    base, separator, variant = task.name.partition(":")
    spec = _get_source_spec(base, task.source_path, store) + separator + variant
    try:
        plugins = {plugin.name: plugin for plugin in selection.select_tasks(spec)}
        if task.name not in plugins:
            return f"{spec} no longer defines this task"
        return selection.load_evaluator(plugins[task.name], store.directory)
    except (ConfigurationError, MissingDataError) as error:
        return str(error).splitlines()[0]


def _configure_method(plugin: Plugin[Method], result: MethodResult, task: str) -> Plugin[Method]:
    """Set the parameters that the result's name implies. Those of `ridge:tuned` are its own."""
    base, parameters = split_spec(result.method)
    if base != result.base_name:
        items = (result.parameters or {}).items()
        values = {k: parse_value(text) for k, text in items if plugin.parameters.get(k) != text}
        plugin = replace(plugin, task_parameters={task: values})
    elif plugin.name != result.method:
        plugin = selection.create_method_variant(plugin, parameters)
    return selection.apply_task_parameters(plugin, task)


def _build_row(task: TaskRecord, result: MethodResult, verdict: Verdict) -> dict[str, object]:
    def compute_value(result: MethodResult | None) -> float:
        values = result.totals.get(task.view, {}).get(task.metric) if result else None
        return float(np.mean(np.array(values or [None], dtype=float)))

    return {
        "method": result.method,
        "task": task.name,
        "result": verdict.result,
        "metric": task.metric,
        "stored": compute_value(result),
        "refit": compute_value(verdict.refit),
        "margin": verdict.margin,
        "detail": verdict.detail,
    }

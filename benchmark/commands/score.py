"""`rulbench score`: rank predictions that another tool made."""

import re
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from rulbench.commands._common import (
    load_single_evaluator,
    report_results,
    require_replaceable_pages,
)
from rulbench.core import Method
from rulbench.errors import ConfigurationError
from rulbench.evaluation.fold_result import FoldResult, IntervalSource
from rulbench.execution.pipeline import update_results
from rulbench.execution.planner import Planner, RunOptions
from rulbench.execution.plugins import NAME_PATTERN, Spec
from rulbench.execution.registry import load_method_registry, share_registries
from rulbench.execution.runner import Runner
from rulbench.execution.selection import select_methods, to_list
from rulbench.log import logger
from rulbench.results.hashing import to_record_path
from rulbench.results.overwrite_protection import iterate_numbered_names, require_same_source
from rulbench.results.records import MethodResult
from rulbench.results.store import Store
from rulbench.task import Task
from rulbench.userdata import Source
from rulbench.userdata.layout import Layout
from rulbench.userdata.predictions import PredictionColumns, read_predictions
from rulbench.userdata.read.files import get_table_name, read_table


@share_registries()
def score(
    predictions: Source,
    task: Spec | Task | None = None,
    methods: Iterable[Spec | Method] = (),
    *,
    data: Source | None = None,
    layout: Layout | None = None,
    name: str | None = None,
    prediction: str | None = None,
    low: str | None = None,
    high: str | None = None,
    prediction_sheet: str | None = None,
    jobs: int | None = None,
    out: str | Path = "results",
) -> pd.DataFrame:
    """Put another tool's predictions on a task's leaderboard, marked as not audited.

    Predictions that omit each unit's first rows are scored in the views that they cover.

    Parameters
    ----------
    predictions : str, Path or DataFrame
        The columns ``unit``, ``time`` and ``rul``, with ``low`` and ``high`` for a 90% interval.
    task : str, Path or Task, optional
        The task. Give either this or `data`.
    methods : iterable of str, Path or Method
        The methods to run for comparison. By default, the quick ones.
    data : str, Path or DataFrame, optional
        A table of your own.
    layout : Layout, optional
        The roles of the columns of `data` or, with a `task`, of `predictions`.
    name : str, optional
        The name on the leaderboard. By default, the file's name, or for a DataFrame the first of
        ``external``, ``external-2`` and so on that holds no other predictions.
    prediction, low, high : str, optional
        The columns of point predictions, 5% quantiles and 95% quantiles, if they have other names.
    prediction_sheet : str, optional
        The sheet of `predictions`, if it is a workbook.
    jobs : int, optional
        The number of fits that run at once. By default, one per core.
    out : str or Path
        The results directory.

    Returns
    -------
    DataFrame
        The rows of results.csv for the predictions and `methods`, as from `run`.

    Raises
    ------
    DataError
        If the predictions do not match the task's test units.
    """
    path = None if isinstance(predictions, pd.DataFrame) else Path(predictions)
    is_unnamed = name is None and path is None
    name = re.sub(r"[\s.]+", "-", name or (get_table_name(path) if path else "external"))
    if not NAME_PATTERN.fullmatch(name) or name.lower() in load_method_registry().plugins:
        raise ConfigurationError(f"the name {name!r} is taken or invalid: pass another with --name")
    store, specs, layout = Store(out), to_list(methods), layout or Layout()
    plugins = select_methods(specs)
    file_layout = layout if data is None else Layout()
    file_layout = replace(
        file_layout, rul=prediction or file_layout.rul, sheet=prediction_sheet or file_layout.sheet
    )
    table = read_table(predictions, file_layout)
    columns = PredictionColumns(file_layout.unit, file_layout.time, file_layout.rul, low, high)
    if data is None:  # Any other option describes a fleet, and is then refused.
        layout = replace(layout, unit=None, time=None, rul=None)
        layout = replace(layout, sheet=None, decimal=None, encoding=None)
    else:
        unit = table.match_column("unit") or table.match_column(layout.unit)
        time = table.match_column("time") or table.match_column(layout.time)
        columns = replace(columns, unit=unit, time=time)
    evaluator = load_single_evaluator(store, task, data, layout)
    task_name = evaluator.task.name
    require_replaceable_pages(store, [evaluator])

    arrays, views = read_predictions(table, columns, evaluator.points, task_name)
    if omitted := [view for view in evaluator.points.weights if view not in views]:
        logger.info(f"{name} lacks early rows, so it is not scored in view {' or '.join(omitted)}.")
    fit = FoldResult(predictions=arrays, intervals=IntervalSource.NATIVE)
    if np.isnan(arrays.low).all():
        fit = FoldResult(predictions=arrays, no_intervals_reason="its file has no low and high")
    source_path = to_record_path(path, store.directory) if path else ""
    result = MethodResult(name, evaluator.data_hash, source_path=source_path, audited=False)
    result = evaluator.score_fits(result, {0: [fit]}, None if arrays.answered.all() else views)
    if is_unnamed:
        result = replace(result, method=_find_unused_name(store, task_name, result))
    _require_available_name(store, task_name, result)

    planner = Planner(store, plugins, RunOptions(methods_named=bool(specs)))
    with Runner(jobs) as runner:
        nonfatal_failures = update_results(planner, runner, [evaluator])
    store.save_result(task_name, result)
    method_names = [result.method, *(plugin.name for plugin in plugins)]
    return report_results(store, [task_name], method_names, nonfatal_failures)


def _find_unused_name(store: Store, task_name: str, result: MethodResult) -> str:
    """Find a name for a DataFrame's result that replaces no result of other predictions."""
    used = {each.method for each in store.load_results(task_name) if each.totals != result.totals}
    return next(name for name in iterate_numbered_names(result.method) if name not in used)


def _require_available_name(store: Store, task_name: str, result: MethodResult) -> None:
    for stored in store.load_results(task_name):
        if stored.method == result.method and stored.audited:
            raise ConfigurationError(
                f"{task_name} already has a method {result.method!r}: pass another with --name"
            )
        if stored.method == result.method and stored.totals != result.totals:
            record = store.get_result_path(task_name, result.method)
            paths = stored.source_path, result.source_path, record
            require_same_source(f"the result of {result.method}", *paths, store.directory)

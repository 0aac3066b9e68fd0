"""`rulbench tune`: choose a method's parameters on training units alone."""

import itertools
import math
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from rulbench.commands._common import load_evaluators
from rulbench.core import Method
from rulbench.errors import ConfigurationError
from rulbench.execution.parameter_files import (
    SUFFIX,
    ParameterFile,
    is_storable,
    save_parameter_file,
)
from rulbench.execution.plugins import Plugin, Spec
from rulbench.execution.registry import share_registries
from rulbench.execution.runner import DEFAULT_TIMEOUT, Runner, require_device
from rulbench.execution.selection import create_method_variant, select_methods, to_list
from rulbench.execution.specs import ByFold, format_spec, split_spec
from rulbench.execution.tuning import score_candidates
from rulbench.log import logger
from rulbench.report.csv_export import to_csv
from rulbench.results.editable_outputs import copy_to_unused_name
from rulbench.results.scoring import TaskEvaluator
from rulbench.results.store import Store
from rulbench.task import Task
from rulbench.userdata.layout import Layout
lazy from rulbench.userdata import Source

INNER_FOLD_COUNT = 4
MAX_VARIANTS = 1000
TABLE_NAME = "tuning.csv"


@share_registries()
def tune(
    methods: Spec | Method | Iterable[Spec | Method] = (),
    task: Spec | Task | Iterable[Spec | Task] | None = None,
    grid: Mapping[str, Sequence[object]] | None = None,
    *,
    data: Source | None = None,
    layout: Layout | None = None,
    folds: int = INNER_FOLD_COUNT,
    seeds: int = 1,
    jobs: int | None = None,
    out: str | Path = "results",
    timeout: float = DEFAULT_TIMEOUT,
    device: str = "cpu",
) -> pd.DataFrame:
    """Score parameter combinations by cross-validation inside each fold's training units.

    No test unit is read, and no leaderboard changes.

    Parameters
    ----------
    methods : str, Path, Method, or an iterable of these
        One method if there is a `grid`. By default, the quick methods.
    task : str, Path, Task, or an iterable of these, optional
        The tasks, each of which is tuned on its own. Give this, `data`, or both.
    grid : mapping of str to sequence, optional
        The values to try for each parameter. Without it, the methods are scored as they are.
    data : str, Path or DataFrame, optional
        A table of your own.
    layout : Layout, optional
        The roles of the columns of `data`.
    folds : int
        The number of inner folds. With 1, each candidate is scored on the validation units.
    seeds : int
        The number of seeds for each stochastic method.
    jobs : int, optional
        The number of fits that run at once. By default, one per core.
    out : str or Path
        The directory for tuning.csv and, with a `grid`, for ``METHOD.params.toml``.
    timeout : float
        Seconds allowed for one inner fold and seed.
    device : str
        Where the networks train: ``"cpu"`` or ``"cuda"``.

    Returns
    -------
    DataFrame
        One row per task, outer fold and candidate, best first. With a `grid`, ``attrs["params"]``
        holds the path of the parameter file and, for a single task, ``attrs["final"]`` the method
        spec for the final run.

    Examples
    --------
    >>> scores = rulbench.tune("ridge", "sim-crack", {"alpha": [1, 100]}, folds=1)
    >>> results = rulbench.run(["sim-crack"], [scores.attrs["final"]])
    """
    if min(folds, seeds) < 1:
        raise ConfigurationError(f"folds and seeds must be at least 1, got {folds} and {seeds}")
    require_device(device)
    store, runner = Store(out), Runner(jobs, timeout)
    store.require_replaceable(TABLE_NAME)
    specs = to_list(methods)
    plugins, combinations = select_methods(specs), _expand_grid(grid or {})
    if grid and len(plugins) > 1:
        raise ConfigurationError(f"a grid is for one method, got {len(plugins)}: name one")
    candidates = [create_method_variant(p, values) for p in plugins for values in combinations]
    evaluators = load_evaluators(store, [] if task is None else to_list(task), data, layout)
    if not evaluators:
        raise ConfigurationError("name one task or more, with --task or --data")
    with runner:
        tables = [
            _rank_candidates(pd.DataFrame(rows))
            for rows in score_candidates(runner, evaluators, candidates, folds, seeds, device)
        ]
    table = pd.concat(tables, ignore_index=True)
    with store.create_lock():
        _save_table(store, table)
        if grid:
            by_name = {c.name: values for c, values in zip(candidates, combinations, strict=True)}
            choices = {
                evaluator: _merge_fold_choices([by_name[name] for name in winners])
                for evaluator, scores in zip(evaluators, tables, strict=True)
                if len(winners := scores.query("chosen")["method"]) == len(evaluator.fleet.folds)
            }
            if choices and (path := _save_choices(store, plugins[0], choices)):
                table.attrs["params"] = str(Path(out, path.name))
            if choices and len(evaluators) == 1:
                spec = plugins[0].name if isinstance(specs[0], Method) else str(specs[0])
                base, fixed = split_spec(spec)
                table.attrs["final"] = format_spec(base, fixed | choices[evaluators[0]])
    return table


def _expand_grid(grid: Mapping[str, Sequence[object]]) -> list[dict[str, object]]:
    for name, values in grid.items():
        if isinstance(values, str) or not len(values):
            raise ConfigurationError(f"the grid needs a list of values for {name}, got {values!r}")
    if math.prod(map(len, grid.values())) > MAX_VARIANTS:
        raise ConfigurationError(
            f"the grid has over {MAX_VARIANTS:,} combinations: make it coarser"
        )
    plain = ([v.item() if isinstance(v, np.generic) else v for v in vs] for vs in grid.values())
    distinct = ({repr(value): value for value in values}.values() for values in plain)
    return [dict(zip(grid, values, strict=True)) for values in itertools.product(*distinct)]


def _rank_candidates(table: pd.DataFrame) -> pd.DataFrame:
    table = table.sort_values(["fold", "value"], kind="stable")
    return table.assign(chosen=table["value"].notna() & ~table["fold"].duplicated())


def _save_table(store: Store, table: pd.DataFrame) -> None:
    """Write tuning.csv. If it holds another table, copy that one first."""
    path, content = store.directory / TABLE_NAME, to_csv(table, 6).encode()
    if path.exists() and path.read_bytes() != content:
        backup = copy_to_unused_name(path, "earlier")
        logger.info(f"The earlier {TABLE_NAME} is now {backup.name}.")
    store.write_atomically(path, content)


def _merge_fold_choices(winners: Sequence[dict[str, object]]) -> dict[str, object]:
    """Where the folds disagree, each keeps its own choice: another's has seen its test units."""
    merged = {}
    for name in winners[0]:
        values = tuple(winner[name] for winner in winners)
        merged[name] = values[0] if len(set(map(repr, values))) == 1 else ByFold(values)
    return merged


def _save_choices(
    store: Store, plugin: Plugin[Method], choices: Mapping[TaskEvaluator, dict[str, object]]
) -> Path | None:
    """Write the parameter file, with every parameter that the winning candidates were given."""
    name, fixed = split_spec(plugin.name)
    tasks = {
        evaluator.task.name: plugin.task_parameters.get(evaluator.task.name, {}) | fixed | values
        for evaluator, values in choices.items()
    }
    if not all(is_storable(value) for values in tasks.values() for value in values.values()):
        logger.warning("No parameter file is written, since a selected value is not a literal.")
        return None
    source = plugin.locate_file() if plugin.scope else None
    user_tasks = [evaluator.task.name for evaluator in choices if not evaluator.installed]
    file = ParameterFile(store.directory / (name + SUFFIX), name, tasks, source, user_tasks)
    return save_parameter_file(store, file)

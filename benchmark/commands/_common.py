"""What the commands share: loading the tasks that the user names, and reporting their results."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

lazy import pandas as pd

from rulbench.errors import ConfigurationError
from rulbench.execution.plugins import Spec
from rulbench.execution.registry import load_task_registry
from rulbench.execution.selection import load_evaluator, select_tasks
from rulbench.log import logger
from rulbench.results.hashing import compute_file_hash, to_record_path
from rulbench.results.overwrite_protection import RESERVED_PAGE_NAMES, iterate_numbered_names
from rulbench.results.records import FileHashes, TaskRecord, get_file_stem
from rulbench.results.scoring import TaskEvaluator
from rulbench.results.store import Store
from rulbench.task import Task
from rulbench.userdata.layout import Layout
lazy from rulbench.commands._result_lookup import find_leaderboards
lazy from rulbench.commands.report import render_pages
lazy from rulbench.report.ranking_table import format_ranking_text
lazy from rulbench.report.results_table import build_results_table
lazy from rulbench.userdata import Source
lazy from rulbench.userdata.loader import read_fleet


def load_evaluators(
    store: Store,
    tasks: Iterable[Spec | Task],
    data: Source | None = None,
    layout: Layout | None = None,
) -> list[TaskEvaluator]:
    """Load the named tasks, and the user's table if there is one."""
    if data is None and layout not in (None, Layout()):
        raise ConfigurationError("options such as --unit and --time describe --data: give --data")
    evaluators = [load_evaluator(plugin, store.directory) for plugin in select_tasks(tasks)]
    if data is not None:
        taken_names = {*RESERVED_PAGE_NAMES, *load_task_registry().plugins}
        taken_names |= {evaluator.task.name.lower() for evaluator in evaluators}
        evaluators.append(_load_user_table(store, data, layout or Layout(), taken_names))
    return evaluators


def load_single_evaluator(
    store: Store, task: Spec | Task | None, data: Source | None, layout: Layout | None
) -> TaskEvaluator:
    if (task is None) == (data is None):
        raise ConfigurationError("name one task, with either --task or --data")
    evaluators = load_evaluators(store, [task] if task else [], data, layout)
    if len(evaluators) > 1:
        raise ConfigurationError(f"--task takes one task, but {task} defines {len(evaluators)}")
    return evaluators[0]


def require_replaceable_pages(store: Store, evaluators: Sequence[TaskEvaluator]) -> None:
    """Refuse before the fits, not after, if a leaderboard would replace somebody else's file."""
    for stem in (get_file_stem(evaluator.task.name) for evaluator in evaluators):
        store.require_replaceable(f"{stem}.md", f"figures/{stem}.png")
    store.require_replaceable("README.md", "results.csv")


def report_results(
    store: Store,
    tasks: Sequence[str],
    methods: Sequence[str],
    nonfatal_failures: list[str],
    records_only: bool = False,
) -> pd.DataFrame:
    """Render the pages unless `records_only`, and return these tasks' and methods' results."""
    if records_only:
        leaderboards = find_leaderboards(store, tasks)
        for leaderboard in leaderboards:
            leaderboard.compute_statistics()
    else:
        leaderboards = [each for each in render_pages(store) if each.task.name in tasks]
    table = build_results_table(leaderboards)
    table = table[table["method"].isin(methods)].reset_index(drop=True)
    table.attrs["rankings"] = "\n\n".join(map(format_ranking_text, leaderboards))
    table.attrs["setbacks"] = nonfatal_failures
    return table


def _load_user_table(
    store: Store, data: Source, layout: Layout, taken_names: set[str]
) -> TaskEvaluator:
    paths = [Path(source) for source in (data, layout.failures) if isinstance(source, str | Path)]
    file_hashes: FileHashes = {
        to_record_path(path, store.directory): compute_file_hash(path)
        for path in paths
        if path.exists()
    }
    user_fleet = read_fleet(data, layout)
    logger.info(user_fleet.summary)
    task = user_fleet.task
    if task.name.lower() in taken_names:
        task = replace(task, name=f"{task.name}-data")
    path = to_record_path(data, store.directory) if isinstance(data, str | Path) else ""
    evaluator = TaskEvaluator(
        task, task.load(), source_path=path, file_hashes=file_hashes, user_table=True
    )
    names = iterate_numbered_names(task.name)
    name = next(name for name in names if _can_use_name(store.load_task(name), evaluator))
    if name != task.name:
        logger.info(f"{store.directory} has other data named {task.name}: this table is {name}.")
        evaluator.task = replace(task, name=name, title=task.title.replace(task.name, name))
    return evaluator


def _can_use_name(stored: TaskRecord | None, new: TaskEvaluator) -> bool:
    """Test whether `new` may be stored as that task. Only a file's path can identify an update."""
    # Format 1, which has no `task_version`, stored no path either.
    if stored is None or (new.source_path and (stored.source_path or stored.task_version is None)):
        return True
    return stored.data_hash == new.data_hash

"""`rulbench run`: select tasks and methods, update their results, and render the leaderboards."""

from collections.abc import Iterable
from concurrent.futures import Executor
from pathlib import Path

lazy import pandas as pd

from rulbench.commands._common import load_evaluators, report_results, require_replaceable_pages
from rulbench.core import Method
from rulbench.errors import ConfigurationError
from rulbench.execution import selection
from rulbench.execution.parameter_files import read_parameter_file
from rulbench.execution.pipeline import update_results
from rulbench.execution.planner import FULL_SEED_COUNT, Planner, RunOptions
from rulbench.execution.plugins import Spec
from rulbench.execution.registry import share_registries
from rulbench.execution.runner import DEFAULT_TIMEOUT, Runner, require_device
from rulbench.results.published import copy_published_results
from rulbench.results.store import Store
from rulbench.task import Task
from rulbench.userdata.layout import Layout
lazy from rulbench.commands.papers import update_module_23
lazy from rulbench.userdata import Source


@share_registries()
def run(
    tasks: Iterable[Spec | Task] = (),
    methods: Iterable[Spec | Method] = (),
    *,
    data: Source | None = None,
    layout: Layout | None = None,
    params: str | Path | None = None,
    all: bool = False,
    seeds: int | None = None,
    jobs: int | None = None,
    out: str | Path = "results",
    force: bool = False,
    replay: bool = True,
    timeout: float = DEFAULT_TIMEOUT,
    device: str = "cpu",
    executor: Executor | None = None,
    published: bool = False,
    debug: bool = False,
    records_only: bool = False,
) -> pd.DataFrame:
    """Run methods on tasks, and write their leaderboards.

    Stored results that are up to date are reused. A method that fails does not raise: see the
    ``status`` column.

    Parameters
    ----------
    tasks : iterable of str, Path or Task
        Names, ``.py`` paths or objects. By default, the quick suite's tasks.
    methods : iterable of str, Path or Method
        Names, ``.py`` paths or objects, as in ``"ridge:alpha=10"``. By default, the quick methods.
    data : str, Path or DataFrame, optional
        A table of your own, to run as a task.
    layout : Layout, optional
        The roles of the columns of `data`.
    params : str or Path, optional
        A parameter file, as `tune` writes it. Its method runs as one entry, ``METHOD:tuned``, with
        each task's own parameters. `tasks` then defaults to the file's.
    all : bool
        Default to every ranked task and every method, on 5 seeds.
    seeds : int, optional
        The number of seeds for each stochastic method. By default 1, or 5 with `all`.
    jobs : int, optional
        The number of fits that run at once. By default, one per core.
    out : str or Path
        The results directory.
    force : bool
        Recompute stored results.
    replay : bool
        Refit one fold and seed before reusing a result whose code may have changed. Turn it off
        for training that is not repeatable.
    timeout : float
        Seconds allowed for one fold and seed.
    device : str
        Where the networks train: ``"cpu"`` or ``"cuda"``.
    executor : concurrent.futures.Executor, optional
        Where the jobs run, such as a Dask client's executor. Set `jobs` to its capacity.
    published : bool
        Copy the results that ship with rulbench into `out`, and run only the named methods.
    debug : bool
        Recompute in this process, with no timeout, and let a method's exception propagate.
    records_only : bool
        Write the records and no page, as a pull request to the committed leaderboards requires.

    Returns
    -------
    DataFrame
        The rows of results.csv for these tasks and methods: one per task, method, view and
        metric. ``attrs["rankings"]`` holds the rankings as text, and ``attrs["setbacks"]`` the
        failures after which a valid stored result was kept.

    Raises
    ------
    RulbenchError
        If an argument, a plugin or the data is invalid.

    Examples
    --------
    >>> results = rulbench.run(["sim-crack"], ["ekf", "ridge:alpha=10"])
    >>> rmse = results.query("view == 'life' and metric == 'rmse'")
    """
    if seeds is not None and seeds < 1:
        raise ConfigurationError(f"seeds must be at least 1, got {seeds}")
    require_device(device, is_local=executor is None)
    store, runner = Store(out), Runner(jobs, timeout, executor, debug)
    specs, tasks = selection.to_list(methods), selection.to_list(tasks)
    plugins = selection.select_methods(specs, all) if specs or not (published or params) else []
    file = read_parameter_file(Path(params)) if params else None
    if file:
        plugins = selection.add_tuned_method(plugins, file)
        if not tasks and data is None and not all:
            if file.user_tasks:
                raise ConfigurationError(
                    f"the task {file.user_tasks[0]!r} of {params} is not installed: "
                    "give it with --task or --data, as for tune"
                )
            selection.require_valid_task_parameters(plugins[-1])
            tasks = [*file.tasks]
    seed_count = seeds or (FULL_SEED_COUNT if all else 1)
    options = RunOptions(seed_count, device, force or debug, replay, bool(specs or file))
    planner = Planner(store, plugins, options)

    evaluators, skipped = load_evaluators(store, tasks, data, layout), []
    user_tasks = [*(file.user_tasks if file else ()), *(e.task.name for e in evaluators)]
    for plugin in plugins:
        selection.require_valid_task_parameters(plugin, user_tasks)
    if not evaluators:
        suite = selection.select_suite_tasks(all)
        skipped = [task.name for task in suite if not published and planner.can_skip_task(task)]
        suite = [task for task in suite if task.name not in skipped]
        evaluators = selection.load_available_evaluators(suite, store.directory)
    require_replaceable_pages(store, evaluators)
    task_names = skipped + [evaluator.task.name for evaluator in evaluators]
    method_names = [plugin.name for plugin in plugins]
    if published:
        for evaluator in evaluators:
            method_names += copy_published_results(store, evaluator, planner.installed_versions)

    with runner:
        nonfatal_failures = update_results(planner, runner, evaluators)
        if all and not records_only:
            update_module_23(store, runner, task_names, force)
    return report_results(store, task_names, method_names, nonfatal_failures, records_only)

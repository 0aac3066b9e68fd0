"""Commands that create, check and run methods."""

import contextlib
import shlex
from pathlib import Path
from typing import Annotated

import typer
from typer import Option

import rulbench
from rulbench.cli import options
from rulbench.cli.layout_options import add_layout_options
from rulbench.cli.options import DEFAULT_OUT, create_argument, create_option
from rulbench.cli.output import format_table, format_verdicts, print_rankings
from rulbench.userdata.layout import Layout
lazy from rulbench.commands.list import describe_methods, describe_tasks
lazy from rulbench.execution.dask_backend import connect_to_scheduler
lazy from rulbench.execution.specs import parse_grid

DEFAULT_BASELINE = Path("tests/gates")


@add_layout_options
def run(
    layout: Layout,
    tasks: options.Tasks = None,
    methods: options.Methods = None,
    full_suite: Annotated[
        bool, Option("--all", help="Every method and ranked task, unless some are named; 5 seeds.")
    ] = False,
    data: options.Data = None,
    params: Annotated[
        Path | None, create_option("FILE", "Per-task parameters, as tune writes them.")
    ] = None,
    seeds: Annotated[int | None, create_option("N", "Seeds per stochastic method.")] = None,
    jobs: options.Jobs = None,
    out: options.Out = DEFAULT_OUT,
    force: options.Force = False,
    no_replay: Annotated[
        bool, Option("--no-replay", help="Reuse stored results without refitting one fold first.")
    ] = False,
    timeout: options.Timeout = 1800,
    device: options.Device = "cpu",
    scheduler: Annotated[str | None, create_option("ADDRESS", "A Dask scheduler.")] = None,
    published: Annotated[
        bool, Option("--published", help="Add the results that ship with rulbench, refitting none.")
    ] = False,
    debug: Annotated[
        bool,
        Option("--debug", help="Rerun in this process: full tracebacks, and breakpoint() works."),
    ] = False,
    records_only: Annotated[
        bool, Option("--records-only", help="Write no page: for a pull request.")
    ] = False,
) -> None:
    """Run methods on tasks and write leaderboards. With no options: the quick suite."""
    cluster = connect_to_scheduler(scheduler) if scheduler else contextlib.nullcontext((None, None))
    with cluster as (executor, slot_count):
        results = rulbench.run(
            tasks or (),
            methods or (),
            data=data,
            layout=layout,
            params=params,
            all=full_suite,
            seeds=seeds,
            jobs=jobs or slot_count,
            out=out,
            force=force,
            replay=not no_replay,
            timeout=timeout,
            device=device,
            executor=executor,
            published=published,
            debug=debug,
            records_only=records_only,
        )
    print_rankings(results, None if records_only else out)


@add_layout_options
def tune(
    layout: Layout,
    context: typer.Context,
    methods: Annotated[list[str] | None, create_argument("METHOD")] = None,
    tasks: options.Tasks = None,
    data: options.Data = None,
    grid: Annotated[
        list[str] | None, create_option("NAME=A,B", "A parameter's values. Repeatable.")
    ] = None,
    method_options: options.Methods = None,
    folds: Annotated[int, create_option("N", "Inner folds; 1 scores the validation units.")] = 4,
    seeds: Annotated[int, create_option("N", "Seeds per stochastic method.")] = 1,
    jobs: options.Jobs = None,
    out: options.Out = DEFAULT_OUT,
    timeout: options.Timeout = 1800,
    device: options.Device = "cpu",
) -> None:
    """Score methods, or a grid of one method's parameters, on training units alone.

    METHOD is a name or a .py path. By default, the quick methods are scored.
    """
    table = rulbench.tune(
        [*(methods or ()), *(method_options or ())],
        tasks,
        parse_grid(grid or ()),
        data=data,
        layout=layout,
        folds=folds,
        seeds=seeds,
        jobs=jobs,
        out=out,
        timeout=timeout,
        device=device,
    )
    shown = table if table["task"].nunique() > 1 else table.drop(columns="task")
    print(format_table(shown.to_dict("records")))
    print(f"\nScored on training units alone. Wrote {out / 'tuning.csv'}.")
    final, params = table.attrs.get("final"), table.attrs.get("params")
    if params:
        print(f"The selected parameters are in {params}.")
    if final or params:
        words = _format_options(context, exclude=("methods", "method_options", "grid", "folds"))
        words += ["--method", final] if final else ["--params", str(params)]
        print("The final run:\n ", shlex.join(["rulbench", "run", *words]))
    raise typer.Exit(int(table["status"].str.match("failed|disqualified").any()))


def _format_options(context: typer.Context, exclude: tuple[str, ...]) -> list[str]:
    """Format the options that differ from their defaults, as they would be typed."""
    words = []
    for option in context.command.params:
        value = context.params.get(option.name or "")
        is_default = value in (None, option.default) or str(value) == str(option.default)
        if option.name not in exclude and not is_default:
            for item in value if isinstance(value, list | tuple) else [value]:
                words += [option.opts[0]] if item is True else [option.opts[0], str(item)]
    return words


@add_layout_options
def verify(
    layout: Layout,
    method: Annotated[str, create_argument("METHOD")],
    tasks: options.Tasks = None,
    data: options.Data = None,
    seeds: Annotated[int | None, create_option("N", "Seeds to refit.", default="all")] = None,
    jobs: options.Jobs = None,
    out: Annotated[Path, create_option("DIR", "The results directory.")] = DEFAULT_OUT,
    timeout: options.Timeout = 1800,
    device: options.Device = "cpu",
) -> None:
    """Refit METHOD, a name or a .py path, and fail if a stored result is not reproduced."""
    verdicts = rulbench.verify_results(
        method,
        tasks or (),
        data=data,
        layout=layout,
        seeds=seeds,
        jobs=jobs,
        out=out,
        timeout=timeout,
        device=device,
    )
    print(format_verdicts(verdicts))
    outcomes = set(verdicts["result"])
    raise typer.Exit(int("FAILED" in outcomes or "ok" not in outcomes))


def list_plugins() -> None:
    """Show the methods, the tasks, and which data is present."""
    print(format_table(describe_methods()), format_table(describe_tasks()), sep="\n\n")


def new(
    name: Annotated[str, create_argument("NAME")],
    torch: Annotated[bool, Option("--torch", help="Start from a torch module.")] = False,
) -> None:
    """Write NAME.py, a working method to start from. NAME may include a directory."""
    path = rulbench.new(name, torch=torch)
    print(f"Wrote {path}. Next:\n  rulbench check {path}\n  rulbench run --method {path}")


def check(method: Annotated[str, create_argument("METHOD")]) -> None:
    """Check that METHOD, a name or a .py path, satisfies the plugin contract."""
    results = rulbench.check(method)
    print(format_table(results.to_dict("records")))
    raise typer.Exit(int((results["result"] == "FAILED").any()))


def regress(
    methods: options.Methods = None,
    tasks: options.Tasks = None,
    baseline: Annotated[
        Path, create_option("PATH", "The expected values: a directory, or one .json file.")
    ] = DEFAULT_BASELINE,
    update: Annotated[bool, Option("--update", help="Measure a new baseline.")] = False,
    jobs: options.Jobs = None,
) -> None:
    """Fail if a method has become less accurate or slower."""
    gates = rulbench.regress(
        methods or (), tasks or (), baseline=baseline, update=update, jobs=jobs
    )
    print(format_table(gates.to_dict("records")))
    for gate in (failed := gates[gates["result"] == "FAILED"].to_dict("records")):
        print("FAILED {method}, {metric} on {task}: was {old:.4g}, now {new:.4g}".format_map(gate))
    raise typer.Exit(int(bool(failed)))


COMMANDS = {
    "run": run,
    "tune": tune,
    "verify": verify,
    "list": list_plugins,
    "new": new,
    "check": check,
    "regress": regress,
}

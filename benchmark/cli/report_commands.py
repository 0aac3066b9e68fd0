"""Commands that turn stored results into pages and tables."""

import sys
from pathlib import Path
from typing import Annotated

from typer import BadParameter, Option

import rulbench
from rulbench.cli import options
from rulbench.cli.options import DEFAULT_OUT, METHOD_HELP, create_argument, create_option
from rulbench.cli.output import format_comparisons, format_table
lazy from rulbench.report.csv_export import to_csv

RANKING_DEFAULT = "the one that ranks the task"
ResultsDirectory = Annotated[Path, create_option("DIR", "The results directory.")]
View = Annotated[
    str | None, create_option("VIEW", "last, life, ...", "--view", default=RANKING_DEFAULT)
]


def report(
    out: ResultsDirectory = DEFAULT_OUT,
    check: Annotated[bool, Option("--check", help="Fail if a page differs or is stale.")] = False,
    records_only: Annotated[
        bool, Option("--records-only", help="With --check: ignore the pages.")
    ] = False,
    html: Annotated[Path | None, create_option("DIR", "Also write an interactive site.")] = None,
) -> None:
    """Render the leaderboards from their records, without running any method."""
    rulbench.rebuild(out, check=check, records_only=records_only, html=html)
    if records_only:
        print(f"The records in {out} are valid and up to date.")
    else:
        print(f"The pages in {out} match their records.")
    if html is not None:
        print(f"Interactive leaderboard: {html / 'index.html'}")


def build_papers(
    jobs: options.Jobs = None,
    out: options.Out = DEFAULT_OUT,
    force: options.Force = False,
    device: options.Device = "cpu",
) -> None:
    """Run the papers' experiments, grids and ablations, and write their pages."""
    studies = rulbench.build_papers(out=out, jobs=jobs, force=force, device=device)
    print(format_table(studies.to_dict("records")))


def compare(
    a: Annotated[str, create_argument("A")],
    b: Annotated[str, create_argument("B")],
    tasks: options.Tasks = None,
    metric: Annotated[
        str | None, create_option("NAME", "rmse, mae, score, ...", default=RANKING_DEFAULT)
    ] = None,
    view: View = None,
    out: ResultsDirectory = DEFAULT_OUT,
) -> None:
    """Print the difference between two methods' stored errors, with its interval and p-value.

    A and B are names or .py paths. Either may be `reference`, the sensor-free baseline.
    """
    comparisons = rulbench.compare(a, b, tasks or (), metric=metric, view=view, out=out)
    print(format_comparisons(comparisons))


def table(
    tasks: options.Tasks = None,
    methods: options.Methods = None,
    metrics: Annotated[
        list[str] | None,
        create_option("NAME", "rmse, score, ... Repeatable.", "--metric", default=RANKING_DEFAULT),
    ] = None,
    view: View = None,
    format: Annotated[str, create_option("markdown|latex|csv", "The output format.")] = "markdown",
    spread: Annotated[
        str, create_option("seeds|interval|none", "The SD over seeds, or the 95% interval.")
    ] = "seeds",
    out: ResultsDirectory = DEFAULT_OUT,
) -> None:
    """Print a table of stored results for a paper: a row per method, a column per metric."""
    text = rulbench.table(
        tasks or (),
        methods or (),
        metrics=metrics or (),
        view=view,
        format=format,
        spread=spread,
        out=out,
    )
    _print_utf8(text)


def predictions(
    task: Annotated[str, create_option("TASK", "A name or a .py path.", "--task")],
    method: Annotated[str | None, create_argument("METHOD")] = None,
    option: Annotated[str | None, create_option("METHOD", METHOD_HELP, "--method")] = None,
    cap: Annotated[bool, Option(help="Limit RUL to the task's cap, as in scoring.")] = True,
    out: ResultsDirectory = DEFAULT_OUT,
) -> None:
    """Print every prediction behind a method's stored result, as CSV."""
    name = method or option
    if not name or (method and option):
        raise BadParameter("name one method")
    _print_utf8(to_csv(rulbench.predictions(task, name, out=out, cap=cap)))


def _print_utf8(text: str) -> None:
    sys.stdout.flush()
    sys.stdout.buffer.write(text.encode())


COMMANDS = {
    "report": report,
    "compare": compare,
    "table": table,
    "predictions": predictions,
    "papers": build_papers,
}

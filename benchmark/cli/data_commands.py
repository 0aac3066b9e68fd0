"""Commands for tables from other tools: export, score and predict."""

from pathlib import Path
from typing import Annotated

import rulbench
from rulbench.cli import options
from rulbench.cli.forecast_output import format_backtest, print_forecast
from rulbench.cli.layout_options import add_layout_options
from rulbench.cli.options import DEFAULT_OUT, METHOD_HELP, create_argument, create_option
from rulbench.cli.output import print_rankings
from rulbench.userdata.layout import Layout


@add_layout_options
def export(
    layout: Layout,
    task: options.SingleTask = None,
    data: options.Data = None,
    out: options.Out = Path("export"),
) -> None:
    """Write a task's splits, training data and test inputs as CSV, for another tool."""
    points = rulbench.export(task, data=data, layout=layout, out=out)
    print(f"Wrote {out}. Fill in the {len(points):,} rows of {out / 'predictions.csv'}.")


@add_layout_options
def score(
    layout: Layout,
    predictions: Annotated[Path, create_argument("FILE")],
    task: options.SingleTask = None,
    data: options.Data = None,
    name: Annotated[
        str | None,
        create_option("NAME", "The name on the leaderboard.", "--name", default="the file's"),
    ] = None,
    prediction: Annotated[
        str | None, create_option("COL", "The point predictions.", default="rul")
    ] = None,
    low: Annotated[str | None, create_option("COL", "The 5% quantiles.")] = None,
    high: Annotated[str | None, create_option("COL", "The 95% quantiles.")] = None,
    prediction_sheet: Annotated[str | None, create_option("NAME", "The sheet of FILE.")] = None,
    methods: options.Methods = None,
    jobs: options.Jobs = None,
    out: options.Out = DEFAULT_OUT,
) -> None:
    """Rank another tool's predictions beside the quick methods, or those named.

    FILE has the columns unit, time and rul, and optionally low and high.

    With --task, the options --unit, --time, --rul and --sheet describe FILE.
    """
    results = rulbench.score(
        predictions,
        task,
        methods or (),
        data=data,
        layout=layout,
        name=name,
        prediction=prediction,
        low=low,
        high=high,
        prediction_sheet=prediction_sheet,
        jobs=jobs,
        out=out,
    )
    print_rankings(results, out)


@add_layout_options
def predict(
    layout: Layout,
    data: Annotated[Path, create_option("PATH", "Your data, with the failed units to learn from.")],
    in_service: Annotated[
        Path | None, create_option("PATH", "The units to forecast.", default="the censored ones")
    ] = None,
    method: Annotated[str, create_option("METHOD", METHOD_HELP, "--method")] = "auto",
    within: Annotated[
        float | None,
        create_option(
            "TIME", "Add p_fail, the risk of failing within this: hours, for timestamps."
        ),
    ] = None,
    as_of: Annotated[
        str | None,
        create_option(
            "TIME", "Backtest: use the rows up to this time, and check against the rest."
        ),
    ] = None,
    out: options.Out = DEFAULT_OUT,
    device: options.Device = "cpu",
    timeout: Annotated[
        float, create_option("SECONDS", "The time limit for the fit and the forecast.")
    ] = 1800,
) -> None:
    """Forecast the median RUL and 90% interval of each unit in service, most urgent first."""
    forecast = rulbench.predict(
        data,
        layout,
        in_service=in_service,
        method=method,
        within=within,
        as_of=as_of,
        out=out,
        device=device,
        timeout=timeout,
    )
    print_forecast(forecast, within)
    print(f"\nWrote {out / 'forecast.csv'} and {out / 'forecast.png'}.")
    if as_of is not None:
        print(f"\n{format_backtest(forecast)}\nEach unit's outcome is in {out / 'backtest.csv'}.")


COMMANDS = {"export": export, "score": score, "predict": predict}

"""`rulbench predict`: RUL forecasts for in-service units."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np
import pandas as pd

from rulbench.commands._backtest import score_backtest, select_backtest_horizon
from rulbench.commands._forecast_jobs import ForecastRequest, forecast_units
from rulbench.core import Method
from rulbench.errors import ConfigurationError
from rulbench.execution.plugins import Spec
from rulbench.execution.runner import DEFAULT_TIMEOUT, Runner, require_device
from rulbench.execution.selection import select_methods
from rulbench.log import logger
from rulbench.report.csv_export import to_csv
from rulbench.report.forecast_plots import build_forecast_plot
from rulbench.results.editable_outputs import write_editable_output
from rulbench.results.store import Store
from rulbench.task import Fleet, hold_out
from rulbench.userdata import Source
from rulbench.userdata.attribution import HealthyBaseline
from rulbench.userdata.in_service import InServiceUnits, read_in_service_units
from rulbench.userdata.infer.cutoff import AsOf
from rulbench.userdata.layout import Layout
from rulbench.userdata.loader import read_outcomes
from rulbench.userdata.read.time_parsing import convert_to_dates

TABLE_FILE, BACKTEST_FILE, PLOT_FILE = "forecast.csv", "backtest.csv", "forecast.png"
COLUMNS = (
    *("unit", "age", "rul", "low", "high", "method", "status"),
    *("last_seen", "due", "p_fail", "extrapolated", "driver"),
)


def predict(
    data: Source,
    layout: Layout,
    *,
    in_service: Source | None = None,
    method: Spec | Method = "auto",
    within: float | None = None,
    as_of: AsOf | None = None,
    out: str | Path | None = None,
    device: str = "cpu",
    timeout: float = DEFAULT_TIMEOUT,
) -> pd.DataFrame:
    """Forecast the median RUL and a 90% interval for each in-service unit.

    Parameters
    ----------
    data : str, Path or DataFrame
        Table of readings to train on, with at least 3 failed units: a file, a directory with one
        file per unit, or a DataFrame.
    layout : Layout
        Schema of `data` and `in_service`.
    in_service : str, Path or DataFrame, optional
        Second table, with the units to forecast. The default is the right-censored units of
        `data`. A unit that is still running in `data` continues its history from there.
    method : str, Path or Method, default "auto"
        A method's name, optionally with parameters (``"ridge:alpha=10"``), a plugin file, or an
        instance.
    within : float, optional
        Time span for ``p_fail``, in the table's time unit: hours for timestamps.
    as_of : str, float or date, optional
        Run a backtest: forecast from the rows up to this value of the time column, and check the
        forecast against the later rows.
    out : str or Path, optional
        Output directory for ``forecast.csv``, ``forecast.png`` and, with `as_of`,
        ``backtest.csv``. By default, none is written.
    device : str, default "cpu"
        PyTorch device for neural networks, such as ``"cuda"``.
    timeout : float, default 1800
        Time limit for the fit and the forecast, in seconds.

    Returns
    -------
    DataFrame
        One row per unit, most urgent first. Units that fail a data-quality check come last, with
        no forecast. ``attrs["time_unit"]`` is the unit of ages and RUL. The columns are:

        - ``unit``: the unit id.
        - ``age``: the age at the latest reading, from which the forecast counts.
        - ``rul``: the median RUL, or ``inf`` if the data cannot determine it.
        - ``low``, ``high``: the 90% prediction interval. ``high`` may be ``inf``.
        - ``method``: the method that made the forecast, or its sensor-free fallback.
        - ``status``: ``"ok"``, or the data-quality check that the unit failed.
        - ``last_seen``: the time of the latest reading.
        - ``due``: ``last_seen`` plus ``rul``. Present only if the times are timestamps.
        - ``p_fail``: the probability of failure within `within`. Present only if that is given.
        - ``extrapolated``: whether the median failure age exceeds every age in training.
        - ``driver``: for up to 30 urgent units, the column that most shortens the forecast.

        With `as_of`, ``attrs["withheld_failures"]`` counts the later failures of units with no
        forecast. ``attrs["backtest"]`` is a list of two dicts, for the method and the sensor-free
        baseline, or an empty list if the table follows no unit any further. The keys are:

        - ``method``, ``units``: the method's name, and the number of units forecast.
        - ``horizon``: `within`, limited to the follow-up. The default is half the follow-up.
        - ``expected_failures``, ``observed_failures``: within the horizon.
        - ``censored_units``: the units whose observation ended before the horizon.
        - ``adjusted_failures``: the Kaplan-Meier estimate of the failures, those units included.
        - ``brier``: the Brier score of the risk within the horizon.
        - ``urgent_units``, ``urgent_failures``: the first units of the list, and their failures
          within the horizon. Units with equal forecasts count as if in random order.
        - ``follow_up``: the longest time for which a tenth of the units stay under observation.
        - ``coverage``: of the 90% intervals, with true and predicted RUL capped at ``follow_up``.
        - ``failed_before_interval``, ``outlived_interval``: the observed misses on each side.

    Raises
    ------
    ConfigurationError
        If an argument is invalid, the method does not support the fleet, or `out` would
        overwrite an input.
    DataError
        If a table is invalid or ambiguous, or has no in-service unit.
    PluginError
        If the method raises an exception, crashes, times out or fails the look-ahead audit.

    Examples
    --------
    >>> layout = rulbench.Layout(unit="pump", time="date", failures="failures.csv")
    >>> forecast = rulbench.predict("readings.csv", layout, within=720)
    >>> urgent = forecast.query("p_fail > 0.5")[["unit", "due", "driver"]]
    """
    plugin, *others = select_methods([method])
    if others:
        raise ConfigurationError(f"--method {method} defines {1 + len(others)} methods, expected 1")
    if within is not None and not 0 < within < np.inf:
        raise ConfigurationError(f"--within must be a positive number, got {within}")
    if as_of is not None and in_service is not None:
        raise ConfigurationError("--as-of forecasts the units of --data: remove --in-service")
    require_device(device)
    runner, store = Runner(1, timeout), None if out is None else Store(out)
    if store:
        table_names = [TABLE_FILE] if as_of is None else [TABLE_FILE, BACKTEST_FILE]
        _check_output_paths(store, table_names, [data, in_service, layout.failures])

    service = read_in_service_units(data, layout, in_service, as_of)
    facts, units, histories = service.fleet.facts, service.training_units, service.histories
    logger.info(service.fleet.summary)
    with plugin.enter_import_scope():
        reason = plugin.value.unavailable() or plugin.value.declines(facts)
    if reason:
        raise ConfigurationError(f"{plugin.name} declines this fleet: {reason}. Change --method")
    outcomes = None if as_of is None else read_outcomes(data, layout, service.fleet)

    ranked, scores = pd.DataFrame(columns=["unit"], dtype=str), []
    if histories:
        fleet, horizon = Fleet(facts, units, (hold_out(units, ()),)), None
        if outcomes is not None:
            horizon = select_backtest_horizon(outcomes.loc[list(histories)], facts, within)
        training = fleet.get_training_data(fleet.folds[0], device)
        request = ForecastRequest(
            training, HealthyBaseline.from_fleet(service.fleet), within, horizon
        )
        with runner:
            ranked = forecast_units(plugin, request, histories, runner)
        if outcomes is not None:
            scores = score_backtest(plugin.name, ranked, outcomes, request, histories)

    table = _build_forecast_table(ranked, service, within)
    if store:
        write_editable_output(store, TABLE_FILE, to_csv(table).encode())
        store.write_output(
            PLOT_FILE, build_forecast_plot(table, facts.time_unit, within).render_png()
        )
    table.attrs["time_unit"] = facts.time_unit
    if outcomes is not None:
        checked = table.join(outcomes, on="unit")
        table.attrs["backtest"] = scores
        table.attrs["withheld_failures"] = int(checked["failed"][checked["status"] != "ok"].sum())
        if store:
            write_editable_output(store, BACKTEST_FILE, to_csv(checked).encode())
    return table


def _check_output_paths(store: Store, names: list[str], inputs: Iterable[Source | None]) -> None:
    """Refuse to write over an input, into an input directory, or over a file of unknown origin."""
    for source in inputs:
        if isinstance(source, str | Path):
            path = Path(source).expanduser().resolve()
            for name in names:
                if path in (store.directory, store.directory / name):
                    raise ConfigurationError(
                        f"{source} is an input, and {name} would be written there. Change --out"
                    )
    store.require_replaceable(*names, PLOT_FILE)


def _build_forecast_table(
    ranked: pd.DataFrame, service: InServiceUnits, within: float | None
) -> pd.DataFrame:
    """Add each ranked unit's age, status and dates, and append the withheld units."""
    withheld = service.table[~service.table["unit"].isin(ranked["unit"])]
    table = pd.concat([ranked.merge(service.table, on="unit"), withheld], ignore_index=True)
    table = table.rename(columns={"time": "last_seen"}).reindex(columns=COLUMNS)
    table["extrapolated"] = table["extrapolated"].eq(True)
    if service.fleet.readings.axis.kind == "timestamps":
        last_seen = table["last_seen"].to_numpy()
        table["due"] = convert_to_dates(last_seen + table["rul"].to_numpy(float))
        table["last_seen"] = convert_to_dates(last_seen)
    else:
        table = table.drop(columns="due")
    return table.drop(columns="p_fail") if within is None else table

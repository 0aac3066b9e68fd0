"""The fits behind `rulbench predict`, which run in a worker process and rank the units."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from itertools import islice

import numpy as np
import pandas as pd

from rulbench.core import History, Method, Training
from rulbench.errors import PluginError
from rulbench.evaluation.baseline import select_baseline
from rulbench.evaluation.fold_result import describe_error
from rulbench.evaluation.forecast import Forecast, Forecaster
from rulbench.evaluation.lookahead_audit import LookAheadAudit
from rulbench.evaluation.predictions import predict_unit
from rulbench.execution.jobs import Job
from rulbench.execution.plugins import Plugin
from rulbench.execution.runner import Runner
from rulbench.execution.workers import WorkerFailure
from rulbench.log import logger
from rulbench.userdata.attribution import MAX_EXPLAINED_UNITS, HealthyBaseline

MIN_AGE_FRACTION = 0.8
"""Below this fraction of the earliest entry age of a failed unit, sensors are uninformative."""
MAX_AUDITED_UNITS = 3
"""A forecast is made at a history's last row, where look-ahead is impossible, so a few suffice."""


@dataclass(frozen=True, eq=False)
class ForecastRequest:
    """What to train on, and which risks to compute."""

    training: Training
    healthy: HealthyBaseline
    within: float | None
    backtest_horizon: float | None
    """It depends on later rows, so it sets only the column `backtest_risk`."""


def forecast_units(
    plugin: Plugin[Method],
    request: ForecastRequest,
    histories: Mapping[str, History],
    runner: Runner,
) -> pd.DataFrame:
    """Forecast each unit, and return a row for each, most urgent first."""
    parts = []
    for method, assigned in _assign_methods(plugin.value, request.training, histories):
        job = Job(partial(_compute_forecast, method, request, assigned), [plugin])
        ((_, result),) = runner.run_jobs([(None, job)])
        if isinstance(result, WorkerFailure):
            raise PluginError(f"{plugin.name} gave no usable result: {result.reason}")
        table, lines = result
        logger.info("\n".join(lines))
        parts.append(table)
    return pd.concat(parts, ignore_index=True)


def tabulate_forecast(unit_ids: list[str], forecast: Forecast) -> pd.DataFrame:
    """Tabulate a forecast to six significant digits, most urgent first, indexed by input order."""
    table = pd.DataFrame(
        {
            "unit": unit_ids,
            "rul": forecast.median,
            "low": forecast.low,
            "high": forecast.high,
            "method": forecast.method,
            "p_fail": np.nan if forecast.p_fail is None else forecast.p_fail,
            "extrapolated": forecast.extrapolated,
        }
    )
    for name in ("rul", "low", "high", "p_fail"):
        table[name] = [float(f"{value:.6g}") for value in table[name]]
    return table.iloc[forecast.order]


def _assign_methods(
    method: Method, data: Training, histories: Mapping[str, History]
) -> Iterator[tuple[Method, dict[str, History]]]:
    """Yield `method` with its units, then the baseline with those younger than any in training."""
    min_entry = min(unit.entry for unit in data.units)
    min_age = MIN_AGE_FRACTION * min_entry if min_entry > np.median(data.lives) / 2 else 0.0
    young = {name: history for name, history in histories.items() if history.time[-1] < min_age}
    if in_range := {name: history for name, history in histories.items() if name not in young}:
        yield method, in_range
    if young:
        logger.info(f"{len(young):,} units are younger than any in training: using the baseline.")
        yield select_baseline(data), young


def _compute_forecast(
    method: Method, request: ForecastRequest, histories: Mapping[str, History]
) -> tuple[pd.DataFrame, tuple[str, ...]] | WorkerFailure:
    """Fit and audit a method, and return its forecast with drivers, and its messages."""
    try:
        forecaster = Forecaster(method, request.training)
        forecast = forecaster.predict(histories, request.within)
        table = tabulate_forecast(list(histories), forecast)
        urgent = [histories[name] for name in table["unit"][:MAX_EXPLAINED_UNITS]]
        drivers = request.healthy.find_drivers(urgent, forecaster.compute_urgency)
        table["driver"] = pd.Series(drivers, table.index[: len(drivers)], dtype=object)
        _audit_forecaster(forecaster, dict(islice(histories.items(), MAX_AUDITED_UNITS)))
        table["backtest_risk"] = table["p_fail"]
        if request.backtest_horizon not in (None, request.within):
            risk = forecaster.predict(histories, request.backtest_horizon).p_fail
            table["backtest_risk"] = pd.Series(risk)
    except (Exception, SystemExit) as error:
        return WorkerFailure(describe_error(error))
    return table, forecast.lines


def _audit_forecaster(forecaster: Forecaster, histories: Mapping[str, History]) -> None:
    fitted, median_life = forecaster.fitted, float(np.median(forecaster.data.lives))
    audit = LookAheadAudit(lambda: fitted, histories, median_life)
    probes = audit.collect_probes(0)
    audit.verify_probes(
        probes, {name: predict_unit(fitted, name, histories[name]) for name in histories}
    )

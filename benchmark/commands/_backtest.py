"""`rulbench predict --as-of`: a forecast and the sensor-free baseline against later rows."""

from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

import numpy as np
import pandas as pd

from rulbench.commands._forecast_jobs import ForecastRequest, tabulate_forecast
from rulbench.core import Facts, History
from rulbench.evaluation.backtest import Outcomes
from rulbench.evaluation.baseline import select_baseline
from rulbench.evaluation.forecast import Forecaster


def select_backtest_horizon(
    outcomes: pd.DataFrame, facts: Facts, within: float | None
) -> float | None:
    """Select the time span of the check, or None if the table follows no unit any further."""
    return _to_outcomes(outcomes).select_horizon(facts, within) or None


def score_backtest(
    method_name: str,
    ranked: pd.DataFrame,
    outcomes: pd.DataFrame,
    request: ForecastRequest,
    histories: Mapping[str, History],
) -> list[dict[str, Any]]:
    """Score the ranked forecast, and then the baseline's forecast of the same units."""
    if (horizon := request.backtest_horizon) is None:
        return []
    baseline = select_baseline(request.training)
    forecast = Forecaster(baseline, request.training).predict(histories, horizon)
    baseline_ranked = tabulate_forecast(list(histories), forecast)
    baseline_ranked["backtest_risk"] = baseline_ranked["p_fail"]
    scores = []
    for name, table in (method_name, ranked), (baseline.name, baseline_ranked):
        keys = table[["rul", "backtest_risk"]]
        # Equal forecasts have one rank.
        rank = np.cumsum(keys.ne(keys.shift()).any(axis=1).to_numpy(), dtype=np.float64)
        risk, low, high = table[["backtest_risk", "low", "high"]].to_numpy(np.float64).T
        observed = _to_outcomes(outcomes.loc[table["unit"]])
        scores.append(observed.score_forecast(name, horizon, risk, low, high, rank))
    return list(map(asdict, scores))


def _to_outcomes(table: pd.DataFrame) -> Outcomes:
    return Outcomes(table["duration"].to_numpy(float), table["failed"].to_numpy(bool))

"""Formatting of a forecast and its backtest for a terminal."""

from math import isnan

lazy import pandas as pd
lazy from tabulate import tabulate

from rulbench.cli.output import format_table

MAX_PRINTED_UNITS = 30
BACKTEST_ROWS = {
    "expected_failures": ("Expected failures", ",.1f"),
    "observed_failures": ("Observed failures", ","),
    "urgent_failures": ("Failures among the {urgent_units} most urgent", ".3g"),
    "brier": ("Brier score (lower is better)", ".4f"),
    "coverage": ("Coverage of the 90% intervals, up to {follow_up:,.6g}", ".0%"),
    "failed_before_interval": ("Failed before the interval", ","),
    "outlived_interval": ("Outlived the interval", ","),
}
"""The label and the number format of each value."""


def print_forecast(forecast: pd.DataFrame, within: float | None) -> None:
    """Print the ranked units, and then those that have no forecast."""
    time_unit, is_ranked = forecast.attrs["time_unit"], forecast["status"] == "ok"
    ranked, excluded = forecast[is_ranked].drop(columns="status"), forecast[~is_ranked]
    if not ranked["extrapolated"].any():
        ranked = ranked.drop(columns="extrapolated")
    if ranked["last_seen"].equals(ranked["age"]):
        ranked = ranked.drop(columns="last_seen")
    if "due" in ranked and ranked["age"].max() > 30 * 24:  # The time of day is then meaningless.
        ranked = ranked.assign(due=ranked["due"].dt.floor("D"))
    if len(ranked):
        _print_units(f"Most urgent first, in {time_unit} from each unit's latest reading", ranked)
    if len(ranked) and within is not None:
        expected = f"{ranked['p_fail'].sum():,.1f} failures"
        if ranked["p_fail"].isna().any():
            expected = "an unknown number of failures"
        print(f"\nExpect {expected} within {within:g} {time_unit}, among {len(ranked):,} units.")
    if len(excluded):
        _print_units("No forecast: check these", excluded[["unit", "age", "last_seen", "status"]])


def _print_units(title: str, units: pd.DataFrame) -> None:
    head = units.head(MAX_PRINTED_UNITS).round({"p_fail": 4})
    date_columns = dict.fromkeys(head.select_dtypes("datetime"), str)
    cells = head.astype(date_columns).astype(object).where(head.notna(), "")
    print(f"\n{title}:\n{format_table(cells.to_dict('records'))}")
    if len(units) > MAX_PRINTED_UNITS:
        print(f"... and {len(units) - MAX_PRINTED_UNITS:,} more in the file.")


def format_backtest(forecast: pd.DataFrame) -> str:
    """Format what happened after `--as-of`, beside the method's and the baseline's forecasts."""
    if not (scores := forecast.attrs["backtest"]):
        return "No backtest: the table follows no unit with a forecast beyond --as-of."
    score, baseline = scores
    lines = [
        f"Backtest of {score['units']:,} units, over the {score['horizon']:,.6g} "
        f"{forecast.attrs['time_unit']} after their latest readings:"
    ]
    rows = [
        [label.format_map(score), *("n/a" if isnan(s[key]) else f"{s[key]:{spec}}" for s in scores)]
        for key, (label, spec) in BACKTEST_ROWS.items()
    ]
    headers = ["", score["method"], f"sensor-free baseline ({baseline['method']})"]
    lines.append(tabulate(rows, headers, disable_numparse=True))
    if score["censored_units"]:
        lines.append(
            f"{score['censored_units']:,} of them left observation sooner. Allowing for them gives "
            f"{score['adjusted_failures']:,.1f} failures."
        )
    if count := forecast.attrs["withheld_failures"]:
        lines.append(f"Of the units with no forecast, {count:,} failed later.")
    return "\n".join(lines)

"""The plot that `rulbench predict` writes."""

from itertools import count

import numpy as np
import pandas as pd
lazy from matplotlib.figure import Figure

from rulbench.report.plotting import COLORS, PlotSpec, is_drawable

MAX_PLOTTED_UNITS = 30


def build_forecast_plot(forecast: pd.DataFrame, time_unit: str, within: float | None) -> PlotSpec:
    """Build a plot of the most urgent units that have a forecast."""
    ranked = forecast[forecast["status"] == "ok"]
    urgent = ranked.head(MAX_PLOTTED_UNITS)
    title = f"The {len(urgent)} most urgent of {len(forecast):,} units in service"
    if excluded_count := len(forecast) - len(ranked):
        title += f"\n{excluded_count:,} with no forecast: see the status in forecast.csv"
    names = []
    for index, unit, driver in zip(count(1), urgent["unit"], urgent["driver"].fillna("")):
        name = unit[:30] if is_drawable(unit) else f"no. {index} in forecast.csv"
        names.append(f"{name} ({driver[:20]})" if driver and is_drawable(driver) else name)
    time_unit = time_unit if is_drawable(time_unit) else "time units"
    values = urgent.reindex(columns=["rul", "low", "high", "extrapolated", "p_fail"])
    rows = [[str(value) for value in row] for row in values.to_numpy(float)]  # JSON has no inf.
    return PlotSpec(_draw_forecast, title, names, rows, time_unit, within)


def _draw_forecast(
    figure: Figure,
    title: str,
    names: list[str],
    values: list[list[str]],
    time_unit: str,
    within: float | None,
) -> None:
    figure.set_size_inches(8, 1.9 + 0.22 * len(names))
    figure.suptitle(title)
    if not names:
        return
    rul, low, high, extrapolated, p_fail = np.array(values, dtype=float).T
    ratios = [1] if within is None else [3, 1]
    panels = figure.subplots(1, len(ratios), sharey=True, width_ratios=ratios, squeeze=False)[0]
    panel, y, color = panels[0], np.arange(len(names)), COLORS[0]
    times = np.array([*rul, *low, *high, within or 0])
    x_max = 1.1 * times[np.isfinite(times)].max() or 1.0
    label = "90% prediction interval"
    panel.hlines(y, low, np.minimum(high, x_max), color, alpha=0.35, linewidth=5, label=label)
    for mask, x, marker, face_color, label in (
        (np.isfinite(rul) & (extrapolated == 0), rul, "o", color, "median"),
        (np.isfinite(rul) & (extrapolated != 0), rul, "o", "white", "extrapolated median"),
        (np.isinf(high), np.full(len(y), x_max), ">", color, "no upper bound"),
    ):
        if mask.any():
            panel.plot(x[mask], y[mask], marker, color=color, mfc=face_color, label=label)
    panel.set_yticks(y, names)
    panel.set(xlabel=f"RUL from the latest reading ({time_unit})", xlim=(0, 1.03 * x_max))
    panel.set(ylabel="unit (driver)", ylim=(len(names) - 0.4, -0.6))
    if within is not None:
        panel.axvline(within, color=COLORS[1], linestyle="--", linewidth=1)
        panels[1].barh(y, 100 * p_fail, color=COLORS[1], alpha=0.7)
        panels[1].set(xlabel=f"% risk within {within:g}", xlim=0)
    figure.legend(loc="outside lower center", ncols=4)

"""The plot of module 23: its readings, the classifiers' firings, and each method's forecasts."""

from typing import NamedTuple

import numpy as np
lazy from matplotlib.axes import Axes
lazy from matplotlib.figure import Figure

from rulbench.datasets.mosfet import THRESHOLD_OHM
from rulbench.papers.dissertation import reported_values as reported
from rulbench.report.plotting import COLORS
from rulbench.results.records import Numbers


class ForecastPanel(NamedTuple):
    """One method's forecasts."""

    method: str
    life: float
    ruls: list[list[float]]
    """By seed and time."""


def draw_module(
    figure: Figure,
    readings: tuple[Numbers, Numbers, Numbers],
    events: dict[str, float],
    firing_ages: list[Numbers],
    forecasts: list[ForecastPanel],
) -> None:
    """Draw the age, indicator and temperature in `readings`, above a panel per forecast.

    `events` has ages by label, and `firing_ages` has each seed's firings of the ensemble.
    """
    figure.set_size_inches(9.5, 6.4)
    top, bottom = figure.subfigures(2, 1, squeeze=False, height_ratios=(3.5, 2.9))[:, 0]
    indicator_panel, temperature_panel = top.subplots(2, 1, sharex=True, height_ratios=(2, 1))
    age, indicator, temperature = np.array(readings, dtype=float)

    indicator_panel.plot(age, indicator, color=COLORS[0])
    indicator_panel.axhline(THRESHOLD_OHM, color=COLORS[1], linewidth=1)
    indicator_panel.text(2, 1.04 * THRESHOLD_OHM, "threshold", color=COLORS[1])
    indicator_panel.set(ylabel="indicator: rise in\non-resistance (ohm)", xlim=(0, age[-1] + 3))
    indicator_panel.set_ylim(-0.2 * THRESHOLD_OHM, 1.6 * THRESHOLD_OHM)
    for label, event_age in events.items():
        for panel in (indicator_panel, temperature_panel):
            panel.axvline(event_age, color="k", linestyle=":", linewidth=1)
        text = f"{label}: {event_age:.0f}"
        indicator_panel.text(event_age - 1, -0.16 * THRESHOLD_OHM, text, rotation=90, ha="right")

    temperature_panel.plot(age, temperature, color=COLORS[6])
    for seed, ages in enumerate(firing_ages):
        height = np.interp(seed, (-1, len(firing_ages)), (temperature.min(), temperature.max()))
        label = "" if seed else f"a classifier of {reported.ENSEMBLE} fires, a row per seed"
        x = np.array(ages, dtype=float)
        temperature_panel.plot(x, np.full(len(x), height), "x", color=COLORS[2], ms=4, label=label)
    if firing_ages:
        temperature_panel.legend(loc="center left", bbox_to_anchor=(0.08, 0.45), frameon=True)
    temperature_panel.set(xlabel="age (min)", ylabel="flange (°C)")

    panels = bottom.subplots(1, len(forecasts), sharey=True, squeeze=False)[0]
    for panel, forecast in zip(panels, forecasts, strict=True):
        _draw_forecast(panel, forecast)
    panels[0].set(ylabel="RUL (min)")
    bottom.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=3)


def _draw_forecast(panel: Axes, forecast: ForecastPanel) -> None:
    true_rul = np.array(reported.MODULE_23_RUL)
    age = forecast.life - true_rul
    panel.plot(age, true_rul, "k--", linewidth=1, label="true RUL")
    lines = panel.plot(age, np.transpose(forecast.ruls), ".-", color=COLORS[0], linewidth=0.9, ms=4)
    lines[0].set_label("measured, a line per seed")
    reported_rul = np.array(reported.MODULE_23_PREDICTIONS[forecast.method], dtype=float)
    panel.plot(age, reported_rul, "o", color=COLORS[1], fillstyle="none", ms=5, label="reported")
    panel.set(title=forecast.method, xlabel=f"age (min), of {forecast.life:.0f}")

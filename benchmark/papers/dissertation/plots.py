"""The drawing functions of the dissertation's page."""

import math
from itertools import pairwise
from typing import Any

import numpy as np
lazy from matplotlib.figure import Figure

from rulbench.core import Floats
from rulbench.papers.dissertation.results import Firings
from rulbench.report.plotting import COLORS
from rulbench.results.records import Numbers

type SeedFirings = list[dict[str, Any]]
"""The fields of one unit's `Firings`, for each seed."""


def build_countdown(firings: Firings) -> tuple[Floats, Floats]:
    """Build the vertices of the ensemble's predicted RUL against age, from its first firing on."""
    pairs = zip(firings.ages, firings.ruls, strict=True)
    ruls = {age: rul for age, rul in pairs if age is not None and rul is not None}
    vertices = []
    for start, end in pairwise([*ruls, firings.life]):
        for age in (start, min(start + ruls[start], end), end):
            vertices.append((age, max(start + ruls[start] - age, 0)))
    ages, predicted = np.reshape(vertices, (-1, 2)).T
    return ages, predicted


def draw_trajectories(
    figure: Figure, units: dict[str, SeedFirings], time_unit: str, column_count: int
) -> None:
    """Draw a panel per unit, with its true RUL and each seed's predicted RUL against age."""
    row_count = math.ceil(len(units) / column_count)
    figure.set_size_inches(9.5, 1.5 + 1.1 * row_count)
    panels = figure.subplots(row_count, column_count, squeeze=False)
    for panel, (title, seeds) in zip(panels.flat, units.items(), strict=False):
        life = seeds[0]["life"]
        start = min(life / 2, *(fields["ages"][0] or life for fields in seeds))
        panel.plot([start, life], [life - start, 0], "k--", linewidth=1, zorder=3)
        panel.tick_params(labelsize=7, pad=1)
        for fields in seeds:
            panel.plot(*build_countdown(Firings(**fields)), color=COLORS[1], linewidth=0.8)
        panel.set_title(title, size=8)
    figure.supylabel(f"RUL ({time_unit})", size=9)
    for panel in panels[-1]:
        panel.set(xlabel=f"age ({time_unit})")
    labels = "true RUL", "predicted RUL, a line per seed"
    figure.legend(panels[0, 0].lines[:2], labels, loc="outside lower center", ncols=2)


def draw_implied_lives(
    figure: Figure, runs: list[SeedFirings], levels: Numbers, training_count: int
) -> None:
    """Draw each run's true life, and the life that each classifier's firing implies."""
    figure.set_size_inches(9.5, 3.6)
    panel, numbers = figure.subplots(), np.arange(1, len(runs) + 1)
    quantiles = np.array(levels, dtype=float)
    lives = np.array([[seed["ages"] for seed in run] for run in runs], dtype=float) / (
        1 - quantiles
    )
    offsets = np.linspace(-0.3, 0.3, len(quantiles))
    for index, (quantile, offset) in enumerate(zip(quantiles, offsets, strict=True)):
        x, label = np.repeat(numbers + offset, lives.shape[1]), f"last {quantile:.0%}"
        panel.plot(x, lives[..., index].ravel(), ".", color=COLORS[index], ms=3, label=label)
    true_lives = [run[0]["life"] for run in runs]
    panel.hlines(true_lives, numbers - 0.45, numbers + 0.45, "k", linewidth=1, label="true life")
    panel.axvspan(training_count + 0.5, len(runs) + 0.5, color="k", alpha=0.06, label="held out")
    panel.set(xlabel="run", ylabel="life (s)", xticks=numbers, xlim=(0.5, len(runs) + 0.5))
    figure.legend(loc="outside lower center", ncols=7, markerscale=3)


def draw_classifier_curves(figure: Figure, splits: dict[str, dict[str, list[list[float]]]]) -> None:
    """Draw ROC and precision-recall curves, given on a uniform grid by split and classifier."""
    figure.set_size_inches(9.5, 3)
    panels = figure.subplots(1, 2 * len(splits), sharey=True).reshape(-1, 2)
    for (roc, precision), (title, curves) in zip(panels, splits.items(), strict=True):
        for color, (name, pair) in zip(COLORS, curves.items(), strict=False):
            for panel, curve in zip((roc, precision), pair, strict=True):
                panel.plot(np.linspace(0, 1, len(curve)), curve, color=color, label=name)
        roc.plot([0, 1], [0, 1], "k:", linewidth=1, label="random classifier")
        roc.set(title=f"{title}: ROC", xlabel="false positive rate", ylabel="true positive rate")
        precision.set(title=f"{title}: precision", xlabel="recall", ylabel="precision")
    figure.legend(*panels[0, 0].get_legend_handles_labels(), loc="outside lower center", ncols=5)


def draw_late_errors(
    figure: Figure,
    denominators: list[int],
    errors: dict[str, dict[str, list[float]]],
    bounds: list[tuple[float, tuple[int, ...]]],
) -> None:
    """Draw relative errors with 1/denominator of life remaining, by normalizer and unit.

    Each of `bounds` is a reported upper bound, with the denominators to which it applies.
    """
    figure.set_size_inches(9.5, 3.4)
    panels = figure.subplots(1, len(errors), squeeze=False)[0]
    for panel, (normalizer, units) in zip(panels, errors.items(), strict=True):
        width = 0.8 / len(units)
        for index, (unit, fractions) in enumerate(units.items()):
            x = np.arange(len(fractions)) - 0.4 + (index + 0.5) * width
            label = f"NASA's test {unit}"
            panel.bar(x, 100 * np.array(fractions), width, color=COLORS[index], label=label)
        percents = [100 * bound for bound, _ in bounds]
        starts, ends = ([denominators.index(span[i]) for _, span in bounds] for i in (0, -1))
        extents = np.subtract(starts, 0.5), np.add(ends, 0.5)
        panel.hlines(percents, *extents, "k", "--", linewidth=1, label="reported bound")
        panel.set_xticks(range(len(denominators)), [f"1/{number}" for number in denominators])
        panel.set(xlabel="fraction of life remaining", ylabel=f"measured error (% of {normalizer})")
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=6)

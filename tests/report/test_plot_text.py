"""Text that the font cannot draw is replaced by a key. matplotlib warns of any missing glyph."""

import re
from dataclasses import replace

import pandas as pd
import pytest
from helpers.task_factories import make_unit
from matplotlib.figure import Figure

import rulbench
from rulbench.report.forecast_plots import build_forecast_plot
from rulbench.task import cross_validation

pytestmark = pytest.mark.filterwarnings("error:Glyph")


def test_forecast_plot_gives_position_of_undrawable_unit():
    forecast = pd.DataFrame(
        {"unit": ["Müller 1", "泵-2", "पंप"], "driver": ["振动", "wear", None], "status": "ok"}
    ).assign(rul=5.0, low=1.0, high=9.0, extrapolated=False)
    plot, figure = build_forecast_plot(forecast, "循环", None), Figure()
    plot.draw(figure)
    labels = [label.get_text() for label in figure.axes[0].get_yticklabels()]
    assert labels == ["Müller 1", "no. 2 in forecast.csv (wear)", "no. 3 in forecast.csv"]
    assert plot.render_png().startswith(b"\x89PNG")


def test_task_page_has_key_to_undrawable_text(tmp_path):
    units = tuple(replace(make_unit("", life), id=f"泵{life}") for life in range(20, 32))
    fleet = rulbench.Fleet(rulbench.Facts("循环", 1.0, ("wear",)), units, cross_validation(units))
    task = rulbench.Task("pumps", "Pumps", lambda: fleet)
    rulbench.run(task, ["ridge"], out=tmp_path, debug=True)
    page = (tmp_path / "pumps.md").read_text("utf-8")
    assert re.search(r"In this plot, \\\[1\\\] is 泵\d\d, .* is 循环\.", page)

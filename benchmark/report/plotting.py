"""Plots. Each PNG stores a hash of its data, so that an unchanged plot is never redrawn."""

import io
from collections.abc import Callable
from functools import cache
from typing import Any, Concatenate

lazy from matplotlib import font_manager, rc_context
lazy from matplotlib.figure import Figure

from rulbench.results.hashing import compute_hash

PLOT_VERSION = 2
"""Increment after a change to any drawing code: a plot is redrawn only when its hash changes."""
COLORS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#777777")
BASELINE_LABEL = "sensor-free baseline"
FONT_FAMILY = "DejaVu Sans"
"""It ships with matplotlib, so a plot is the same on every machine."""
STYLE: Any = {
    "font.family": FONT_FAMILY,
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "grid.alpha": 0.25,
    "legend.frameon": False,
    "text.parse_math": False,
}


def is_drawable(text: str) -> bool:
    """Test whether the font has a glyph for every character of `text`."""
    return text.isascii() or set(map(ord, text.replace("\n", ""))) <= _load_code_points()


@cache
def _load_code_points() -> set[int]:
    return set(font_manager.get_font(font_manager.findfont(FONT_FAMILY)).get_charmap())


class PlotSpec:
    """A drawing function and its JSON-like arguments. The function sets the size of the Figure.

    A string that the font cannot draw is replaced by a label such as "[1]". `labels` is the key.
    """

    def __init__[**P](
        self, draw: Callable[Concatenate[Figure, P], None], *args: P.args, **kwargs: P.kwargs
    ) -> None:
        self.labels: dict[str, str] = {}
        args, kwargs = self._replace_undrawable((args, kwargs))
        self.draw: Callable[[Figure], None] = lambda figure: draw(figure, *args, **kwargs)
        self.content_hash = compute_hash(PLOT_VERSION, args, kwargs)

    def _replace_undrawable(self, value: Any) -> Any:
        if isinstance(value, str) and not is_drawable(value):
            return self.labels.setdefault(value, f"[{len(self.labels) + 1}]")
        if isinstance(value, dict):
            return dict(map(self._replace_undrawable, value.items()))
        if type(value) in (list, tuple):
            return type(value)(map(self._replace_undrawable, value))
        return value

    def render_png(self) -> bytes:
        buffer = io.BytesIO()
        with rc_context(STYLE):
            figure = Figure(layout="constrained")
            self.draw(figure)
            figure.savefig(buffer, format="png", dpi=100, metadata={"Comment": self.content_hash})
        return buffer.getvalue()


type Files = dict[str, str | PlotSpec]
"""Pages and plots, by path within the results directory."""

"""Causal smoothers: the value at a row depends on no later row."""

import numpy as np
lazy from scipy.signal import lfilter

from rulbench.core import Floats, Ints

MIN_SPIKE_HEIGHT = 0.2
"""On the health index, which runs from 0 to 1."""


def remove_spikes(health: Floats, height: float = MIN_SPIKE_HEIGHT) -> Floats:
    """Replace each reading farther than `height` from the median of the last three by it."""
    padded = np.concatenate([health[..., :1], health[..., :1], health], axis=-1)
    previous = padded[..., :-2], padded[..., 1:-1]
    median = np.clip(health, np.minimum(*previous), np.maximum(*previous))
    return np.where(np.abs(health - median) > height, median, health)


def compute_moving_average(values: Floats, span: float, rows: Ints) -> Floats:
    """Compute the exponential moving average at `rows`, with `span` rounded to whole rows."""
    decay = 1 - 1 / max(1, round(span))
    total = lfilter([1 - decay], [1, -decay], values, axis=-2)[..., rows, :]
    return np.asarray(total / (1 - decay ** (rows[:, None] + 1.0)))


def compute_initial_mean(values: Floats, length: int, rows: Ints) -> Floats:
    """Compute, at `rows`, the mean of the first `length` rows, or of the rows so far if fewer."""
    count = np.minimum(rows + 1, length)
    return np.asarray(values[:length].cumsum(axis=0)[count - 1] / count[:, None])


def fit_trailing_lines(values: Floats, rows: Ints, widths: Ints) -> tuple[Floats, Floats]:
    """Fit least-squares lines to the `widths` rows that end at each of `rows`.

    `widths` is (windows, rows). Return the end values and slopes, (windows, rows, channels) each.
    """
    sums = np.zeros((2, len(values) + 1, values.shape[1]))
    np.cumsum([values, values * np.arange(len(values))[:, None]], axis=1, out=sums[:, 1:])
    total, moment = sums[:, None, rows + 1] - sums[:, rows + 1 - widths]
    count = widths[:, :, None].astype(np.float64)
    center = rows[:, None] - (count - 1) / 2
    slope = (moment - total * center) / np.maximum(count * (count**2 - 1) / 12, 0.5)
    return total / count + slope * (count - 1) / 2, slope

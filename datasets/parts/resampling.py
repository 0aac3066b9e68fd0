"""Causal resampling onto a regular time grid: unlike interpolation, it uses no later reading."""

import numpy as np

from rulbench.core import Floats


def build_age_grid(life: float, step: float) -> Floats:
    """Build the positive multiples of `step` that are below `life`."""
    return step * np.arange(1.0, np.ceil(life / step))


def sample_latest_reading(time: Floats, values: Floats, ages: Floats) -> Floats:
    """Select the latest of `values` at each of `ages` (zero-order hold). `time` is ascending."""
    indices = np.searchsorted(time, ages, side="right") - 1
    if np.any(indices < 0):
        raise ValueError(f"ages must not be before the first reading, got {ages.min():g}")
    return values[indices]


def interpolate_crossing(time: Floats, values: Floats, threshold: float) -> float | None:
    """Interpolate when falling `values` first pass `threshold`. For a lifetime, never for a row."""
    crossings = np.flatnonzero(values < threshold)
    if not len(crossings):
        return None
    indices = [crossings[0], crossings[0] - 1]
    return float(np.interp(threshold, values[indices], time[indices]))


def compute_trailing_quantile(
    time: Floats, values: Floats, ends: Floats, width: float = 1.0, level: float = 0.5
) -> Floats:
    """Compute a quantile of the finite `values` in (end - width, end], for each of `ends`.

    `time` is ascending. An empty window gives NaN.
    """
    is_finite = np.isfinite(values)
    time, values = time[is_finite], np.append(values[is_finite], np.nan)
    starts, stops = (np.searchsorted(time, edge, side="right") for edge in (ends - width, ends))
    counts = stops - starts
    indices = starts[:, None] + np.arange(counts.max(initial=1))
    windows = np.sort(values[np.where(indices < stops[:, None], indices, -1)], axis=1)
    rank = level * np.maximum(counts - 1, 0)
    lower = windows[np.arange(len(ends)), np.floor(rank).astype(np.intp)]
    upper = windows[np.arange(len(ends)), np.ceil(rank).astype(np.intp)]
    return np.asarray(lower + (upper - lower) * (rank % 1))


def fill_forward(values: Floats) -> Floats:
    """Replace each NaN by the last valid value before it, or by 0 if there is none."""
    valid_indices = np.where(np.isnan(values), 0, np.arange(1, len(values) + 1))
    return np.asarray(np.append(0.0, values)[np.maximum.accumulate(valid_indices)])

"""Medians over seeds, which is how the 2023 paper summarizes its runs."""

from collections.abc import Iterable

import numpy as np

from rulbench.core import Floats
from rulbench.papers.dag.results import PaperMetrics, VariantsResult


def get_runs(seeds: Iterable[VariantsResult], method: str) -> list[PaperMetrics]:
    return [seed.methods[method] for seed in seeds]


def get_values(runs: Iterable[PaperMetrics], metric: str) -> Floats:
    return np.array([getattr(run, metric) for run in runs], dtype=float)


def compute_nanmedian(values: Floats) -> float:
    """Compute `np.nanmedian`, without its warning when every value is NaN."""
    values = values[~np.isnan(values)]
    return float(np.median(values)) if len(values) else np.nan


def compute_median(runs: Iterable[PaperMetrics], metric: str) -> float:
    return compute_nanmedian(get_values(runs, metric))

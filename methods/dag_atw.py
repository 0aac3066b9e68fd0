"""Adaptable time windows (ATW) for the DAG network (Borst and Verhagen 2023)."""

import math
from dataclasses import dataclass

import numpy as np

from rulbench.core import History, Ints, Prediction, Training
from rulbench.methods.dag import Dag
from rulbench.survival.lifetime import estimate_median_steps

MAX_WINDOW_COUNT = 15
WINDOW_LIFE_FRACTION = 0.225
"""The longest window as a fraction of the median life: the paper's 45 cycles in 200."""


@dataclass
class DagAtw(Dag):
    """One DAG network per window length; the longest that fits predicts (Borst and Verhagen 2023).

    The windows have 3, 6, ..., 45 cycles, so the method predicts from the third row on. Each
    network trains on every row at which its window is full.

    Deviations from the paper, in addition to those of `dag`: there are fewer windows where lives
    are short. Where lives are long, a cycle is the mean of several rows, and the first row pads
    the shortest window.

    Parameters
    ----------
    steps, best_epoch, optimiser, scaling, age, covariates
        As in `dag`.
    shortest_until : int, default 0
        The shortest window predicts at least this many initial rows of a history.

    References
    ----------
    N. Borst and W. J. C. Verhagen, Introducing CNN-LSTM network adaptations to improve remaining
    useful life prediction of complex systems, The Aeronautical Journal 127:2143-2153, 2023,
    doi:10.1017/aer.2023.84.
    """

    name = "dag-atw"
    authors = "The rulbench authors"
    citation = (
        "N. Borst and W. J. C. Verhagen, Introducing CNN-LSTM network adaptations to improve "
        "remaining useful life prediction of complex systems, The Aeronautical Journal "
        "127:2143-2153, 2023"
    )
    url = "https://doi.org/10.1017/aer.2023.84"
    family = "dag-atw"

    shortest_until: int = 0

    def predict(self, history: History, rows: Ints) -> Prediction:
        is_too_long = rows[:, None] < np.maximum(self.model.first_rows[:-1], self.shortest_until)
        rul = self.model.predict(history, rows, np.count_nonzero(is_too_long, axis=1))
        return Prediction(rul, abstain=rows < self.model.first_rows[-1])

    def _choose_windows(self, data: Training) -> tuple[int, tuple[int, ...], tuple[int, ...]]:
        max_rows = max(WINDOW_LIFE_FRACTION * estimate_median_steps(data), data.facts.window or 1)
        stride = max(1, round(max_rows / (3 * MAX_WINDOW_COUNT)))
        slice_counts = range(min(MAX_WINDOW_COUNT, math.ceil(max_rows / (3 * stride))), 0, -1)
        first_rows = (*(3 * stride * count - 1 for count in slice_counts[:-1]), 2)
        return stride, tuple(slice_counts), first_rows


@dataclass
class DagAtw11(DagAtw):
    """`dag-atw` with the shortest window through cycle 11.

    `dag-atw` documents the parameters and the reference. Here `shortest_until` defaults to 11.
    """

    name = "dag-atw11"
    authors = "The rulbench authors"
    on_boards = False

    shortest_until: int = 11


@dataclass
class DagAtw14(DagAtw):
    """`dag-atw` with the shortest window through cycle 14.

    `dag-atw` documents the parameters and the reference. Here `shortest_until` defaults to 14.
    """

    name = "dag-atw14"
    authors = "The rulbench authors"
    on_boards = False

    shortest_until: int = 14

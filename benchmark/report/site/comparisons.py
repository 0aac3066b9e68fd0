"""The test of `rulbench compare`, for every pair of results at once."""

from collections.abc import Sequence
from itertools import batched

import numpy as np

from rulbench.evaluation.significance import PLANNED_ALPHA, compute_percentile_interval
from rulbench.report.task_ranking import Leaderboard, LeaderboardEntry, drop_last_bits

SIGNIFICANT, TOO_FEW_UNITS, NOT_SIGNIFICANT = range(3)
VERDICTS = ("{} is significantly lower", "too few units", "not significant")
"""By the constants above. The browser fills in the method."""
BATCH_SIZE = 256
"""Pairs per array operation. Each pair needs about 70 kB of permutations and bootstrap samples."""


def compare_pairs(
    leaderboard: Leaderboard, entries: Sequence[LeaderboardEntry]
) -> list[list[float]]:
    """Compare each pair (a, b) of `entries` in which a's loss is at least b's.

    A row has the indices of a and b, `rulbench.compare`'s columns difference, low, high, p,
    p_two_sided, a_lower and b_lower, rounded as the command prints them, and an index of
    `VERDICTS`. The browser gets the pair (b, a) by changing signs.
    """
    groups, view, metric = leaderboard.groups, leaderboard.task.view, leaderboard.task.metric
    indices = np.flatnonzero([entry.has_unit_losses(view, metric) for entry in entries])
    if len(groups) < 2 or len(indices) < 2:
        return []
    tested = [entries[index] for index in indices.tolist()]
    values = np.array([entry.loss for entry in tested])
    unit_losses = np.column_stack([entry.get_unit_losses(view, metric) for entry in tested])
    samples = leaderboard.bootstrap_values(view, [(entry, metric) for entry in tested])
    pairs = np.argwhere((values[:, None] >= values) & ~np.eye(len(tested), dtype=bool))
    no_difference = TOO_FEW_UNITS if 0.5 ** len(groups) > PLANNED_ALPHA else NOT_SIGNIFICANT
    rows: list[list[float]] = []
    for batch in batched(pairs, BATCH_SIZE, strict=False):
        a, b = np.transpose(batch)
        differences = unit_losses[:, a] - unit_losses[:, b]
        low, high = compute_percentile_interval(samples[:, a] - samples[:, b])
        p_values = groups.compute_p_values(differences)
        columns = [
            indices[a].tolist(),
            indices[b].tolist(),
            *(list(map(_round_difference, x)) for x in (values[a] - values[b], low, high)),
            *([round(p, 4) for p in x.tolist()] for x in (p_values, np.minimum(2 * p_values, 1))),
            *(groups.count_positive_groups(x).tolist() for x in (-differences, differences)),
            np.where(p_values <= PLANNED_ALPHA, SIGNIFICANT, no_difference).tolist(),
        ]
        rows += map(list, zip(*columns, strict=True))
    return rows


def _round_difference(value: float) -> float:
    return float(f"{drop_last_bits(value):.4g}")

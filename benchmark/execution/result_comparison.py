"""Comparison of a stored result with refits: to rounding, or within the refits' own spread."""

import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from rulbench.core import EvaluationConfig, Floats
from rulbench.execution.replay import RELATIVE_TOLERANCE
from rulbench.results.records import MethodResult, MetricTable

FOUR_DIGIT_TOLERANCE = 1.1e-3
"""One unit in the last place of a value that is stored to four significant digits."""
OPTIONAL_SERIES = ("fold_losses", "first_fold_totals")
"""An earlier release did not store these, so a record may lack them."""
MAX_DEVIATIONS, MAX_UNIT_LOSS_DEVIATIONS = 5.0, 3.0
"""In standard deviations between refits. The mean difference over all test units varies less."""
RANKING_FLOOR, OTHER_FLOOR = 0.005, 0.1
"""Fractions of the value that are added to the limit. A few refits can miss a rare event."""
UNIT_FLOOR = 2
"""A metric that counts units may also differ by this many of them."""


class Key(NamedTuple):
    """Identifies a list of numbers in a record."""

    field: str
    group: str = ""
    """A view, or the id of a plotted unit."""
    name: str = ""

    def __str__(self) -> str:
        return ".".join(filter(None, self))


def list_series(result: MethodResult) -> dict[Key, Floats]:
    """List every number that pages show or tests use, except the timings. None becomes NaN."""
    tables: dict[str, MetricTable[Any]] = {
        "totals": {view: values for view, values in result.totals.items() if view != "all"},
        "unit_losses": result.unit_losses,
        "unit_counts": result.unit_counts,
        "first_fold_totals": result.first_fold_totals or {},
        "trajectories": {name: vars(each) for name, each in result.trajectories.items()},
    }
    series = {
        Key(field, group, name): values
        for field, table in tables.items()
        for group, lists in table.items()
        for name, values in lists.items()
    }
    series |= {Key(name): getattr(result, name) for name in ("fold_losses", "last_predictions")}
    return {
        key: np.array(v, dtype=float, ndmin=1) for key, v in series.items() if v not in (None, [])
    }


def compare_to_rounding(
    stored: MethodResult, refit: MethodResult, tolerance: float = RELATIVE_TOLERANCE
) -> str:
    """Describe the first number that differs, or return an empty string.

    If `refit` has only the first few seeds, the values that average over seeds are not compared.
    """
    old, new, seed_count = list_series(stored), list_series(refit), len(refit.seeds)
    for key in old | new:
        is_by_seed = key.field in ("totals", "fold_losses", "first_fold_totals")
        if seed_count < len(stored.seeds) and not is_by_seed:
            continue
        if key not in old and _is_optional(key):
            continue
        if key not in old or key not in new:
            return f"only the {'record' if key in old else 'refit'} has {key}"
        before, after = old[key][:seed_count] if is_by_seed else old[key], new[key]
        if before.shape != after.shape:
            return f"{key} has {before.size} values, and the refit has {after.size}"
        rounding = 0 if is_by_seed else FOUR_DIGIT_TOLERANCE
        floor = tolerance * _compute_mean(np.abs(after)) + 1e-9
        differs = ~np.isclose(before, after, rounding, floor, equal_nan=True)
        if differs.any():
            index = ", ".join(map(str, np.argwhere(differs)[0]))
            was, now = before[differs][0], after[differs][0]
            return f"{key}[{index}] is {was:g}, and the refit gives {now:g}"
    return ""


class RefitSpread:
    """Refits of a method that is not repeatable, each on one seed, as a sample of its results.

    On another machine, rounding can send each fit as far as a new seed would. A stored result is
    therefore treated as an independent sample from the same distribution.
    """

    def __init__(self, refits: Sequence[MethodResult], goal: EvaluationConfig) -> None:
        self.refits = [list_series(refit) for refit in refits]
        self.ranking_key = Key("totals", goal.view, goal.metric)

    def compute_margin(self, seed_count: int) -> float:
        """Compute the largest accepted difference in the ranking metric, as a fraction of it."""
        mean, limit = self._compute_limit(self.ranking_key, seed_count)
        return limit / float(mean[0])

    def compare_result(self, stored: MethodResult) -> str:
        """Describe the first number that is outside its limit, or return an empty string."""
        series = list_series(stored)
        for key in self.refits[0]:
            if key not in series and not _is_optional(key) and all(key in r for r in self.refits):
                return f"only the refit has {key}"
        for key, values, seed_count in self._list_comparisons(series, len(stored.seeds)):
            if not any(key in refit for refit in self.refits):
                return f"only the record has {key}"
            mean, limit = self._compute_limit(key, seed_count)
            if values.shape != mean.shape:
                return f"{key} has {values.size} values, and the refit has {mean.size}"
            values = _rescale_values(key, values)
            is_missing = np.isnan(self._stack_refits(key))
            if (np.isnan(values) != is_missing).all(axis=0).any():
                return f"{key} lacks other values than the refits do"
            differences = mean - values
            if key.name == "score":  # One late prediction can raise it by any factor.
                differences = np.maximum(differences, 0)
            if (distance := _compute_mean(np.abs(differences))) > limit:
                return f"{key} is {distance / limit:.2g} times as far from the refits as is allowed"
        return ""

    def _list_comparisons(
        self, series: dict[Key, Floats], seed_count: int
    ) -> Iterator[tuple[Key, Floats, int]]:
        """Yield the values to compare with one refit's, and how many seeds they average."""
        for key, values in series.items():
            if key.field in ("totals", "fold_losses"):
                yield key, values.mean(axis=0, keepdims=True), seed_count
            elif key.field != "first_fold_totals":  # Only replays read those.
                yield key, values, seed_count
            if key == self.ranking_key:
                yield from ((key, values[[index]], 1) for index in range(seed_count))

    def _stack_refits(self, key: Key) -> Floats:
        return np.array([refit[key] for refit in self.refits if key in refit])

    def _compute_limit(self, key: Key, seed_count: int) -> tuple[Floats, float]:
        """Compute the refits' mean, and the mean absolute difference from it that is allowed."""
        samples = np.ma.masked_invalid(_rescale_values(key, self._stack_refits(key)))
        mean = samples.mean(axis=0).filled(np.nan)
        deviation = _compute_mean(samples.std(axis=0, ddof=1).filled(np.nan))
        deviation *= math.sqrt(1 / seed_count + 1 / len(samples))
        size = _compute_mean(np.abs(mean))
        if key[1:] == self.ranking_key[1:]:
            floor = RANKING_FLOOR * size
        else:
            (unit_count,) = self.refits[0].get(key._replace(field="unit_counts"), [math.inf])
            floor = OTHER_FLOOR * size + UNIT_FLOOR / unit_count
        multiple = MAX_UNIT_LOSS_DEVIATIONS if key.field == "unit_losses" else MAX_DEVIATIONS
        return mean, multiple * deviation + floor + 1e-9


def _rescale_values(key: Key, values: Floats) -> Floats:
    """Take the logarithm of the PHM08 score, which is exponential in the error."""
    is_score = key.name == "score" and key.field != "unit_counts"
    return np.log1p(np.maximum(values, 0)) if is_score else values


def _is_optional(key: Key) -> bool:
    return key.field in OPTIONAL_SERIES or key.name in OPTIONAL_SERIES


def _compute_mean(values: Floats) -> float:
    """Compute the mean of the values that are not NaN, or 0 if there are none."""
    return float(np.nansum(values)) / max(1, int(np.count_nonzero(~np.isnan(values))))

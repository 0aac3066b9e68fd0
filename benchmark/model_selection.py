"""Group-wise cross-validation within the training data: folds and out-of-fold predictions."""

import copy
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import compress

import numpy as np

from rulbench.core import Bools, Floats, Ints, Method, Training, Unit
from rulbench.task import split_for_validation

type InnerFold = tuple[Training, Sequence[Unit]]
"""The training data of one inner fold, and the units held out from it."""


def collect_groups(units: Iterable[Unit]) -> set[str]:
    """Return the units' distinct groups. A unit with no group is a group of its own."""
    return {unit.group or unit.id for unit in units}


def compute_group_indices(units: Sequence[Unit], split_single_group: bool = True) -> Ints:
    """Number the units' groups from 0, in order of first appearance.

    With `split_single_group`, units that all share one group get an index each.
    """
    indices: dict[str, int] = {}
    groups = [indices.setdefault(unit.group or unit.id, len(indices)) for unit in units]
    return np.arange(len(units)) if split_single_group and len(indices) < 2 else np.array(groups)


def split_group_folds(groups: Ints, fold_count: int) -> list[Bools]:
    """Assign group indices to folds in rotation, and return each non-empty fold's held-out mask."""
    folds = groups % fold_count
    return [folds == fold for fold in np.unique(folds)]


def split_inner_folds(data: Training, fold_count: int) -> list[InnerFold]:
    """Split the training data into at most `fold_count` group-wise folds.

    Right-censored units are held out like failed units, unless the censoring is informative: they
    are then in the training data of every fold. A fold that leaves fewer than two failed training
    units is omitted.
    """
    units = data.units + data.survivors
    always_trained = () if data.survivors else data.censored + data.censored_validation
    groups = compute_group_indices(units, split_single_group=False)
    folds: list[InnerFold] = []
    for is_held_out in split_group_folds(groups, fold_count):
        train_units = list(compress(units, ~is_held_out))
        if sum(unit.life is not None for unit in train_units) > 1:
            train, validation = split_for_validation(train_units)
            train_data = data.subset([*train, *always_trained], validation)
            folds.append((train_data, tuple(compress(units, is_held_out))))
    return folds


def predict_out_of_fold(
    fit_and_predict: Callable[[Bools], Floats], groups: Ints, fold_count: int
) -> Floats:
    """Predict each row of an array with a model that was fitted without the row's group.

    `fit_and_predict` takes a fold's held-out mask, and returns the predictions for those rows
    along its last axis.
    """
    masks = split_group_folds(groups, fold_count)
    fold_predictions = [fit_and_predict(mask) for mask in masks]
    predictions = np.empty((*fold_predictions[0].shape[:-1], len(groups)))
    for mask, values in zip(masks, fold_predictions, strict=True):
        predictions[..., mask] = values
    return predictions


def iterate_out_of_fold[Model, Item](
    folds: Iterable[tuple[Training, Iterable[Item]]],
    fit: Callable[[Training], Model],
    should_stop: Callable[[], bool] = lambda: False,
) -> Iterator[tuple[Model, Item]]:
    """Yield each held-out item with the model fitted on its fold's training data.

    A fold is fitted only when the iteration reaches it. `should_stop` is called after each fold.
    """
    for train_data, held_out_items in folds:
        model = fit(train_data)
        for item in held_out_items:
            yield model, item
        if should_stop():
            return


def fit_copy[M: Method](method: M, data: Training, seed: int) -> tuple[M, float]:
    """Fit a copy of `method`, and return it with its fit time in seconds, reused work included."""
    method = copy.deepcopy(method)
    data = replace(data, reused_seconds=[])
    if not method.uses_censored:
        data = replace(data, censored=(), censored_validation=())
    start = time.perf_counter()
    method.fit(data, seed)
    return method, time.perf_counter() - start + sum(data.reused_seconds)

"""What the dissertation's experiments store about the predictions for one test unit."""

from collections.abc import Mapping, Sequence

import numpy as np

from rulbench.censoring import truncate_before_failure
from rulbench.core import Floats, Method, Unit
from rulbench.evaluation.predictions import predict_validated
from rulbench.methods.quantile_lstm import QuantileLSTM
from rulbench.papers.dissertation.results import Firings, UnitPredictions
from rulbench.results.records import round_for_json


def get_unit(units: Sequence[Unit], unit_id: str) -> Unit:
    return next(unit for unit in units if unit.id == unit_id)


def predict_at_ruls(fitted: Mapping[str, Method], unit: Unit, ruls: Floats) -> UnitPredictions:
    """Predict with each method, at the time steps whose true RUL is nearest to `ruls`."""
    history, true_rul = truncate_before_failure(unit)
    rows = np.abs(true_rul[:, None] - ruls).argmin(axis=0)
    predictions = {
        name: round_for_json(predict_validated(method, history).point[rows], 4)
        for name, method in fitted.items()
    }
    return UnitPredictions(unit.end, round_for_json(true_rul[rows]), predictions)


def find_firings(ensemble: QuantileLSTM, unit: Unit) -> Firings:
    """Find the age at which each classifier fires, and the ensemble's prediction at that age."""
    history, _ = truncate_before_failure(unit)
    rows = ensemble.find_firing_rows(history)
    ages_and_ruls = history.time[rows], predict_validated(ensemble, history).point[rows]
    ages, ruls = np.where(rows >= 0, ages_and_ruls, np.nan)
    return Firings(unit.end, round_for_json(ages), round_for_json(ruls, 4))

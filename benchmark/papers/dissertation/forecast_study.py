"""The experiments on module 23 alone: each seed's predictions, and the device's readings."""

from collections.abc import Sequence

import numpy as np

from rulbench.core import Method, Training, Unit
from rulbench.evaluation.baseline import BASELINES, select_baseline
from rulbench.methods.boosting import Boosting
from rulbench.methods.dag import Dag
from rulbench.methods.dag_atw import DagAtw
from rulbench.methods.dag_subnet import DagSubnet
from rulbench.methods.dcnn import Dcnn
from rulbench.methods.ekf import ExtendedKalman
from rulbench.methods.forest import Forest
from rulbench.methods.gpr import GaussianProcess
from rulbench.methods.hazard import Hazard
from rulbench.methods.particle_filter import ParticleFilter
from rulbench.methods.quantile_lstm import QuantileLSTM
from rulbench.methods.quantile_lstm_soft import QuantileLSTMSoft
from rulbench.methods.seq2seq_lstm import Seq2SeqLSTM
from rulbench.methods.tcn import Tcn
from rulbench.methods.transformer import Transformer
from rulbench.methods.wear_boost import WearBoost
from rulbench.model_selection import fit_copy
from rulbench.papers.dissertation.results import ForecastResult, Readings
from rulbench.papers.dissertation.unit_predictions import find_firings, get_unit, predict_at_ruls
from rulbench.results.records import round_for_json

EXTRAPOLATORS = GaussianProcess, ExtendedKalman, ParticleFilter
OTHER_METHODS: tuple[Method, ...] = (
    Boosting(),
    Dag(),
    DagAtw(),
    DagSubnet(),
    Dcnn(),
    Forest(),
    Hazard(),
    QuantileLSTMSoft(),
    Seq2SeqLSTM(),
    Tcn(),
    Transformer(),
    WearBoost(),
)
"""The methods that depend on the seed. A leaderboard stores only their mean prediction."""


def predict_module(
    data: Training, test_units: Sequence[Unit], seed: int, module: str, ruls: Sequence[float]
) -> ForecastResult:
    """Fit every method as its leaderboard does, and predict `module` at each true RUL in `ruls`."""
    methods = {method.name: method for method in (*BASELINES, *OTHER_METHODS)}
    for cls in EXTRAPOLATORS:
        methods[cls.name] = cls(calibrate=False)
        methods[f"{cls.name}:prior=vague"] = cls(prior="vague", calibrate=False)
    ensemble, unit = fit_copy(QuantileLSTM(), data, seed)[0], get_unit(test_units, module)
    fitted = {name: fit_copy(method, data, seed)[0] for name, method in methods.items()}
    return ForecastResult(
        seed=seed,
        levels=round_for_json(ensemble.levels),
        reference=select_baseline(data).name,
        timed=predict_at_ruls({ensemble.name: ensemble, **fitted}, unit, np.array(ruls)),
        firings={module: find_firings(ensemble, unit)},
    )


def extract_readings(data: Training, test_units: Sequence[Unit], module: str) -> Readings:
    """Extract the channels of `module` that its page plots."""
    history = get_unit(test_units, module).history
    channels = dict(zip(data.facts.sensors, history.sensors.T, strict=True))
    return Readings(
        age=round_for_json(history.time),
        indicator=round_for_json(channels["resistance_rise"], 3),
        temperature=round_for_json(channels["flange_temperature"], 3),
    )

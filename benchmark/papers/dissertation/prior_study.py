"""The experiment on whether a vague prior helps the filters on the MOSFETs."""

from collections.abc import Sequence
from itertools import product

import numpy as np

from rulbench.censoring import truncate_before_failure
from rulbench.core import Training, Unit
from rulbench.evaluation.baseline import select_baseline
from rulbench.evaluation.predictions import predict_validated
from rulbench.methods.ekf import ExtendedKalman
from rulbench.methods.gpr import GaussianProcess
from rulbench.methods.particle_filter import ParticleFilter
from rulbench.model_selection import fit_copy
from rulbench.papers.dissertation.results import PriorResult, PriorTrial


def compare_priors(data: Training, test_units: Sequence[Unit], seed_count: int) -> PriorResult:
    """Evaluate both priors on one fold. As on a leaderboard, the baseline is the fallback."""
    baseline = fit_copy(select_baseline(data), data, 0)[0]
    trials = []
    classes = GaussianProcess, ExtendedKalman, ParticleFilter
    for cls, prior in product(classes, ("fleet", "vague")):
        method = cls(prior=prior, calibrate=False)
        seeds = range(seed_count if method.stochastic else 1)
        fits = [fit_copy(method, data, seed)[0] for seed in seeds]
        for unit in test_units:
            history, true_rul = truncate_before_failure(unit)
            fallback = predict_validated(baseline, history)
            by_seed = [predict_validated(fit, history).fill_abstentions(fallback) for fit in fits]
            mae = np.mean([np.abs(predictions.point - true_rul) for predictions in by_seed])
            trials.append(PriorTrial(method.name, prior, unit.id, float(f"{mae:.4g}")))
    return PriorResult(trials)

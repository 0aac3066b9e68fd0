"""The weights of `auto`'s members: fitted to held-out errors, and shrunk toward a prior."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
lazy from scipy.optimize import minimize
lazy from scipy.special import log_softmax, softmax

from rulbench.core import Floats
from rulbench.methods.parts.ensemble.held_out_risks import HeldOutRisks
from rulbench.methods.parts.ensemble.out_of_fold import OutOfFoldPredictions

POINT_PENALTY, CURVE_PENALTY = 0.5, 1.0
"""The penalty on divergence from the prior weights, relative to the loss of one group."""
NON_CONSENSUS_PRIOR_WEIGHT = 0.1
"""Relative to 1 for each consensus member."""
GAIN_Z_THRESHOLDS = (2.0, 3.0)
"""Fitted weights replace the consensus as their gain rises between these many standard errors."""
MIN_FAILED_GROUPS = 9
"""With fewer groups that contain a failure, no gain is considered significant."""
MIN_POINT_WEIGHT, MIN_CURVE_WEIGHT = 0.04, 0.1
"""Smaller weights are dropped. A small weight on a diffuse curve widens an interval greatly."""
MIN_LIKELIHOOD = 1e-6

type Weights = Mapping[str, float]
"""By member name."""
type Loss = Callable[[Floats], tuple[float, Floats]]
"""A function from weights to a loss in nats per group, and its gradient."""


@dataclass(frozen=True)
class Blend:
    """A weighted mean of members. The remaining weight goes to the median of the `consensus`."""

    consensus: Sequence[str]
    weights: Weights

    def combine_members(self, values: Mapping[str, Floats]) -> Floats:
        total = sum(weight * values[name] for name, weight in self.weights.items())
        if self.consensus:
            median = np.median([values[name] for name in self.consensus], axis=0)
            total = total + self.consensus_weight * median
        return np.asarray(total)

    @property
    def consensus_weight(self) -> float:
        return 1 - sum(self.weights.values())

    def __str__(self) -> str:
        terms = [f"{weight:.0%} {name}" for name, weight in self.weights.items()]
        if self.consensus_weight >= 0.005:
            percentage = f"{self.consensus_weight:.0%} " if terms else ""
            terms.append(f"{percentage}the median of {', '.join(self.consensus)}")
        return " + ".join(terms)


def fit_shrunk_blend(
    held_out: OutOfFoldPredictions, consensus: Sequence[str], metric: str
) -> Blend:
    """Move from the consensus toward fitted weights, as far as their gain is significant.

    A few long-lived units cause most of a fleet's error, so weights fitted on tens of units tend
    to overfit those units.
    """
    if held_out.failed_group_count < MIN_FAILED_GROUPS:
        return Blend(consensus, {})
    prior = {n: 1 if n in consensus else NON_CONSENSUS_PRIOR_WEIGHT for n in held_out.points}
    fitted = _fit_point_weights(held_out, prior, metric)
    consensus_losses, fitted_losses = (
        held_out.compute_losses(blend.combine_members(held_out.points), metric)
        for blend in (Blend(consensus, {}), Blend((), fitted))
    )
    gains = np.bincount(held_out.group, consensus_losses - fitted_losses)
    standard_error = gains.std() / np.sqrt(len(gains) - 3) or np.inf
    step_size = float(np.interp(gains.mean() / standard_error, GAIN_Z_THRESHOLDS, (0, 1)))
    weights = {name: step_size * weight for name, weight in fitted.items()}
    return Blend(consensus, {name: w for name, w in weights.items() if w >= MIN_POINT_WEIGHT})


def _fit_point_weights(held_out: OutOfFoldPredictions, prior: Weights, metric: str) -> Weights:
    """Fit the convex combination of point estimates with the lowest RMSE or MAE."""
    errors = np.column_stack([held_out.points[name] - held_out.target for name in prior])
    errors /= np.abs(errors).mean() or 1
    row_weight = held_out.weight / held_out.weight.sum()
    power = 2 if metric == "rmse" else 1

    def compute_loss(weights: Floats) -> tuple[float, Floats]:
        error = errors @ weights
        magnitude = np.hypot(error, 1e-3)  # A differentiable absolute value.
        total = row_weight @ magnitude**power
        gradient = (row_weight * error * magnitude ** (power - 2)) @ errors / total
        return np.log(total) / power, gradient

    penalty = POINT_PENALTY / held_out.failed_group_count
    return prune_weights(_optimize_weights(compute_loss, prior, penalty), MIN_POINT_WEIGHT)


def fit_curve_weights(
    risks: HeldOutRisks, prior: Weights, group_count: int, min_weight: float = MIN_CURVE_WEIGHT
) -> Weights:
    """Fit the mixture of survival curves whose risks have the lowest log loss.

    `group_count` is the number of held-out groups that contain a failure.
    """
    likelihoods = np.column_stack([risks.compute_likelihood(name) for name in prior])
    likelihoods += MIN_LIKELIHOOD
    weight = risks.weight.ravel()

    def compute_loss(weights: Floats) -> tuple[float, Floats]:
        mixture = likelihoods @ weights
        return float(-weight @ np.log(mixture)), -(weight / mixture) @ likelihoods

    fitted = _optimize_weights(compute_loss, prior, CURVE_PENALTY / group_count)
    return prune_weights(fitted, min_weight)


def prune_weights(weights: Weights, min_fraction: float) -> Weights:
    """Drop weights below `min_fraction` of the total, except the largest; sort and normalize."""
    floor = min(min_fraction * sum(weights.values()), max(weights.values(), default=0))
    kept = sorted((name for name in weights if weights[name] >= floor), key=lambda n: -weights[n])
    return {name: weights[name] / sum(weights[name] for name in kept) for name in kept}


def _optimize_weights(compute_loss: Loss, prior: Weights, penalty: float) -> Weights:
    """Minimize the loss plus `penalty` times the Kullback-Leibler divergence from the prior."""
    log_prior = log_softmax(np.log(list(prior.values())))

    def compute_objective(logits: Floats) -> tuple[float, Floats]:
        log_weights = log_softmax(logits)
        weights = np.exp(log_weights)
        value, gradient = compute_loss(weights)
        gradient = gradient + penalty * (log_weights - log_prior)
        value += penalty * float(weights @ (log_weights - log_prior))
        return value, weights * (gradient - weights @ gradient)

    result = minimize(compute_objective, log_prior, jac=True, method="BFGS", options={"gtol": 1e-6})
    return dict(zip(prior, softmax(result.x).tolist(), strict=True))

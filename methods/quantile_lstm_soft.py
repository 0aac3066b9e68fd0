"""Our extension of Saadon (2021): the life-quantile classifiers, decoded as a distribution."""

import math
from dataclasses import dataclass

import numpy as np

from rulbench.core import Floats, History, Ints, Prediction, Training
from rulbench.methods.quantile_lstm import QuantileLSTM
from rulbench.survival.lifetime import ConditionalSurvival

MIN_PRIOR_RATIO = 1e-12
"""A bin keeps this multiple of its prior probability, so that the bins never sum to 0."""


@dataclass
class QuantileLSTMSoft(QuantileLSTM):
    """Our extension of `quantile-lstm`: its classifiers' probabilities give a survival curve.

    This decoding rule is not in the dissertation. The classifiers are those of `quantile-lstm`,
    and a run of both methods trains them once. No classifier fires, so the method never abstains,
    and a false positive affects only its own row.

    At age t, the classifier for the last fraction q of life estimates P(RUL <= t q / (1 - q)).
    These times divide the RUL into bins. At each row:

    1. Each probability is limited to that of the next larger q. Their differences are the bins'
       probabilities.
    2. The prior is the sensor-free lifetime distribution, given the age and the covariates. Each
       bin is limited to sqrt(failed training units) times its prior probability, and the bins are
       normalized. This shrinks classifiers that were trained on few units toward the prior.
    3. Within a bin, the RUL follows the prior. This includes the unbounded last bin, which holds
       nearly all the probability in the first half of life.

    The point estimate minimizes the task's expected error under the resulting survival curve. See
    docs/networks.md.

    Parameters
    ----------
    preset, quantiles, age, covariates, epochs
        The classifiers' settings, as in `quantile-lstm`. A preset's threshold and smoothing do not
        apply, and the prior always uses the age and the covariates.

    References
    ----------
    Y. Saadon, Quantile-based LSTM remaining useful life predictor, PhD dissertation, University of
    Maryland, 2021. The source of the classifiers.
    """

    name = "quantile-lstm-soft"
    authors = "The rulbench authors"
    citation = f"The rulbench authors' extension of {QuantileLSTM.citation}"
    trains_on_validation = True
    note = (
        "the rulbench authors' extension of quantile-lstm, which is not in the dissertation. Its "
        "decoding rule was developed on rulbench's tasks, using the training units of one fold of "
        "each."
    )

    def fit(self, data: Training, seed: int) -> None:
        super().fit(data, seed)
        self.prior, self.max_prior_ratio = ConditionalSurvival(data), math.sqrt(len(data.units))

    def predict(self, history: History, rows: Ints) -> Prediction:
        logits = self.networks.predict(self.weights, self.features.transform(history), rows)
        age, table = history.time[rows], self.prior.get_table(history.covariates)
        bin_edges = np.outer(np.maximum(age, 0), self.levels / (1 - self.levels))
        prior_at_edges = np.exp(self.prior.compute_log_survival(age, bin_edges, table))
        prior_curves = np.exp(self.prior.compute_log_survival(age, self.prior.times, table))
        curves = reweight_survival(
            prior_curves, prior_at_edges, 1 - logits.sigmoid().numpy(), self.max_prior_ratio
        )
        return self.prior.build_prediction(age, curves)


def reweight_survival(
    prior_curves: Floats, prior_at_edges: Floats, predicted_at_edges: Floats, max_ratio: float
) -> Floats:
    """Give each bin of RUL its predicted probability, and keep the prior's shape within the bin.

    All arrays hold survival probabilities. `prior_curves` and the result have shape (rows, times).
    The other two have shape (rows, edges), with the bin edges in descending order of time.
    """
    predicted = np.diff(np.maximum.accumulate(predicted_at_edges, axis=1), prepend=0, append=1)
    prior = np.diff(prior_at_edges, prepend=0, append=1)
    survival = np.clip(predicted, MIN_PRIOR_RATIO * prior, max_ratio * prior).cumsum(axis=1)
    curves = np.empty_like(prior_curves)
    for row, knots in enumerate(survival / survival[:, -1:]):
        curves[row] = np.interp(prior_curves[row], [0, *prior_at_edges[row], 1], [0, *knots])
    return curves

"""Sub-network learning for the DAG network (Borst and Verhagen 2023)."""

from dataclasses import dataclass, replace

import numpy as np

from rulbench.censoring import Targets
from rulbench.core import History, Ints, Prediction, Training
from rulbench.errors import ConfigurationError
from rulbench.methods.dag import LEARNING_RATE, Dag
from rulbench.methods.dag_atw import DagAtw
from rulbench.survival.lifetime import estimate_median_life

PAPER_BOUNDS = 30, 100
PAPER_CAP = 125


@dataclass
class DagSubnet(Dag):
    """A DAG network selects a life stage, whose sub-network predicts (Borst and Verhagen 2023).

    The primary network is that of `dag`. Two bounds on its predicted RUL divide life into a
    critical, a degrading and a healthy stage. Each sub-network trains on the windows that the
    primary network assigns to its stage.

    Deviations from the paper, in addition to those of `dag`: the default bounds scale with the
    task. Sub-networks start from the primary network's weights, and train for half as many steps
    at a fifth of the learning rate.

    Parameters
    ----------
    steps, best_epoch, optimiser, scaling, age, covariates
        As in `dag`.
    bounds : tuple of two floats, optional
        The lower and the upper RUL bound, in time units. The default is the paper's 30 and 100,
        scaled from its cap of 125 to the task's cap or horizon, or else to the median life.
    margin : float, default 0
        A primary prediction within this many time units of a bound is returned unchanged.

    Attributes
    ----------
    stage_bounds : tuple of two floats
        After `fit`: the bounds in use.

    References
    ----------
    N. Borst and W. J. C. Verhagen, Introducing CNN-LSTM network adaptations to improve remaining
    useful life prediction of complex systems, The Aeronautical Journal 127:2143-2153, 2023,
    doi:10.1017/aer.2023.84.
    """

    name = "dag-subnet"
    authors = "The rulbench authors"
    citation, url = DagAtw.citation, DagAtw.url

    bounds: tuple[float, float] | None = None
    margin: float = 0.0

    def fit(self, data: Training, seed: int) -> None:
        cap = Targets(data).limit or estimate_median_life(data)
        bounds = tuple(self.bounds or (bound * cap / PAPER_CAP for bound in PAPER_BOUNDS))
        if len(bounds) != 2 or bounds[0] >= bounds[1]:
            raise ConfigurationError(f"bounds must be a lower and an upper RUL, got {self.bounds}")
        super().fit(data, seed)
        steps, rate = max(1, self.training_config.steps // 2), LEARNING_RATE / 5
        config = replace(self.training_config, steps=steps, learning_rate=rate)
        self.stage_bounds, key = bounds, ("dag-subnet", self.cache_key, bounds)
        self.subnetworks = data.shared(
            key, lambda: self.model.fit_subnetworks(data, bounds, config, seed)
        )

    def predict(self, history: History, rows: Ints) -> Prediction:
        primary = super().predict(history, rows)
        rul = self.subnetworks.predict(history, rows, np.digitize(primary.rul, self.stage_bounds))
        is_near_bound = (np.abs(primary.rul[:, None] - self.stage_bounds) < self.margin).any(axis=1)
        return Prediction(np.where(is_near_bound, primary.rul, rul), abstain=primary.abstain)

"""The directed acyclic graph (DAG) network of Li, Li and He (2019)."""

import math
from dataclasses import dataclass

import numpy as np

from rulbench.core import Facts, History, Ints, Method, Prediction, Training
from rulbench.survival.lifetime import get_window_length
lazy from rulbench.methods.parts.networks.batched_trainer import TrainingConfig
lazy from rulbench.methods.parts.networks.dag_model import DagModel, SliceFeatures
lazy from rulbench.methods.parts.networks.window_dataset import interpolate_steps

MAX_WINDOW_CYCLES = 36
BATCH_SIZE = 40
LEARNING_RATE = 0.01
WEIGHT_DECAY = 0.25


@dataclass
class Dag(Method):
    """A convolution and two LSTMs on a fixed window (Li, Li and He 2019).

    The window is cut into slices of three cycles. An LSTM and a convolution with pooling read each
    slice, a second LSTM reads their sum, and a dense layer maps its last state to RUL. The loss is
    smooth L1. The method abstains until its window is full.

    Deviations from the paper, so that the method runs on any task:

    - Sensors are scaled per operating regime, and selected if they correlate with age in the
      training units. That gives the paper's 14 sensors on FD001. Where many units are
      right-censored, every sensor that varies is used.
    - If the task declares no window, the window is 15% of the median life. In a window of more
      than 36 rows, a cycle is the mean of several rows.
    - The paper's engines have no covariates, and its network reads only sensors. If a task has
      covariates, they are further channels. So is age, because covariates predict the total life
      and not the remaining life.

    Deviations in training, selected on validation engines, because the paper's settings overfit:

    - Each sensor of a training window gets a random offset, with the standard deviation between
      new units, so that the network cannot identify a unit by its sensor levels.
    - RUL is z-scored, and the sensors' z-scores are divided by 4.
    - The batch size is 40, not 100. The learning rate decays from 0.01 to zero, and is not
      constant at 0.005.
    - There is weight decay, and the gradient norm is clipped at 1.

    Parameters
    ----------
    steps : int, optional
        The number of training batches. The default rises from 480 on small fleets to 2,500.
    best_epoch : bool, default True
        Whether to keep the best of ten checkpoints on the validation units, or else the last.
    optimiser : {"rmsprop", "adam"}, default "rmsprop"
        The optimizer.
    scaling : {"z-score", "min-max"}, default "z-score"
        The scaling of the inputs.
    age : bool, optional
        Whether age is a channel. By default it is one if the network reads any covariates.
    covariates : bool, default True
        Whether the static covariates are channels.

    References
    ----------
    J. Li, X. Li and D. He, A directed acyclic graph network combined with CNN and LSTM for
    remaining useful life prediction, IEEE Access 7:75464-75475, 2019,
    doi:10.1109/ACCESS.2019.2919566.
    """

    name = "dag"
    authors = "The rulbench authors"
    citation = (
        "J. Li, X. Li and D. He, A directed acyclic graph network combined with CNN and LSTM for "
        "remaining useful life prediction, IEEE Access 7:75464-75475, 2019"
    )
    url = "https://doi.org/10.1109/ACCESS.2019.2919566"
    family = "dag"
    quick = False
    uses_censored = True
    trains_on_validation = False

    steps: int | None = None
    best_epoch: bool = True
    optimiser: str = "rmsprop"
    scaling: str = "z-score"
    age: bool | None = None
    covariates: bool = True

    def declines(self, facts: Facts) -> str | None:
        return None if facts.sensors else "it needs a sensor"

    def fit(self, data: Training, seed: int) -> None:
        stride, slice_counts, first_rows = windows = self._choose_windows(data)
        steps = interpolate_steps(data, 480, 480, 2500) if self.steps is None else self.steps
        self.training_config = config = TrainingConfig(
            steps, BATCH_SIZE, LEARNING_RATE, WEIGHT_DECAY, self.optimiser, self.best_epoch
        )
        age = self.covariates and bool(data.facts.covariates) if self.age is None else self.age

        def fit_model() -> DagModel:
            features = SliceFeatures(data, self.scaling, stride, age, self.covariates)
            return DagModel(features, slice_counts).fit(data, first_rows, config, seed)

        self.cache_key = windows, self.scaling, age, self.covariates, config, seed
        self.model = data.shared(("dag", self.cache_key), fit_model)

    def predict(self, history: History, rows: Ints) -> Prediction:
        rul = self.model.predict(history, rows, np.zeros_like(rows))
        return Prediction(rul, abstain=rows < self.model.first_rows[0])

    def _choose_windows(self, data: Training) -> tuple[int, tuple[int, ...], tuple[int, ...]]:
        """Choose the rows per cycle, and each network's slice count and first predicted row."""
        window = get_window_length(data)
        stride = math.ceil(window / MAX_WINDOW_CYCLES)
        slice_count = max(1, window // (3 * stride))
        return stride, (slice_count,), (3 * stride * slice_count - 1,)

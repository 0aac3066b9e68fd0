"""The ensemble of life-quantile classifiers of Saadon (2021)."""

from dataclasses import dataclass, replace

import numpy as np
lazy from torch import Tensor
lazy from torch.nn.functional import binary_cross_entropy_with_logits as cross_entropy

from rulbench.core import Floats, History, Ints, Method, Prediction, Training
from rulbench.errors import ConfigurationError
from rulbench.survival.lifetime import estimate_median_steps
lazy from rulbench.methods.parts.networks.batched_trainer import TrainingConfig, train_networks
lazy from rulbench.methods.parts.networks.inputs import InputFeatures
lazy from rulbench.methods.parts.networks.segment_lstm import SegmentLSTMs, build_paper_config
lazy from rulbench.methods.parts.networks.window_dataset import WindowDataset, interpolate_steps

HIDDEN_SIZE = 5
BATCH_SIZE = 128
LEARNING_RATE = 0.01
PRESET_EPOCHS = 50


@dataclass(frozen=True)
class Preset:
    """The settings of one of the dissertation's two experiments."""

    quantiles: tuple[float, ...]
    threshold: float
    """A classifier fires when its smoothed probability exceeds this."""
    smoothing: int
    """Probabilities are averaged over this many trailing segments, with zeros before the first."""
    monotonic: bool
    """Whether a later classifier may only lower the estimate."""
    sensors_only: bool


FILTER = Preset((0.5, 0.4, 0.3, 0.2, 0.1), 0.2, 1, monotonic=False, sensors_only=False)
MOSFET = Preset((1 / 2, 1 / 3, 1 / 4, 1 / 5), 0.5, 5, monotonic=True, sensors_only=True)
PRESETS = {None: replace(FILTER, threshold=0.5), "filter": FILTER, "mosfet": MOSFET}


@dataclass
class QuantileLSTM(Method):
    """One small LSTM classifier per quantile of life, firing in order (Saadon 2021).

    Each classifier reads one segment of the history, and gives the probability that the unit is in
    the last fraction q of its life. It fires when that probability first exceeds a threshold. If
    it fires at age t, the predicted RUL becomes t q / (1 - q), and counts down from there. The
    next classifier may fire on that segment or a later one. The method abstains until the first
    classifier has fired.

    Deviations from the dissertation:

    - Training segments end at any row, and each classifier keeps its best epoch on the validation
      units.
    - With no `preset`, a classifier fires at a probability of 0.5, as in the MOSFET experiment.
      The filter experiment's 0.2 fires early on noisy sensors.
    - With neither `preset` nor `epochs`, training is short, with larger batches and a higher
      learning rate that decays to zero.
    - The "mosfet" segments overlap by half, and start about 300 times per life at any sampling
      rate.
    - A segment of a right-censored unit trains the classifiers whose quantile the unit is known
      not to have reached.

    Parameters
    ----------
    preset : {"filter", "mosfet"}, optional
        The settings of one of the dissertation's two experiments. The default is those of
        "filter", with a threshold of 0.5 and with shorter segments where lives are short.
    quantiles : tuple of float, optional
        The fractions q, each strictly between 0 and 1. The default is the preset's.
    age, covariates : bool, optional
        Whether age, and the static covariates, are inputs. By default they are, except with the
        "mosfet" preset.
    epochs : int, optional
        Train as the dissertation does, for this many epochs: in batches of 27 at a learning rate
        of 0.001. The default is 50 with a `preset`, and otherwise the short training.

    Attributes
    ----------
    levels : ndarray of shape (n_quantiles,)
        After `fit`: the quantiles in use, in descending order.

    References
    ----------
    Y. Saadon, Quantile-based LSTM remaining useful life predictor, PhD dissertation, University of
    Maryland, 2021.
    """

    name = "quantile-lstm"
    version = 2
    authors = "The rulbench authors"
    citation = (
        "Y. Saadon, Quantile-based LSTM remaining useful life predictor, PhD dissertation, "
        "University of Maryland, 2021"
    )
    url = "https://api.drum.lib.umd.edu/server/api/core/bitstreams/c8274756-05e6-42a0-87e6-604fe1e432d1/content"
    family = "quantile-lstm"
    quick = False
    uses_censored = True
    trains_on_validation = False
    note = (
        "abstains for the first half of life by design, until its first classifier fires. The "
        "sensor-free baseline is scored at those time steps."
    )

    preset: str | None = None
    quantiles: tuple[float, ...] | None = None
    age: bool | None = None
    covariates: bool | None = None
    epochs: int | None = None

    def fit(self, data: Training, seed: int) -> None:
        if self.preset not in PRESETS:
            raise ConfigurationError(f"preset must be 'filter' or 'mosfet', got {self.preset!r}")
        self.settings = PRESETS[self.preset]
        quantiles = self.settings.quantiles if self.quantiles is None else self.quantiles
        self.levels = np.unique(quantiles)[::-1]
        if not (len(self.levels) and self.levels[-1] > 0 and self.levels[0] < 1):
            raise ConfigurationError(f"quantiles must be between 0 and 1, got {quantiles}")
        self.segment, self.stride = self._choose_segments(estimate_median_steps(data))
        age = not self.settings.sensors_only if self.age is None else self.age
        covariates = not self.settings.sensors_only if self.covariates is None else self.covariates
        epochs = PRESET_EPOCHS if self.preset and self.epochs is None else self.epochs
        self.features = InputFeatures(data, age, covariates, drop_constant=False)
        self.networks = SegmentLSTMs(self.features.channel_count, HIDDEN_SIZE, self.segment)
        key = self.family, *self.levels, self.segment, self.stride, age, covariates, epochs, seed
        self.weights = data.shared(key, lambda: self._train_classifiers(data, epochs, seed))

    def predict_probabilities(self, history: History) -> tuple[Ints, Floats]:
        """Compute each segment's last row, and its unsmoothed probabilities: (segments, levels)."""
        ends = np.arange(self.segment - 1, len(history), self.stride)
        logits = self.networks.predict(self.weights, self.features.transform(history), ends)
        return ends, logits.sigmoid().numpy()

    def find_firing_rows(self, history: History) -> Ints:
        """Find the row at which each classifier fires, in the order of `levels`; -1 if never."""
        ends, probabilities = self.predict_probabilities(history)
        sums, smoothing = probabilities.cumsum(axis=0), self.settings.smoothing
        sums[smoothing:] -= sums[:-smoothing].copy()
        firing_rows, previous_row = np.full(len(self.levels), -1), 0
        for index, smoothed in enumerate(sums.T / smoothing):
            candidates = ends[(smoothed > self.settings.threshold) & (ends >= previous_row)]
            if not len(candidates):
                break
            firing_rows[index] = previous_row = candidates[0]
        return firing_rows

    def predict(self, history: History, rows: Ints) -> Prediction:
        firing_rows = self.find_firing_rows(history)
        lives = history.time[firing_rows] / (1 - self.levels)
        if self.settings.monotonic:
            lives = np.minimum.accumulate(lives)
        last_fired = np.searchsorted(firing_rows[firing_rows >= 0], rows, side="right") - 1
        rul = np.maximum(lives[last_fired] - history.time[rows], 0)
        return Prediction(np.where(last_fired < 0, 0, rul), abstain=last_fired < 0)

    def _train_classifiers(self, data: Training, epochs: int | None, seed: int) -> Tensor:
        """Train one network per level, and return their weights."""
        dataset = WindowDataset(data, self.features.transform)
        labels, split, loss_weights = dataset.compute_quantile_labels(self.levels)

        def compute_loss(weights: Tensor, ends: Tensor) -> Tensor:
            logits = self.networks.forward(weights, dataset, ends[0])[-1]
            losses = cross_entropy(logits, labels[ends[0]], loss_weights[ends[0]], reduction="none")
            return losses.mean(dim=0)

        config = TrainingConfig(interpolate_steps(data, 900, 900, 2000), BATCH_SIZE, LEARNING_RATE)
        if epochs is not None:
            config = build_paper_config(epochs, len(split.train) // self.stride)
        rng = np.random.default_rng(seed)
        initial = self.networks.layout.initialize_weights(len(self.levels), rng)
        return train_networks(initial, compute_loss, [split], config, rng, data.device)

    def _choose_segments(self, median_life_rows: float) -> tuple[int, int]:
        """Choose the length of a segment and the stride between segments, in rows."""
        if self.settings is MOSFET:
            stride = max(1, round(median_life_rows / 300))
            return 2 * stride, stride
        length = 5 if self.preset else min(5, max(1, round(median_life_rows / 50)))
        return length, length

"""A regression head on a frozen foundation model for time series: Chronos-Bolt."""

import importlib.util
from dataclasses import dataclass

import numpy as np
lazy import torch

from rulbench.core import Floats, History, Ints, Method, Training
from rulbench.errors import ConfigurationError, DataError
from rulbench.methods.parts.networks.pretrained import compute_embeddings, locate_model
from rulbench.survival.lifetime import estimate_median_steps
lazy from rulbench.methods.parts.health_index import HealthIndex
lazy from rulbench.methods.parts.networks import inputs, window_dataset
lazy from rulbench.methods.parts.networks.kernel_head import KernelHead

CONTEXT_LENGTH = 64
"""The number of points in a context, which together cover the median life."""
CONTEXTS_PER_LIFE = 32
MAX_CONTEXTS = 2_500
"""The limit on the head's training examples, and separately on its validation examples."""


@dataclass
class Chronos(Method):
    """A kernel ridge head on the frozen embeddings of Chronos-Bolt, a pretrained forecaster.

    The model reads one series: the task's indicator, or a health index learned from the sensors.
    It normalizes each context, so the head also receives the context's last value, mean and
    standard deviation, with age and covariates. A new context is embedded every `stride` rows from
    the start of a history, and the predicted RUL counts down in between.

    Chronos-Bolt (November 2024) succeeds the Chronos models of Ansari et al. 2024. That paper does
    not describe it, and has no experiment on RUL, so the head is our own design.

    Parameters
    ----------
    model : str, default "amazon/chronos-bolt-tiny"
        The name of a Chronos-Bolt model on the Hugging Face hub, or a directory that holds one.
    stride : int, optional
        The number of rows between contexts. The default gives 32 contexts in the median life.

    References
    ----------
    A. F. Ansari et al., Chronos: learning the language of time series, Transactions on Machine
    Learning Research, 2024, arXiv:2403.07815.
    """

    name = "chronos"
    authors = "The rulbench authors"
    citation = (
        "Chronos-Bolt, 2024, a successor to the models of A. F. Ansari et al., Chronos: learning "
        "the language of time series, Transactions on Machine Learning Research, 2024"
    )
    url = "https://arxiv.org/abs/2403.07815"
    quick = False
    stochastic = False
    uses_censored = True
    trains_on_validation = False

    model: str = "amazon/chronos-bolt-tiny"
    stride: int | None = None

    def unavailable(self) -> str | None:
        if importlib.util.find_spec("chronos") is None:
            return 'the chronos extra is missing: in a rulbench clone, run pip install ".[chronos]"'
        try:
            locate_model(self.model)
        except ConfigurationError as error:
            return str(error)
        return None

    def fit(self, data: Training, seed: int) -> None:
        if self.stride is not None and not (isinstance(self.stride, int) and self.stride > 0):
            raise ConfigurationError(f"stride must be a positive integer, got {self.stride!r}")
        if not data.validation + data.censored_validation:
            raise DataError(
                "chronos selects its ridge penalty on data.validation, which is empty; "
                "move at least one unit there from data.train"
            )
        if reason := self.unavailable():
            raise ConfigurationError(f"chronos cannot run: {reason}")
        median_life_rows = estimate_median_steps(data)
        self.context_stride = self.stride or max(1, round(median_life_rows / CONTEXTS_PER_LIFE))
        self.rows_per_point = max(1, round(median_life_rows / CONTEXT_LENGTH))
        self.health_index = HealthIndex(data.subset(window_dataset.select_training_units(data), ()))
        self.age_and_covariates = inputs.AgeAndCovariateFeatures(data, age=True, covariates=True)
        dataset, examples = window_dataset.WindowDataset(data, self._compute_series), []
        targets, weights = dataset.targets.cpu().numpy(), dataset.loss_weights[:, 0].cpu().numpy()
        for ends in dataset.split:
            ends = ends[dataset.row_in_unit[ends] % self.context_stride == 0]
            ends = ends[np.linspace(0, len(ends) - 1, min(len(ends), MAX_CONTEXTS), dtype=np.intp)]
            examples.append((*self._extract_features(dataset, ends), targets[ends], weights[ends]))
        self.target_scaler, self.head = dataset.target_scaler, KernelHead(*examples)

    def predict(self, history: History, rows: Ints) -> Floats:
        if not len(rows):
            return np.empty(0)
        ends, context_index = np.unique(rows - rows % self.context_stride, return_inverse=True)
        buffer = window_dataset.WindowBuffer([self._compute_series(history)], torch.float32)
        outputs = self.head.predict(*self._extract_features(buffer, ends))
        rul = self.target_scaler.mean + self.target_scaler.scale * outputs
        elapsed = history.time[rows] - history.time[ends[context_index]]
        return np.asarray(np.clip(rul[context_index] - elapsed, 0.0, self.target_scaler.cap))

    def _compute_series(self, history: History) -> Floats:
        """Compute the smoothed health index, age and covariates at each row."""
        health = self.health_index.transform(history)[:, None]
        smoothed = inputs.compute_trailing_means(health, self.rows_per_point)
        return np.hstack([smoothed, self.age_and_covariates.transform(history)])

    def _extract_features(
        self, buffer: window_dataset.WindowBuffer, ends: Ints
    ) -> tuple[Floats, Floats]:
        """Compute the summary features and the embedding of the context at each of `ends`."""
        values = buffer.values.cpu().numpy()
        lags = self.rows_per_point * np.arange(CONTEXT_LENGTH - 1, -1, -1)
        # Relative to its last value, a constant context is exactly 0. Otherwise the model would
        # normalize its rounding errors, which differ from batch to batch, into a signal.
        contexts = values[np.maximum(ends[:, None] - lags, 0), 0] - values[ends, :1]
        contexts[lags > buffer.row_in_unit[ends, None]] = np.nan
        summary = [values[ends], np.nanmean(contexts, axis=1), np.nanstd(contexts, axis=1)]
        return np.column_stack(summary).astype(np.float64), compute_embeddings(self.model, contexts)

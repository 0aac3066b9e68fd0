"""The values that the dissertation reports. None of them was measured by rulbench."""

from typing import NamedTuple

REFERENCE = (
    "Y. Saadon, *Quantile-based LSTM remaining useful life predictor*, PhD dissertation, "
    "University of Maryland, 2021."
)
ENSEMBLE = "quantile-lstm"
"""The name of the dissertation's method in rulbench."""

MODULE_23 = "36"
"""NASA's number for the dissertation's module 23."""
MODULE_23_RUL = (88, 78, 68, 58, 48, 38, 33, 28, 23, 18)
"""The true RUL at each prediction, in minutes. Table 10 misprints 58 as 48."""
MODULE_23_PREDICTIONS: dict[str, tuple[float | None, ...]] = {
    "quantile-lstm": (152.51, 112.81, 83.45, 61.72, 45.66, 33.77, 29.05, 24.98, 21.49, 18.48),
    "gpr": (None, None, None, None, 73.2, 33.4, 17.6, 14.6, 13.8, 11.8),
    "ekf": (64.98, 80.22, 56.64, 50.15, 42.75, 30.35, 18.57, 17.24, 18.28, 13.46),
    "particle-filter": (77.65, 65.85, 58.33, 49.47, 38.68, 27.14, 24.76, 21.09, 16.66, 14.68),
}

TABLE_17 = {"mae": (10.27, 9.61, 7.73, 3.01, 1.71), "m_percent": (8, 2.74, 0.38, 1.22, 0.3)}
TABLE_18 = {"mae": (4.74, 14.4, 11.2, 3.28, 2.5), "m_percent": (3.06, 11.13, 7.6, 1.65, 0.93)}

AREAS = {
    "auc": ((0.90, 0.98), (0.88, 0.97), (0.87, 0.97), (0.87, 0.96)),
    "auprc": ((0.88, 0.97), (0.85, 0.93), (0.84, 0.95), (0.83, 0.94)),
}
"""Figure 13: each MOSFET classifier's minimum and maximum area over the validation modules."""
LATE_DENOMINATORS = (2, 4, 6, 8, 10, 12, 14)
"""Figures 15 and 16 give the errors with 1/2, 1/4, ... of life remaining."""


class ErrorClaim(NamedTuple):
    """The claim that the relative error is below `bound` at some of `LATE_DENOMINATORS`."""

    text: str
    bound: float
    denominators: tuple[int, ...]
    exception_count: int = 0
    """The number of modules that may exceed the bound."""


VALIDATION_CLAIMS = (
    ErrorClaim("Below 20% at half of life, on all modules but one", 0.2, (2,), 1),
    ErrorClaim("Below 10% in the last 1/10 of life, on all modules", 0.1, (10, 12, 14)),
)
TEST_CLAIMS = (
    ErrorClaim("Below 25% in the last 1/4 of life, on all modules", 0.25, LATE_DENOMINATORS[1:]),
)
GRID_HIDDEN, GRID_EPOCHS = (5, 50, 100, 500), (10, 20, 50)
"""Figure 12: the grid of the naive LSTM."""
